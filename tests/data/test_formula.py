import numpy as np
import pandas as pd
import pytest

import biomezoo as bz
from biomezoo.data.design.formula import build_design
from biomezoo.data.tables.checked import as_metadata

METADATA = as_metadata(
    pd.DataFrame(
        {
            "arm": ["b", "a", "c", "a", "b", "c", "a", "b"],
            "age": [1.0, 4, 9, 16, 25, 36, 49, 60],
            "body mass": [3.0, 1, 4, 1, 5, 9, 2, 6],
            "visit": [1.0, 2, 10, 1, 2, 10, 2, 1],
            "subject": [1, 1, 2, 2, 3, 3, 4, 4],
            "smoker": [True, False] * 4,
            "site": "gut",
            "sex": ["male", "Male", "female", "male"] * 2,
            "dose": [1.0, np.nan, 2, 3, 4, 5, 6, 7],
            "weight": ["61", "70", "<50", "82", "55", "90", "77", "68"],
        },
        index=list("stuvwxyz"),
    )
)


def design(formula, **reference_level):
    return build_design(formula, METADATA, METADATA.index, reference_level).matrix


def test_reference_levels():
    assert list(design("~ arm")) == ["Intercept", "arm[T.b]", "arm[T.c]"]
    matrix = design("~ arm", arm="c")
    assert list(matrix) == ["Intercept", "arm[T.a]", "arm[T.b]"]
    np.testing.assert_array_equal(matrix["arm[T.a]"], METADATA["arm"] == "a")
    assert list(design("~ C(visit)")) == ["Intercept", "C(visit)[T.2]", "C(visit)[T.10]"]
    assert list(design("~ C(visit)", visit="2")) == ["Intercept", "C(visit)[T.1]", "C(visit)[T.10]"]
    assert list(design("~ smoker")) == ["Intercept", "smoker[T.True]"]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("~ sqrt(age)", np.sqrt(METADATA["age"])),
        ("~ log(`body mass`)", np.log(METADATA["body mass"])),
        ("~ I(age ** 2 / 10)", METADATA["age"] ** 2 / 10),
        ("~ age:`body mass`", METADATA["age"] * METADATA["body mass"]),
        ("~ I(arm == 'a')", METADATA["arm"] == "a"),
        ("~ I(subject)", METADATA["subject"]),
        ("~ center(age)", METADATA["age"] - 25),
    ],
)
def test_transforms(formula, expected):
    np.testing.assert_allclose(design(formula).iloc[:, 1], expected.astype(float))


def test_splines_and_polynomials():
    assert design("~ poly(age, 2) + bs(`body mass`, df=3)").shape == (8, 6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ agee", "no column 'agee'.*Did you mean 'age'"),
        ("~ body", "backticks"),
        ("~ dose", "column 'dose'.*missing for sample 't'"),
        ("~ site", "column 'site': is constant"),
        ("~ I(age * 0)", "is constant"),
        ("~ age + I(2 * age + 1)", "collinear with 'age'"),
        ("~ weight", "sample 'u' has '<50'"),
        ("~ subject", "identifier"),
        ("~ sex", "'male', 'Male' look like one level"),
        ("~ log(age - 1)", "row 's'.*not a finite number"),
        ("~ log(arm)", "Cannot apply"),
        ("~ C(age) + arm", "10 terms for 8 samples"),
        ("age ~ arm", "covariates only"),
        ("~ arm +* (", "Cannot read"),
        ("~ age + age^2", r"write I\(age \*\* 2\)"),
        ("~ log(age)**2", r"write I\(log\(age\) \*\* 2\)"),
        ("~ I(age^2)", r"Write I\(age \*\* 2\)"),
        ("~ factor(visit)", r"Write C\(visit\)"),
        ("~ as.factor(visit)", r"Write C\(visit\)"),
        ("~ C(age > 50)", r"Write I\(age > 50\)"),
        ("~ log(`body mass`, 2)", r"Write log2\(`body mass`\)"),
        ("~ (age + arm)**99999", "too many interactions"),
        ("~ I(age + 1e14)", r"varies by only 59.*Write center"),
    ],
)
def test_bad_formulas_are_explained(formula, message):
    with pytest.raises(bz.InputError, match=message):
        design(formula)


def test_new_samples_are_coded_like_the_fitted_ones():
    formula = "~ arm + scale(age) + bs(`body mass`, df=3) + smoker"
    fitted = build_design(formula, METADATA, METADATA.index, {"arm": "c"})
    pd.testing.assert_frame_equal(fitted.at(METADATA[2:4]), fitted.matrix[2:4])
    with pytest.raises(bz.InputError, match="'d' is not a level that the fit has seen"):
        fitted.at(METADATA.assign(arm="d"))
    with pytest.raises(bz.InputError, match="no column 'age'"):
        fitted.at(METADATA.drop(columns="age"))


def test_a_small_spread_far_from_zero_is_not_constant():
    np.testing.assert_array_equal(design("~ I(age + 1.7e12)").iloc[:, 1], METADATA["age"] + 1.7e12)


def test_a_power_of_a_sum_gives_interactions():
    assert list(design("~ (age + visit)^2")) == ["Intercept", "age", "visit", "age:visit"]


def test_natural_splines_fit_beside_an_intercept_and_go_on_in_a_straight_line():
    fitted = build_design("~ cr(age, df=4)", METADATA, METADATA.index)
    alone = design("~ 0 + cr(age, df=4)")
    assert fitted.matrix.shape == alone.shape == (8, 4)
    assert np.linalg.matrix_rank(np.c_[fitted.matrix, alone]) == 4
    beyond = fitted.at(METADATA[:3].assign(age=[70, 80, 90])).to_numpy()
    np.testing.assert_allclose(np.diff(beyond, 2, axis=0), 0, atol=1e-9)
    with pytest.raises(bz.InputError, match=r"outside the range.*cr\(\)"):
        build_design("~ bs(age, df=4)", METADATA, METADATA.index).at(METADATA.assign(age=70))


def dated(days, formula="~ day"):
    metadata = as_metadata(pd.DataFrame({"day": days}))
    return build_design(formula, metadata, metadata.index), metadata


@pytest.mark.parametrize(
    "days",
    [
        ["2024-02-28", "2024-03-01", "2024-03-13"],
        ["28/02/2024", "01/03/2024", "13/03/2024"],
        ["2/28/24", "3/1/24", "3/13/24"],
        ["28-Feb-2024", "1 March 2024", "Mar 13, 2024"],
        pd.to_datetime(["2024-02-28", "2024-03-01", "2024-03-13"]),
    ],
)
def test_dates_are_days(days):
    fitted, metadata = dated(days)
    assert list(fitted.matrix["day"]) == [19781, 19783, 19795]
    pd.testing.assert_frame_equal(fitted.at(metadata[2:]), fitted.matrix[2:])
    assert dated(days, "~ C(day)")[0].matrix.shape == (3, 3)


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (["01/02/2024", "01/03/2024", "05/03/2024"], "the day or the month first"),
        (["2024-02-28", "2024-03-01", "spring"], "holds dates, but sample '2' has 'spring'"),
    ],
)
def test_doubtful_dates_are_refused(days, message):
    with pytest.raises(bz.InputError, match=message):
        dated(days)


def test_bad_reference_levels_are_explained():
    with pytest.raises(bz.InputError, match="'d' is not a level"):
        design("~ arm", arm="d")
    with pytest.raises(bz.InputError, match="does not use"):
        design("~ age", arm="a")


@pytest.mark.parametrize(
    "term",
    [
        "open('PATH', 'w')",
        "I(open('PATH', 'w'))",
        "{age.to_csv('PATH')}",
        "I([open('PATH', 'w') for _ in age])",
        "np.save('PATH', age)",
        "C(age, levels=open('PATH', 'w'))",
        "I(age + 9 ** 9 ** 9)",
        r"scale(arm == '\\\"')",
    ],
)
def test_a_formula_cannot_run_code(term, tmp_path):
    with pytest.raises(bz.InputError, match=r"not allowed|Cannot read"):
        design("~ " + term.replace("PATH", str(tmp_path / "made")))
    assert not list(tmp_path.iterdir())
