"""Choosing samples, aggregating taxa, and the faults that users of other tools have reported."""

import numpy as np
import pandas as pd
import pytest

import biomezoo as bz

IDS = ["10317.000010", "10317.00001", "01", "1", "a-1", "a-2"]
COUNTS = pd.DataFrame(np.arange(18).reshape(6, 3), IDS, ["t1", "t2", "t3"])
METADATA = pd.DataFrame(
    {
        "site": ["gut", "gut", "skin, arm", "mouth", None, "gut"],
        "age": [10, 20, 30, np.nan, 50, 60],
        "subject": [301, 301, 302, 302, 303, 303],
        "sex": list("fmfmff"),
        "sex-at-birth": list("fmmmfm"),
        "body mass (kg)": [50, 61, 70, 55, 80, 66],
    },
    IDS,
)


@pytest.fixture
def pibble(tmp_path):
    def from_files(counts=COUNTS, metadata=METADATA, **options):
        for name, table in (("counts", counts), ("metadata", metadata)):
            (tmp_path / f"{name}.csv").write_text(
                table if isinstance(table, str) else table.to_csv()
            )
        return bz.Pibble(tmp_path / "counts.csv", metadata=tmp_path / "metadata.csv", **options)

    return from_files


@pytest.mark.parametrize("turn", [False, True])
def test_shuffled_rows_a_transposed_table_and_ids_that_look_like_numbers(pibble, turn):
    shuffled = METADATA.sample(frac=1, random_state=0)
    community = pibble(
        COUNTS.T if turn else COUNTS, shuffled, formula="~ `body mass (kg)`"
    ).community
    pd.testing.assert_frame_equal(community.counts, COUNTS)
    assert list(community.design.covariates.iloc[:, 0]) == list(METADATA["body mass (kg)"])


def test_qiime_types_are_no_sample_and_make_a_factor(pibble):
    header, rest = METADATA[["subject"]].to_csv(index_label="#SampleID").split("\n", 1)
    model = pibble(metadata=f"{header}\n#q2:types,categorical\n{rest}", formula="~ subject")
    assert model.coords["term"] == ["Intercept", "subject[T.302]", "subject[T.303]"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"counts": COUNTS[:2].rename(index="X{}".format)}, "R seems to have changed"),
        (
            {"counts": COUNTS[4:].rename(index=lambda x: x.replace("-", ".")).T},
            "R seems to have changed",
        ),
        ({"metadata": METADATA.drop(["10317.000010", "01"])}, "dropped zeros"),
        (
            {"metadata": METADATA.assign(age=[1, 2, "old", 4, 5, 6]), "formula": "~ age"},
            "has 'old'",
        ),
        ({"formula": "~ subject"}, "looks like an identifier"),
        ({"formula": "~ age"}, "missing for sample '1'.*--drop-missing"),
        (
            {
                "formula": "~ age + x",
                "metadata": METADATA.assign(x=[np.nan] * 3 + [1] + [np.nan] * 2),
                "drop_missing": True,
            },
            "1 in 'age', 5 in 'x'.*leave none",
        ),
        ({"subset": "site=Gut"}, "Did you mean 'gut'"),
        ({"subset": "site"}, "takes tests such as"),
        ({"subset": "site>3"}, "'gut' is not a number"),
        ({"subset": ["age>50", "sex=m"]}, "no sample is left with sex = m"),
        ({"min_depth": 100}, "the deepest has 48"),
        ({"aggregate": "genus"}, "needs a taxonomy"),
    ],
)
def test_a_fault_names_its_cause(pibble, arguments, message):
    with pytest.raises(bz.InputError, match=message):
        pibble(**arguments)


@pytest.mark.parametrize(
    ("options", "kept", "note"),
    [
        ({"subset": "site=gut,mouth"}, [0, 1, 3, 5], "4 of 6 samples have site = gut,mouth"),
        ({"subset": {"site": ["skin, arm", "mouth"]}}, [2, 3], "2 of 6"),
        ({"subset": "site != gut"}, [2, 3], "2 of 6"),
        ({"subset": ["age>=20", "subject=301,303"]}, [1, 4, 5], "3 of 4"),
        ({"min_depth": 12, "metadata": METADATA[1:]}, [1, 2, 3, 4, 5], "left out: '10317.000010'"),
        ({"formula": "~ age", "drop_missing": True}, [0, 1, 2, 4, 5], "(1 in 'age'): '1'"),
    ],
)
def test_samples_are_left_out_only_when_asked_and_the_fit_records_it(pibble, options, kept, note):
    model = pibble(**options)
    pd.testing.assert_frame_equal(model.community.counts, COUNTS.iloc[kept])
    assert note in bz.Pibble.from_inputs(model.inputs()).notes[-1]


def test_arrays_keep_their_places_when_samples_are_left_out():
    measured = np.arange(6.0)[:, None] ** 2
    model = bz.Orthus(
        COUNTS.to_numpy(), measured, metadata=METADATA.reset_index(), min_depth=12, subset="sex=f"
    )
    assert model.community.gaussian.to_numpy().ravel().tolist() == [4, 16, 25]


def test_every_model_takes_the_same_choices():
    study = bz.sim.bnr("additive", 30, 6, present=3).inputs
    response = study["response"].assign(x=[np.nan, *range(29)])
    model = bz.BNR(
        study["networks"],
        response,
        response_column=response.columns[0],
        formula="~ x",
        subset="x<20",
    )
    assert model.dataset.networks.weights.shape[0] == len(model.dataset.response) == 20
    trial = bz.sim.mediation(30, 4)
    metadata = trial.inputs["metadata"].assign(mediator_2=lambda x: x["mediator_2"].shift(2))
    counts = trial.inputs["counts"]
    assert (
        len(
            bz.LNMMediation(
                counts, metadata=metadata, drop_missing=True, **trial.options
            ).dataset.terms
        )
        == 28
    )
    assert len(bz.RGM(counts, metadata=metadata, subset="treatment=treated").dataset.table) == 15


def test_names_with_hyphens_and_spaces_need_no_backticks(pibble):
    terms = pibble(formula="~ sex-at-birth + log(body mass (kg))").coords["term"]
    assert terms == ["Intercept", "sex-at-birth[T.m]", "log(`body mass (kg)`)"]
    metadata = METADATA.assign(**{"x": [1, 2, 4, 8, 9, 3], "sex*x": range(6), "1": range(6)})
    assert len(pibble(metadata=metadata, formula="~ 1 + sex*x").coords["term"]) == 4


@pytest.mark.parametrize(
    "lineages",
    [
        [
            "k__B; p__P; c__; o__; f__F; g__G; s__x",
            "k__B; p__P; c__; o__; f__F; g__G; s__",
            "k__B; p__P; c__; o__; f__F; g__; s__",
        ],
        [
            "D_0__B;D_1__P;D_2__C;D_3__O;D_4__F;D_5__G",
            "d__B; p__P; c__C; o__O; f__F; g__G; s__uncultured_bacterium",
            "d__B; p__P; c__C; o__O; f__F; g__uncultured",
        ],
        ["d__B;p__P;f__F;g__G;s__G x", "d__B|p__P|f__F|g__G", "d__B;p__P;f__F"],
        [
            "B(100);P(100);C(99);O(98);F(97);G(80);",
            "B(100);P(100);C(99);O(98);F(97);G(100);",
            "B(100);P(100);C(99);O(98);F(97);F_unclassified(97);",
        ],
    ],
    ids=["Greengenes", "SILVA", "GTDB", "mothur"],
)
def test_every_spelling_of_a_lineage_aggregates_alike(lineages):
    summed = bz.aggregate_taxa(COUNTS, pd.DataFrame({"Taxon": lineages}, COUNTS.columns), "genus")
    expected = {"G": COUNTS["t1"] + COUNTS["t2"], "unclassified F": COUNTS["t3"]}
    pd.testing.assert_frame_equal(summed, pd.DataFrame(expected))


def test_namesakes_stay_apart_and_no_read_is_lost():
    taxonomy = pd.DataFrame({"Family": ["F", "E"], "Genus": "Bacillus"}, ["t1", "t2"])
    summed = bz.aggregate_taxa(COUNTS, taxonomy, "genus")
    assert list(summed) == ["Bacillus (F)", "Bacillus (E)", "unclassified"]
    np.testing.assert_array_equal(summed, COUNTS)
    with pytest.raises(bz.InputError, match="'genera' is not a rank"):
        bz.aggregate_taxa(COUNTS, taxonomy, "genera")


def test_inspect_does_not_take_numbered_taxa_for_the_ends_of_edges(tmp_path):
    bz.sim.example("pibble").save(tmp_path)
    said = repr(bz.inspect(tmp_path / "counts.csv"))
    assert "Edges" not in said
    assert "6 taxa" in said


def test_inspect_says_how_files_are_read_and_match(tmp_path):
    COUNTS.T.to_csv(tmp_path / "counts.csv")
    METADATA.assign(age=[1, 2, "old\x1b", 4, 5, 6])[1:].to_csv(tmp_path / "metadata.csv")
    said = repr(bz.inspect(tmp_path / "metadata.csv", tmp_path / "counts.csv"))
    for words in (
        "6 samples and 3 taxa. Samples are in columns, by the ids",
        "Depth: 3 to 48, median 26",
        "Zeros: 6%",
        "age: numbers, but for 'old\\x1b'",
        "site: a factor of 3 levels: 'gut', 'mouth', 'skin, arm'; 1 missing",
        "5 of the 6 samples",
        "dropped zeros",
    ):
        assert words in said
