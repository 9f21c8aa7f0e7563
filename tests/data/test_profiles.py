"""Profilers' tables: columns that are not counts, nested rows, and values that are not whole."""

import numpy as np
import pandas as pd
import pytest

import biomezoo as bz

IDS = ["pot1", "pot2", "pot3", "pot4"]
COUNTS = pd.DataFrame([[850, 58, 1], [700, 1, 24], [1, 790, 0], [74, 1, 720]], IDS, ["a", "b", "c"])
LEAVES = ["k__B|p__P|s__a", "k__B|p__P|s__b", "k__B|p__Q|s__c"]
METADATA = pd.DataFrame({"reads": COUNTS.sum(axis=1), "soil": ["clay", "sand"] * 2})
SHARES = COUNTS.div(METADATA["reads"], axis=0)


@pytest.fixture
def saved(tmp_path):
    def save(table, corner, above=""):
        (tmp_path / "table.tsv").write_text(above + table.to_csv(sep="\t", index_label=corner))
        return tmp_path / "table.tsv"

    return save


def with_clades(table, separator="|"):
    a, b, c = (table[name] for name in table)
    rows = {
        "k__B": a + b + c,
        "k__B|p__P": a + b,
        "k__B|p__Q": c,
        **dict(zip(LEAVES, (a, b, c), strict=True)),
    }
    return pd.DataFrame(rows).T.rename(lambda name: name.replace("|", separator))


@pytest.mark.parametrize(
    ("corner", "details"),
    [
        ("ASV_ID", {}),
        ("#NAME", {}),
        ("", {"sequence": ["ACGT" * 10, "AC" * 20, "GT" * 20]}),
        ("#consensus_taxonomy", {"NCBI_tax_id": [9001, 9002, 9003]}),
        ("name", {"NCBI_tax_id": [9001, "NA", 9003]}),
        ("function", {"description": ["x", "y", "z"]}),
    ],
)
def test_columns_that_describe_the_taxa_are_not_samples(saved, corner, details):
    path = saved(COUNTS.T.assign(**details), corner)
    pd.testing.assert_frame_equal(bz.read_counts(path), COUNTS)
    assert all(name in " ".join(bz.Pibble(path).notes) for name in details)


def test_the_ids_may_come_last_or_in_a_dataframe(saved):
    table = COUNTS.T.assign(NCBI_tax_id=[9001, 9002, 9003])
    pd.testing.assert_frame_equal(bz.read_counts(table), COUNTS)
    last = table.rename_axis("#consensus_taxonomy").reset_index().set_index("pot1")
    path = saved(last[[*IDS[1:], "NCBI_tax_id", "#consensus_taxonomy"]], "pot1")
    pd.testing.assert_frame_equal(bz.read_counts(path), COUNTS)


@pytest.mark.parametrize(
    "taxa", [["d__B;p__P", "d__B;__", "Unassigned;__"], ["d__B", "d__A", "Unassigned"]]
)
def test_a_bar_plots_trailing_columns_are_metadata(saved, taxa):
    counts = COUNTS.set_axis(taxa, axis=1)
    community = bz.Pibble(saved(counts.join(METADATA), "index"), formula="~ soil").community
    pd.testing.assert_frame_equal(community.counts, counts)
    assert list(community.design.covariates["soil"]) == list(METADATA["soil"])
    if ";" in taxa[0]:
        pd.testing.assert_frame_equal(bz.read_counts(counts.join(METADATA["reads"])), counts)


@pytest.mark.parametrize("separator", ["|", ";"])
def test_a_clade_that_is_the_sum_of_its_members_is_not_a_taxon(saved, separator):
    table = with_clades(COUNTS, separator)
    for given in (saved(table, "#Classification"), table, table.T):
        np.testing.assert_array_equal(bz.read_counts(given), COUNTS)
    assert "3 of the 6 taxa" in bz.Pibble(table).notes[0]


@pytest.mark.parametrize("separator", ["|", ";"])
@pytest.mark.parametrize("extra", [[5, 5, 0], [8, 5, 1]])
def test_reads_assigned_no_further_are_kept_once(separator, extra):
    counts = bz.read_counts(with_clades(COUNTS, separator).add([*extra, 0, 0, 0], axis=0))
    assert (counts[f"k__B{separator}p__P"] == 5).all()
    assert counts.shape[1] == (6 if extra[2] else 4)
    pd.testing.assert_series_equal(counts.sum(axis=1), COUNTS.sum(axis=1) + extra[0])


def test_lineages_that_stop_early_are_not_sums():
    counts = COUNTS.assign(a=1000).set_axis(["k__B;p__P", "k__B;p__P;c__C", "k__B;p__Q"], axis=1)
    pd.testing.assert_frame_equal(bz.read_counts(counts), counts)


def test_humanns_strata_are_used_only_if_they_add_up(saved):
    strata = COUNTS.set_axis(["F1|g__G.s__a", "F1|unclassified", "F2|g__G.s__c"], axis=1)
    totals = pd.DataFrame({"F1": COUNTS["a"] + COUNTS["b"], "F2": COUNTS["c"]})
    for community, expected in ((totals, strata), (totals.add([-1, 3]), totals.add([-1, 3]))):
        path = saved(community.join(strata).T.add_suffix("_Abundance-RPKs"), "# Gene Family")
        pd.testing.assert_frame_equal(bz.read_counts(path), expected)


def test_metaphlans_table_gives_back_its_counts(saved):
    table = with_clades(100 * SHARES).round(5)
    table.insert(0, "NCBI_tax_id", ["2", "2|1", "2|3", "2|1|4", "2|1|5", "2|3|"])
    path = saved(table, "clade_name", "#mpa_v30_CHOCOPhlAn_201901\n")
    np.testing.assert_allclose(bz.read_counts(path), 100 * SHARES, atol=1e-5)
    for depth, said in ((None, "detection limit"), ("reads", "the column 'reads'")):
        model = bz.Pibble(path, metadata=METADATA, depth=depth)
        np.testing.assert_array_equal(model.community.counts, COUNTS)
        assert "percentages" in model.notes[-1]
        assert said in model.notes[-1]
    assert list(bz.Pibble(path, aggregate="phylum").community.counts) == ["P", "Q"]


@pytest.mark.parametrize("whole", [1, 100, 1e6, 37.5])
@pytest.mark.parametrize("depth", [None, "reads"])
def test_relative_abundances_in_any_unit(whole, depth):
    model = bz.Pibble((whole * SHARES).T, metadata=METADATA, depth=depth, min_depth=750)
    pd.testing.assert_frame_equal(model.community.counts, COUNTS.drop("pot2"))


def test_depth_is_of_the_whole_sample_when_taxa_were_removed():
    model = bz.Pibble(100 * SHARES[["a", "b"]], metadata=METADATA, depth="reads")
    pd.testing.assert_frame_equal(model.community.counts, COUNTS[["a", "b"]])


def test_one_depth_for_all_loses_nothing_that_was_detected():
    counts = bz.Pibble(SHARES, depth="100").community.counts
    assert list(counts.loc["pot3"]) == [1, 100, 0]


def test_every_model_takes_a_depth():
    study = bz.sim.mediation(30, 4)
    counts, metadata = study.inputs["counts"], study.inputs["metadata"]
    metadata = metadata.assign(reads=counts.sum(axis=1))
    shares, options = (
        counts.div(metadata["reads"], axis=0),
        {"metadata": metadata, "depth": "reads"},
    )
    for table in (
        bz.LNMMediation(shares, **options, **study.options).dataset.community.counts,
        bz.RGM(shares, **options).dataset.table,
    ):
        np.testing.assert_array_equal(table, counts)
    shares = shares.where(shares.rank(axis=1) > 1, 0)  # So that the networks differ.
    tree = "(" + ",".join(f"{name}:1" for name in counts) + ");"
    model = bz.BNR(counts=shares, response=metadata["mediator_1"], tree=tree, **options)
    assert any("the column 'reads'" in note for note in model.notes)


def test_emus_fractional_counts_are_rounded(saved):
    table = (COUNTS.T - 0.3).where(COUNTS.T > 0).assign(genus=list("GGH"), family="F")
    path = saved(table[["genus", "family", *IDS]], "species")
    model = bz.Pibble(path)
    pd.testing.assert_frame_equal(model.community.counts, COUNTS)
    assert "fractional counts, which were rounded" in model.notes[-1]
    assert list(bz.aggregate_taxa(path, rank="genus")) == ["G", "H"]
    split = saved(table[IDS].rename({"c": ""}), "species")
    expected = COUNTS.rename(columns={"c": "unassigned"})
    pd.testing.assert_frame_equal(bz.Pibble(split).community.counts, expected)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (np.log1p(COUNTS), {}, "may be logs"),
        (SHARES, {"depth": "reads"}, "needs metadata"),
        (SHARES, {"depth": "read", "metadata": METADATA}, "Did you mean 'reads'"),
        (SHARES, {"depth": "reads", "metadata": METADATA.assign(reads=2.5)}, "too few"),
        (SHARES.assign(Total=1.0), {}, "'Total' is the sum"),
        (with_clades(SHARES).T.assign(Total=1.0), {}, "'Total' is the sum"),
        (with_clades(SHARES).T.assign(Total=3.0), {}, "'Total' is the sum"),
    ],
)
def test_doubtful_abundances_are_refused(table, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.Pibble(table, **options)
