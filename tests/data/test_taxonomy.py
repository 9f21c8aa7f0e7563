"""Ranks, however a database writes them, and trees of the taxa that they make."""

import numpy as np
import pandas as pd
import pytest

import biomezoo as bz
from biomezoo.data.graphs.trees import tip_distances
from biomezoo.data.taxa.taxonomy import taxon_labels

COUNTS = pd.DataFrame([[1, 2, 4, 8], [16, 0, 64, 128]], ["s1", "s2"], ["t1", "t2", "t3", "t4"])
NAMES = [("Alphaceae", "Unus"), ("Alphaceae", "Unus"), ("Alphaceae", "Duo"), ("Betaceae", "Tres")]
GENERA = pd.DataFrame({"Unus": [3, 16], "Duo": [4, 64], "Tres": [8, 128]}, COUNTS.index)
MIDDLE = "p__Phyla;c__Classia;o__Ordales;f__{f};g__{g}"


@pytest.fixture
def taxonomy(tmp_path):
    def write(row, header="Feature ID\tTaxon\n"):
        rows = [f"{x}\t{row.format(f=f, g=g)}\n" for x, (f, g) in zip(COUNTS, NAMES, strict=True)]
        (tmp_path / "taxonomy.tsv").write_text(header + "".join(rows))
        return tmp_path / "taxonomy.tsv"

    return write


@pytest.mark.parametrize("header", ["Feature ID\tTaxon\n", ""])
@pytest.mark.parametrize(
    "lineage",
    [
        f"d__Bacteria;k__Regnati;{MIDDLE}",
        f"Root;k__Bacteria;{MIDDLE}",
        f"sk__Bacteria;k__;{MIDDLE}",
        f"d__Bacteria;Terrabacteria group;x__Cladus;{MIDDLE};s__;t__",
        f"k__Bacteria;{MIDDLE}".replace(";", "|"),
        f"k__Bacteria;{MIDDLE}".replace(";", "."),
        "k__Bacteria;p__Phyla;Classia;Ordales;{f};{g}",
        "superkingdom:Bacteria;family:{f};genus:{g}",
        "cellular organisms;Bacteria;Phyla;Classia;Ordales;{f};{g}",
    ],
)
def test_ranks_come_from_prefixes(taxonomy, lineage, header):
    pd.testing.assert_frame_equal(
        bz.aggregate_taxa(COUNTS, taxonomy(lineage, header), "genus"), GENERA
    )
    assert list(bz.aggregate_taxa(COUNTS, taxonomy(lineage, header), "domain")) == ["Bacteria"]
    assert "Taxonomy of 4 taxa" in repr(bz.inspect(taxonomy(lineage, header)))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id\tFamily\tGenus\tNote\n", "{f}\t{g}\tblast;manual"),
        ("id\tgenus\tfamily\tSpecies_exact\tconfidence\n", "{g}\t{f}\tprimus\t0.9"),
        ("id\tRank1\tRank2\tRank3\n", "k__Bacteria\tf__{f}\tg__{g}"),
        ("id\tKingdom\tPhylum\tClass\tGenus\n", "d__Bacteria\tk__Regnati\tg__{g}\ts__"),
        ("", "Bacteria\tPhyla\tClassia\tOrdales\t{f}\t{g}"),
        ("", "d:Bacteria(1.00),f:{f}(0.98),g:{g}(0.91),s:x(0.1)\t+\td:Bacteria,f:{f},g:{g}"),
        ("", "d:Bacteria(1.00),f:{f}(0.98),g:{g}(0.91)\t+"),
    ],
)
def test_ranks_in_columns(taxonomy, header, row):
    path = taxonomy(row, header)
    pd.testing.assert_frame_equal(bz.aggregate_taxa(COUNTS, path, "genus"), GENERA)
    assert bz.Pibble(COUNTS, taxonomy=path).community.labels["t3"] == "Duo"


@pytest.mark.parametrize(
    ("lineage", "ranks"),
    [
        ("Eukaryota;Supera;Divisia;Classia;Ordia;{f};{g};{g}_sp.;", "domain,supergroup,division"),
        ("Eukaryota;Supera;Divisia;Sub;Classia;Ordia;{f};{g};{g}_sp.;", "domain,a,b,c"),
        ("Bacteria;Regnati;Phyla;Classia;Ordales;{f};{g}", "domain,kingdom,phylum"),
        ("Root;Bacteria;Regnati;Phyla;Classia;Ordales;{f};{g}", "domain,kingdom,phylum"),
    ],
)
def test_bare_lineages_of_other_ranks_need_them_named(taxonomy, lineage, ranks):
    path = taxonomy(lineage)
    with pytest.raises(bz.InputError, match=r"which level is the genus.*--ranks"):
        bz.aggregate_taxa(COUNTS, path, "genus")
    model = bz.Pibble(
        COUNTS, taxonomy=path, aggregate="genus", ranks=f"{ranks},class,order,family,genus"
    )
    pd.testing.assert_frame_equal(model.community.counts, GENERA)


def test_lineages_after_a_comma_need_no_header_or_quotes(taxonomy):
    path = taxonomy(f"k__Bacteria;{MIDDLE}", "")
    path.write_text(path.read_text().replace("\t", ","))
    pd.testing.assert_frame_equal(bz.aggregate_taxa(COUNTS, path, "genus"), GENERA)


def test_ranks_can_pick_columns(taxonomy):
    path = taxonomy("{f}\t{g}", "id\tFamily\tGuild\n")
    summed = bz.aggregate_taxa(COUNTS, path, "guild", ranks="family,guild")
    pd.testing.assert_frame_equal(summed, GENERA)


def test_placeholders_are_not_names():
    lineages = ["k__Fungi;g__Unus;s__Unus_primus;sh__SH123.09FU", "k__Fungi;f__F;g__Incertae_Sedis"]
    table = pd.DataFrame(
        {"Taxon": [*lineages, "k__Fungi;g__Fungi_gen_Incertae_sedis"]}, list("abc")
    )
    labels = taxon_labels("abc", bz.read_taxonomy(table))
    assert labels == {"a": "Unus_primus", "b": "F", "c": "Fungi"}


def test_ids_that_are_lineages_are_their_own_taxonomy():
    ids = [f"k__Bacteria;f__{f};g__{g};s__Sp{i}" for i, (f, g) in enumerate(NAMES)]
    counts = COUNTS.set_axis(ids, axis=1)
    pd.testing.assert_frame_equal(bz.aggregate_taxa(counts, rank="genus"), GENERA)
    pd.testing.assert_frame_equal(bz.Pibble(counts, aggregate="genus").community.counts, GENERA)
    assert bz.Pibble(counts).community.labels[ids[2]] == "Sp2"


def test_inspect_tells_taxonomy_and_metadata_from_counts(taxonomy):
    path = taxonomy(
        "{f}\t{g}\t0.9\t" + "ACGT" * 10, "ASV_ID\tFamily\tGenus\tconfidence\tsequence\n"
    )
    assert "Taxonomy of 4 taxa" in repr(bz.inspect(path))
    assert "A table of 4 rows" in repr(bz.inspect(taxonomy("{g}\t1", "feature-id\tsoil\tweek\n")))


def test_a_tree_after_aggregate_joins_taxa_by_their_tips_mean_distance(taxonomy):
    counts = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (12, 4)), columns=list(COUNTS))
    options = {"counts": counts, "taxonomy": taxonomy(MIDDLE), "aggregate": "genus"}
    for tree in ("(((t1:1,t3:2):1,t2:5):1,t4:3);", "(Unus:3,Duo:2.5,Tres:4.5);"):
        edges = bz.BNR(response=np.arange(12.0), tree=tree, **options).dataset.meta_network
        distances = (1 / edges.set_index(["node_a", "node_b"])["weight"]).to_dict()
        expected = {("Unus", "Duo"): 5.5, ("Unus", "Tres"): 7.5, ("Duo", "Tres"): 7}
        assert distances == pytest.approx(expected)


def test_tips_with_spaces_need_no_quotes():
    assert tip_distances("(E. coli:1, 'B. a':2 [x y]);", ["E. coli", "B. a"]).iat[0, 1] == 3


def test_a_very_deep_tree():
    depth = 50_000
    ladder = "(" * depth + "t:1" + "".join(f",t{i}:1):1" for i in range(depth)) + ";"
    assert tip_distances(ladder, ["t", f"t{depth - 1}"]).iat[0, 1] == depth + 1


def test_too_many_pairs_are_refused_before_they_are_listed():
    counts = pd.DataFrame(np.ones((200, 5000), int)).add_prefix("t")
    tree = "(" + ",".join(f"{name}:1" for name in counts) + ");"
    with pytest.raises(
        bz.InputError, match=r"12,497,500 edges.*at most 1,000 taxa.*min_prevalence"
    ):
        bz.BNR(response=np.arange(200.0), counts=counts, tree=tree)
