import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import biomezoo as bz
from biomezoo.data.files import replacing, write_table

CLEAN = "id,Bactéroides,b 2,3\n10317.000010,1,0,1200\n01,4,5,6\nNA,7,8,100000\n"
EXPECTED = pd.DataFrame(
    [[1, 0, 1200], [4, 5, 6], [7, 8, 100000]],
    ["10317.000010", "01", "NA"],
    ["Bactéroides", "b 2", "3"],
)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("1200", "1200,0"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,,,\n\n"),
        CLEAN.removeprefix("id,"),
        CLEAN.removeprefix("id"),
        EXPECTED.reset_index(names="SampleID").to_csv(),
        CLEAN.replace("1200", '"1,200"').replace("100000", "1e+05").replace(",4,", ",4.0,"),
        "Supplementary table 1,,,\n\n" + CLEAN,
        "# Constructed from biom file\n" + EXPECTED.T.to_csv(sep="\t", index_label="#OTU ID"),
    ],
)
def test_saved_variants_read_like_the_clean_file(saved, content):
    pd.testing.assert_frame_equal(bz.read_counts(saved(content)), EXPECTED)


def test_a_table_with_very_long_lines(tmp_path):
    counts = pd.DataFrame(np.ones((2, 20_000), int), ["a", "b"]).add_prefix("taxon_")
    counts.to_csv(tmp_path / "wide.csv")
    pd.testing.assert_frame_equal(bz.read_counts(tmp_path / "wide.csv"), counts)


names = st.text("abXY019 ._-;,\"'é/<$", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    st.lists(names, min_size=2, max_size=5, unique=True),
    st.lists(names, min_size=2, max_size=5, unique=True),
    st.sampled_from(",;\t"),
)
def test_any_names_survive_a_round_trip(tmp_path_factory, samples, taxa, delimiter):
    counts = pd.DataFrame(
        np.arange(len(samples) * len(taxa)).reshape(len(samples), -1), samples, taxa
    )
    path = tmp_path_factory.mktemp("round_trip") / "counts.txt"
    counts.to_csv(path, sep=delimiter, index_label="id", quoting=csv.QUOTE_NONNUMERIC)
    pd.testing.assert_frame_equal(bz.read_counts(path), counts)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,a,b\ns1,1e17,8\ns2,1,0\n", "row 's1', column 'a': '1e\\+17' is not a count"),
        ("id\ta\tb\ns1\t1.200\t2\n", "decimals or thousands"),
        ("id,a,b\ns1,1,2\ns2,-1,0\n", "row 's2', column 'a'.*negative"),
        ("id,a,b\ns1,1,\ns2,1,0\n", "row 's1', column 'b'.*missing"),
        ("id,a,b\ns1,1,2\ns2,1\n", "row 's2', column 'b'.*missing"),
        ("id,a,b\ns1,1,many\n", "'many' is missing or not a number"),
        ("id,a,b\ns1,1,2\ns1,3,4\n", "duplicate row ids: 's1'"),
        ("id,a,a\ns1,1,2\n", "duplicate column ids: 'a'"),
        ("id,a,b\ns1,1,2\n,3,4\n", "row 2 of the data has no name"),
        ("id,a,b\ns1,1,2\ns2,3,4,5\n", "line 3: has 4 cells"),
        ("id,a,b\ns1,1,2\ns2,3,4\nTotal,4,6\n", "'Total' is the sum"),
        ("id\ta\tb\ns1\t1,000\t2\n", "decimals or thousands"),
        ("id,a,b\n", "no table found"),
        ("", "no table found"),
        (b"PK\x03\x04\x00\x00\x81\x8d\x00", "not a text file"),
    ],
)
def test_bad_counts_name_the_file_and_the_place(saved, content, message):
    with pytest.raises(bz.InputError, match=f"table.csv.*{message}"):
        bz.read_counts(saved(content))


def test_metadata_types(saved):
    metadata = bz.read_metadata(
        saved(
            "#SampleID;age;subject;drug\n#q2:types;numeric;categorical;categorical\n"
            "# a comment\ns1;1,5;01;None\n#2;not provided;02;NA\n"
        )
    )
    assert list(metadata.index) == ["s1", "#2"]
    np.testing.assert_array_equal(metadata["age"], [1.5, np.nan])
    assert list(metadata["subject"]) == ["01", "02"]
    assert list(metadata["drug"].astype(object).fillna("?")) == ["None", "?"]


def test_written_names_cannot_become_spreadsheet_formulas(tmp_path):
    table = pd.DataFrame({"taxon": ["=1+1", "+a", "-a", "@a", "a=b"], "mean": -1.5})
    write_table(table, tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written["taxon"]) == ["'=1+1", "'+a", "'-a", "'@a", "a=b"]
    assert (written["mean"] == -1.5).all()


def test_a_failed_write_leaves_the_old_file(saved):
    path = saved("old")
    with pytest.raises(RuntimeError), replacing(path) as scratch:  # noqa: PT012
        scratch.write_text("half")
        raise RuntimeError
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]
