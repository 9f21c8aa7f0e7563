"""Joining, filtering and naming."""

import biom
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import biomezoo as bz
from biomezoo.data.taxa.taxonomy import as_taxonomy, taxon_labels
from helpers.datasets import assemble

IDS = ["1-a", "2-b", "3-c", "4-d"]
COUNTS = pd.DataFrame([[1, 0, 3], [4, 0, 6], [7, 8, 9], [1, 0, 0]], IDS, ["x", "y", "z"])
METADATA = pd.DataFrame({"age": [10.0, 20, 30, 45]}, IDS)
GAUSSIAN = pd.DataFrame({"m": [0.1, 0.2, 0.3, 0.5], "n": [4.0, 3, 2, 0]}, IDS)


def assert_joined(community):
    np.testing.assert_array_equal(community.counts, COUNTS)
    np.testing.assert_array_equal(community.gaussian, GAUSSIAN)
    np.testing.assert_array_equal(community.design.matrix["age"], METADATA["age"])


@given(st.permutations(IDS), st.permutations(IDS), st.booleans(), st.booleans())
def test_tables_join_by_id_in_any_order_and_orientation(order, other_order, turn, turn_gaussian):
    metadata = pd.concat([METADATA.loc[order], pd.DataFrame({"age": [np.nan]}, ["uncounted"])])
    gaussian = GAUSSIAN.loc[other_order]
    assert_joined(
        assemble(
            COUNTS.T if turn else COUNTS,
            gaussian.T if turn_gaussian else gaussian,
            metadata=metadata,
            formula="~ age",
        )
    )


def test_arrays_go_by_position_and_biom_tables_by_id():
    options = {"metadata": METADATA, "formula": "~ age"}
    assert_joined(assemble(COUNTS.to_numpy(), GAUSSIAN.to_numpy(), **options))
    assert_joined(assemble(COUNTS.to_numpy(), GAUSSIAN[::-1], **options))
    table = biom.Table(COUNTS.to_numpy().T, list(COUNTS.columns), IDS)
    assert_joined(assemble(table, GAUSSIAN[::-1], **options))
    with pytest.raises(bz.InputError, match="matched by position"):
        assemble(COUNTS.to_numpy()[:3], **options)


def test_orientation_without_metadata():
    assert assemble(COUNTS.T, GAUSSIAN).counts.shape == (4, 3)
    assert assemble(COUNTS.T).counts.shape == (3, 4)
    assert assemble(COUNTS.T, taxa_are_rows=True).counts.shape == (4, 3)


def test_orientation_is_settled_before_filtering():
    community = assemble(COUNTS.T, metadata=METADATA, min_prevalence=0.5)
    assert list(community.counts.columns) == ["x", "z", "other"]
    assert "1 of 3 taxa" in community.notes[-1]


@pytest.mark.parametrize(
    ("counts", "metadata", "message"),
    [
        (COUNTS, METADATA[:3], "no row for 1 of the 4 samples in counts: '4-d'"),
        (COUNTS.rename(lambda i: "X" + i.replace("-", ".")), METADATA, "check.names"),
        (COUNTS, METADATA.reset_index(names="id"), "column 'id' holds these ids"),
        (COUNTS.set_axis(range(3), axis=1), METADATA.reset_index(names="id"), "column 'id' holds"),
        (COUNTS[["x"]], METADATA, "at least two taxa"),
    ],
)
def test_mismatches_name_their_cause(counts, metadata, message):
    with pytest.raises(bz.InputError, match=message):
        assemble(counts, metadata=metadata)


@pytest.mark.parametrize(
    ("gaussian", "message"),
    [
        (GAUSSIAN * 0 + 1, "no feature left.*one value or none"),
        (GAUSSIAN.assign(m=[1, np.inf, 2, 3]), "row '2-b', column 'm'"),
        (GAUSSIAN.rename(columns={"m": "x"}), "also names a taxon"),
        (GAUSSIAN[1:], "no row for 1"),
    ],
)
def test_bad_gaussian_tables_are_refused(gaussian, message):
    with pytest.raises(bz.InputError, match=message):
        assemble(COUNTS, gaussian)


@given(arrays(np.int64, (6, 5), elements=st.integers(0, 2)), st.floats(0, 1), st.booleans())
def test_merging_keeps_depths_and_common_taxa(values, prevalence, has_other):
    counts = pd.DataFrame(values, columns=["a", "Other" if has_other else "b", "c", "d", "e"])
    merged = bz.merge_rare_taxa(counts, prevalence)
    pd.testing.assert_series_equal(merged.sum(axis=1), counts.sum(axis=1))
    assert sum(name.lower() == "other" for name in merged) <= 1
    shares = (counts[values.any(axis=1)] > 0).mean()
    for name in ("a", "c", "d", "e"):
        assert (name in merged) == (not shares[name] < prevalence)


def test_labels_are_the_most_specific_names_and_unique():
    lineages = {
        "1": "k__Bacteria; f__Lachnospiraceae; g__; s__",
        "2": "d__Bacteria;f__Lachnospiraceae;g__uncultured",
        "3": "Bacteria(100);Enterobacteriaceae(99);Escherichia(98);coli(90);",
        "4": "Unassigned",
    }
    taxonomy = as_taxonomy(pd.DataFrame({"Taxon": lineages, "Confidence": 0.9}))
    assert taxon_labels("12345", taxonomy) == {
        "1": "Lachnospiraceae (1)",
        "2": "Lachnospiraceae (2)",
        "3": "Escherichia coli",
        "4": "4",
        "5": "5",
    }
    with pytest.raises(bz.InputError, match="names none of the taxa"):
        taxon_labels(["a"], taxonomy)
