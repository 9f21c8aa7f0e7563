"""Numbers, comments, directives and ids in plain tables."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import biomezoo as bz
from biomezoo.data.files import write_table

COUNTS = pd.DataFrame([[1, 2], [3, 4], [5, 7]], ["s1", "s2", "s3"], ["a", "b"])


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,x\ns1,1_1\ns2,11_1\ns3,1_11", ["1_1", "11_1", "1_11"]),
        ("id;bmi;x\ns1;22,5;950\ns2;31,2;2.400", [950, 2400]),
        ("id\tbmi\tx\ns1\t22,5\t950\ns2\t31,2\t2.400", [950, 2400]),
        ("id;bmi;x\ns1;22.5;950\ns2;31.2;2.400", [950, 2.4]),
        ("id;bmi;x\ns1;22.5;950\ns2;31.2;2,400", [950, 2400]),
        ("id;x\n1.5;1.234.567\n2.5;2.400", [1234567, 2400]),
        ("id,x\ns1,1.234\ns2,2.400", [1.234, 2.4]),
        ("id;x\ns1;1'200\ns2;-.5", [1200, -0.5]),
        ("id\tx\n#q2:types\tnumeric\ns1\t01\ns2\t07\ns3\t14", [1, 7, 14]),
        ("id\tx\n#units\tyears\ns1\t1\ns2\t7", [1, 7]),
        ("id\tx\n#units\tnone\ns1\tclay", ["clay"]),
        ("#tube\tx\n#units\tyears\ns1\t1\ns2\t7", [1, 7]),
        ("id\tx\ty\n#q2:missing\tblank\ns1\tNA\t1\ns2\t\t1", ["NA", None]),
        ("id\tx\n#q2:missing\tINSDC:missing\ns1\tNA\ns2\tnot collected", ["NA", None]),
        ("id,x\ns1,missing: control sample\ns2,missing teeth", [None, "missing teeth"]),
        ("# exported in May, 2024\nid,x\ns1,1\ns2,2", [1, 2]),
        ("# exported in May, 2024\nname,x\ns1,clay\ns2,sand", ["clay", "sand"]),
        ("#SampleID,x\n# a note, with a comma\ns1,clay\n#2,sand", ["clay", "sand"]),
    ],
)
def test_a_column_of_metadata(saved, text, expected):
    values = bz.read_metadata(saved(text))["x"]
    assert [None if pd.isna(x) else x for x in values] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;x\ns1;950\ns2;2.400", "'2.400' could be for decimals or thousands"),
        ("id\tx\n#q2:types\tnumeric\ns1\t1\ns2\tmany", "says numeric, but it holds 'many'"),
        ('id,visits,ph\ns1,"1,2",7.123', "'7.123' could be for decimals or thousands"),
        ("study,tube,x\nA,t1,1\nA,t2,2", "duplicate row ids.*id_column"),
    ],
)
def test_doubtful_metadata_is_refused(saved, text, message):
    with pytest.raises(bz.InputError, match=message):
        bz.read_metadata(saved(text))


def test_a_declared_factor_may_mix_numbers_and_words(saved):
    metadata = saved("id\tdose\n#q2:types\tcategorical\ns1\t1\ns2\t2\ns3\tcontrol")
    terms = bz.Pibble(COUNTS, metadata=metadata, formula="~ dose").coords["term"]
    assert terms == ["Intercept", "dose[T.2]", "dose[T.control]"]


def test_a_workbooks_numbers_ignore_commas_in_its_text(tmp_path):
    pd.DataFrame({"visits": ["1,2", "3,4"], "x": [1.234, 2.345]}).to_excel(tmp_path / "m.xlsx")
    assert list(bz.read_metadata(tmp_path / "m.xlsx")["x"]) == [1.234, 2.345]


@pytest.mark.parametrize(
    "above",
    [
        "# exported in May, 2024",
        "# by A, B, C, and D",
        "#run,1,2",
        "# a, b, c\n# d, e",
        "Table S1,,",
    ],
)
@pytest.mark.parametrize("corner", ["id", "", "tube", "# tube"])
def test_notes_above_the_header(saved, above, corner):
    path = saved(f"{above}\n{COUNTS.to_csv(index_label=corner)}")
    pd.testing.assert_frame_equal(bz.read_counts(path), COUNTS)


@pytest.mark.parametrize("ids", [["# 1", "# 2", "# 3"], ["#a", "b", "# c"]])
def test_rows_of_counts_are_never_comments(saved, ids):
    table = COUNTS.set_axis(ids)
    pd.testing.assert_frame_equal(bz.read_counts(saved(table.to_csv(index_label="id"))), table)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("tube,sample_id,x\nt3,s3,3\nt1,s1,1\nt2,s2,2", {}),
        ("x,SampleID\n3,s3\n1,s1\n2,s2", {}),
        ("study,Sample,x\nA,s3,3\nA,s1,1\nA,s2,2", {}),
        (",sample_id,x\n4,s3,3\n7,s1,1\n9,s2,2", {}),
        ("run,sample_id,x\ns3,t3,3\ns1,t1,1\ns2,t2,2", {}),
        ("study,tube,x\nA,s3,3\nA,s1,1\nA,s2,2", {"id_column": "tube"}),
    ],
)
def test_the_column_of_ids(saved, text, options):
    for metadata in (saved(text), pd.read_csv(saved(text)))[: 2 if options else 1]:
        model = bz.Pibble(COUNTS, metadata=metadata, formula="~ x", **options)
        assert list(model.community.design.covariates["x"]) == [1, 2, 3]


def test_a_named_column_of_ids_need_not_be_first(saved):
    assert list(bz.read_metadata(saved("x,sample_id\n5,s1\n6,s2")).index) == ["s1", "s2"]
    assert list(bz.read_taxonomy(saved("Genus,ASV_ID\nG,a\nH,b")).index) == ["a", "b"]
    path = saved(COUNTS.rename_axis("sample_id").reset_index().to_csv(index_label="no"))
    pd.testing.assert_frame_equal(bz.read_counts(path), COUNTS)


def test_failed_joins_name_the_samples_and_not_the_taxa():
    metadata = pd.DataFrame({"x": [1, 2, 3]}, ["0-a", "1-a", "2-a"])
    with pytest.raises(bz.InputError, match=r"3 of the 3 samples.*'X0.a'.*R seems"):
        bz.Pibble(COUNTS.set_axis(["X0.a", "X1.a", "X2.a"]).T, metadata=metadata)
    with pytest.raises(bz.InputError, match=r"3 of the 3 samples.*'s1'.*transposed"):
        bz.Pibble(COUNTS.T, metadata=metadata.set_axis(COUNTS.index).T)


def test_metabolons_sheet(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        [None, None, "CLIENT IDENTIFIER", "c1", "c2"],
        [None, None, "SAMPLE_NAME", "pot1", "pot2"],
        ["SORTORDER", "BIOCHEMICAL", "Group HMDB", "clay", "sand"],
        [1, "compound1", None, 1100, 1200],
        [2, "compound2", "HMDB1", 2100, None],
    ):
        book.active.append(row)
    book.save(tmp_path / "sheet.xlsx")
    expected = {"compound1": [1100.0, 1200], "compound2": [2100, np.nan]}
    pd.testing.assert_frame_equal(
        bz.read_measurements(tmp_path / "sheet.xlsx"), pd.DataFrame(expected, ["pot1", "pot2"])
    )


def test_guarded_names_stay_distinct(tmp_path):
    write_table(pd.DataFrame({"taxon": ["=1+1", "'=1+1"]}), tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv")["taxon"]) == ["'=1+1", "''=1+1"]
