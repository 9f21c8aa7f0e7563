"""One invented study in every format, and files that are too large or cut short."""

import gzip
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import anndata
import biom
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import biomezoo as bz
from biomezoo.data import limits
from biomezoo.data.graphs.networks import as_networks
from biomezoo.data.graphs.trees import tip_distances
from biomezoo.data.taxa import sparse_counts

R_FILES = Path(__file__).with_name("r")
IDS = ["10317.000010", "01", "a-1", "s 4"]
COUNTS = pd.DataFrame(
    [[1, 0, 1200], [4, 5, 6], [7, 8, 10**7], [0, 2, 3]], IDS, ["Bactéroides", "b 2", "c,3"]
)
METADATA = pd.DataFrame(
    {"arm": pd.Categorical(list("baba"), ["b", "a"]), "age": [30.5, np.nan, 41, 52]}, IDS
)
LINEAGES = ["k__B; p__P; g__G", "k__B; p__P; g__G", "k__B; p__Q; g__"]


def biom_table():
    lineages = [{"taxonomy": x.split("; ")} for x in LINEAGES]
    details = METADATA.astype(object).fillna("not provided").astype(str).to_dict("records")
    return biom.Table(COUNTS.T.to_numpy(), COUNTS.columns, IDS, lineages, details)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        biom_table().to_hdf5(file, "tests")


def write_artifact(path):
    write_hdf5(inner := path.with_name("inner"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("uuid/provenance/data/feature-table.biom", "")
        archive.write(inner, "uuid/data/feature-table.biom")


def write_anndata(path):
    layers = {"counts": sparse.csr_array(COUNTS.to_numpy())}
    taxa = pd.DataFrame({"taxonomy": LINEAGES}, COUNTS.columns)
    anndata.AnnData(np.log1p(COUNTS.to_numpy()), METADATA, taxa, layers=layers).write_h5ad(path)


def write_workbook(path):
    book = openpyxl.Workbook()
    book.create_sheet("empty")
    for row in (["Table S1"], [], ["id", *COUNTS], *COUNTS.reset_index().to_numpy().tolist()):
        book.active.append(row)
    for field, value, shown in (("A4", 10317.00001, "0.000000"), ("A5", 1, "00")):
        book.active[field], book.active[field].number_format = value, shown
    book.save(path)


def tsv(table, first):
    return lambda path: table.to_csv(path, sep="\t", index_label=first)


def from_r(path):
    shutil.copy(R_FILES / path.name, path)


BRACKEN = pd.concat([COUNTS.T.add_suffix("_num"), (COUNTS.T / 10**8).add_suffix("_frac")], axis=1)
WRITERS = {
    "hdf5.biom": write_hdf5,
    "json.biom": lambda path: path.write_text(biom_table().to_json("tests")),
    "json.biom.gz": lambda path: path.write_bytes(gzip.compress(biom_table().to_json("").encode())),
    "table.qza": write_artifact,
    "table.h5ad": write_anndata,
    "phyloseq.rds": from_r,
    "refseq.rds": from_r,
    "experiment.rds": from_r,
    "sparse.rds": from_r,
    "phyloseq.rda": from_r,
    "seqtab.rds": from_r,
    "data_frame.rds": from_r,
    "table.xlsx": write_workbook,
    "indexed.parquet": COUNTS.to_parquet,
    "plain.parquet": COUNTS.reset_index().to_parquet,
    "table.csv.gz": COUNTS.to_csv,
    "spaces.txt": lambda path: COUNTS.to_csv(path, sep=" ", index_label=False, quoting=2),
    "qiime.tsv": tsv(COUNTS.T.astype(float).assign(taxonomy=LINEAGES), "#OTU ID"),
    "ranks.tsv": tsv(COUNTS.T.assign(Phylum=list("PPQ"), Genus=["G", "G", "NA"]), "ASV"),
    "mothur.shared": tsv(
        COUNTS.assign(numOtus=3)
        .rename_axis("Group")
        .reset_index()
        .set_axis([0.03] * 4)[["Group", "numOtus", *COUNTS]],
        "label",
    ),
    "bracken.tsv": tsv(
        BRACKEN.assign(taxonomy_id=1, taxonomy_lvl="S")[["taxonomy_id", "taxonomy_lvl", *BRACKEN]],
        "name",
    ),
}


@pytest.fixture
def written(tmp_path):
    def write(name):
        WRITERS[name](tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_counts(name, written):
    pd.testing.assert_frame_equal(bz.read_counts(written(name)), COUNTS)
    assert "Counts of 4 samples and 3 taxa" in repr(bz.inspect(written(name)))


@pytest.mark.parametrize(
    "name",
    [
        "hdf5.biom",
        "json.biom",
        "table.qza",
        "table.h5ad",
        "phyloseq.rds",
        "refseq.rds",
        "experiment.rds",
        "phyloseq.rda",
    ],
)
def test_a_container_brings_its_metadata_and_taxonomy(name, written):
    model = bz.Pibble(written(name), formula="~ age", drop_missing=True, aggregate="genus")
    expected = pd.DataFrame(
        {"G": [1, 15, 2], "unclassified Q": [1200, 10**7, 3]}, np.delete(IDS, 1)
    )
    pd.testing.assert_frame_equal(model.community.counts, expected)
    assert list(model.community.design.covariates["age"]) == [30.5, 41, 52]
    assert bz.Pibble(written(name)).community.labels["c,3"] == "Q"


@pytest.mark.parametrize("name", ["qiime.tsv", "ranks.tsv"])
def test_lineages_beside_the_counts_are_a_taxonomy(name, written):
    assert list(bz.aggregate_taxa(COUNTS, written(name), "Phylum")) == ["P", "Q"]
    pd.testing.assert_frame_equal(bz.read_counts(written(name), taxa_are_rows=True), COUNTS)


def test_r_factors_matrices_of_text_and_trees(tmp_path):
    METADATA.to_parquet(tmp_path / "metadata.parquet")
    for path in (R_FILES / "metadata.rds", R_FILES / "phyloseq.rds", tmp_path / "metadata.parquet"):
        pd.testing.assert_frame_equal(bz.read_metadata(path), METADATA)
    assert list(bz.aggregate_taxa(COUNTS, R_FILES / "taxa.rds", "genus")) == ["G", "unclassified Q"]
    distances = tip_distances(R_FILES / "phyloseq.rds", list(COUNTS))
    np.testing.assert_array_equal(distances, [[0, 3, 8], [3, 0, 9], [8, 9, 0]])
    with pytest.raises(bz.InputError, match="holds no tree"):
        tip_distances(R_FILES / "seqtab.rds")


def test_a_workspace_of_several_objects_needs_one_named():
    path = R_FILES / "workspace.RData"
    with pytest.raises(bz.InputError, match=r"'counts', 'visits', 'tree', 'assays'\. Name one"):
        bz.read_counts(path)
    pd.testing.assert_frame_equal(bz.read_counts(f"{path}::counts"), COUNTS)
    assert list(bz.read_metadata(f"{path}::visits")["day"]) == ["2024-02-28", "2024-03-01"]
    assert tip_distances(f"{path}::tree").at["b 2", "c,3"] == 9
    with pytest.raises(bz.InputError, match=r"assays 'raw', 'double'.*::assays::raw"):
        bz.read_counts(f"{path}::assays")
    pd.testing.assert_frame_equal(bz.read_counts(f"{path}::assays::double"), 2 * COUNTS)
    with pytest.raises(bz.InputError, match=r"holds no matrix.*saveRDS"):
        bz.read_counts(f"{path}::helper")


def test_an_experiments_rows_are_linked_to_its_tips():
    distances = tip_distances(R_FILES / "experiment.rds", list(COUNTS))
    np.testing.assert_array_equal(distances, [[0, 9, 8], [9, 0, 3], [8, 3, 0]])


def test_null_ranks_and_stray_quotes_in_biom(tmp_path):
    table = json.loads(biom_table().to_json("tests"))
    table["rows"][0]["metadata"]["taxonomy"] = ['"k__B', None, 'g__G"']
    (tmp_path / "table.biom").write_text(json.dumps(table))
    ranks = bz.read_taxonomy(tmp_path / "table.biom")
    assert ranks.loc["Bactéroides"].dropna().to_dict() == {"kingdom": "B", "genus": "G"}


def test_sequences_show_which_axis_is_the_taxa(tmp_path):
    named = COUNTS.set_axis([base * 40 for base in "ACG"], axis=1)
    named.T.to_csv(tmp_path / "asv.csv")
    pd.testing.assert_frame_equal(bz.read_counts(tmp_path / "asv.csv"), named)


def test_a_workbook_of_several_sheets_needs_one_named(tmp_path):
    edges = pd.DataFrame(
        {"sample_id": "01", "node_a": ["a", "b"], "node_b": "c", "weight": [0.5, 2]}
    )
    with pd.ExcelWriter(path := tmp_path / "study.xlsx") as book:
        COUNTS.to_excel(book, sheet_name="Counts")
        edges.to_excel(book, sheet_name="Edges", index=False)
    with pytest.raises(bz.InputError, match=r"study\.xlsx::Counts"):
        bz.read_counts(path)
    pd.testing.assert_frame_equal(bz.read_counts(f"{path}::Counts"), COUNTS)
    pd.testing.assert_frame_equal(as_networks(f"{path}::Edges").to_edges(), edges)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "#mpa_v30\n#SampleID\tMetaphlan_Analysis\n#clade_name\tNCBI_tax_id\t"
            "relative_abundance\tadditional_species\nk__Bacteria\t2\t100.0\t\n",
            "of one sample",
        ),
        ("name\trank\ts1\ts2\nB\tD\t9\t5\nP\tP\t9\t4\nG\tG\t8\t4\n", "at several ranks"),
        ("id\tspecies\ta\tb\ns1\tmouse\t1\t2\n", "'mouse' is missing or not a number"),
        ("label\tGroup\tnumOtus\tOtu1\n0.03\ta\t1\t5\n0.05\ta\t1\t5\n", "several distances"),
        ("name\ttaxonomy_id\ttaxonomy_lvl\tnew_est_reads\nE. coli\t562\tS\t5\n", "of one sample"),
    ],
)
def test_tables_that_only_look_like_counts_are_refused(text, message, tmp_path):
    (tmp_path / "table.tsv").write_text(text)
    with pytest.raises(bz.InputError, match=message):
        bz.read_counts(tmp_path / "table.tsv")
    assert "Counts of" not in repr(bz.inspect(tmp_path / "table.tsv"))


@pytest.mark.parametrize("name", [x for x in WRITERS if not x.endswith(("tsv", "txt", "shared"))])
def test_a_truncated_file_is_a_clear_error(name, written):
    path = written(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(bz.InputError, match=f"{name}: is damaged, cut short"):
        bz.read_counts(path)


def test_a_table_too_large_to_be_dense_is_filtered_first(written, monkeypatch):
    for module in (limits, sparse_counts):
        monkeypatch.setattr(module, "MOST_VALUES", 8)
    table = bz.read_counts(written("table.h5ad"))
    pd.testing.assert_frame_equal(table.sparse.to_dense(), COUNTS)
    with pytest.raises(bz.InputError, match="more than 8 cells"):
        bz.Pibble(table)
    assert list(bz.Pibble(table, min_prevalence=0.9).community.counts["other"]) == [1, 9, 15, 2]
    assert list(bz.merge_rare_taxa(table, 0.9)) == ["c,3", "other"]


def write_huge_files(folder):
    """Each is small on disk, or has holes."""
    piece = gzip.compress(b"0," * 2**23, 1)
    for name in ("text.csv.gz", "matrix.rds"):
        (folder / name).write_bytes(piece * 250)
    (folder / "cells.csv.gz").write_bytes(piece * 8)
    with (folder / "holes.csv").open("wb") as file:
        file.truncate(2**33)
    with h5py.File(folder / "declared.biom", "w") as file:
        file.create_dataset("observation/matrix/data", (10**10,), float, chunks=(1000,))
    shutil.copy(folder / "declared.biom", folder / "declared.h5ad")
    with zipfile.ZipFile(folder / "inner.qza", "w") as archive:
        archive.write(folder / "declared.biom", "uuid/data/feature-table.biom")
    with zipfile.ZipFile(
        folder / "packed.qza", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("uuid/data/taxonomy.tsv", bytes(limits.MOST_TEXT_BYTES + 1))
    shutil.copy(folder / "packed.qza", folder / "packed.xlsx")
    ragged = "id," + ",".join(map(str, range(20_000))) + "\n" + "a,1\n" * 20_000
    (folder / "ragged.csv").write_text(ragged)
    return sorted(folder.iterdir())


def test_sizes_past_the_limits_are_refused_under_a_memory_cap(tmp_path):
    files = write_huge_files(tmp_path)
    command = [
        "sh",
        "-c",
        'ulimit -d 1048576; exec "$@"',
        "-",
        sys.executable,
        "-m",
        "biomezoo",
        "inspect",
        *files,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert done.stdout.count("which is the limit") == len(files), done.stdout


def test_a_saved_fit_that_is_cut_short_or_altered_runs_nothing(repository, tmp_path):
    stored, path = repository / "tests/stored/format_1/orthus.nc", tmp_path / "fit.nc"
    path.write_bytes(stored.read_bytes()[:20_000])
    with pytest.raises(bz.InputError, match="cut short"):
        bz.load(path)
    shutil.copy(stored, path)
    trap = f"~ I(__import__('pathlib').Path('{tmp_path}/ran').touch())"
    with h5py.File(path, "r+") as file:
        description = json.loads(file.attrs["biomezoo"])
        description["input_settings"]["formula"] = trap
        file.attrs["biomezoo"] = json.dumps(description)
    fit = bz.load(path)
    with pytest.raises(bz.InputError, match="not allowed"):
        fit.predict(fit.model.community.design.covariates)
    with h5py.File(path, "r+") as file:
        file.attrs["model"] = "os:system"
    with pytest.raises(bz.InputError, match="not a registered model"):
        bz.load(path)
    (tmp_path / "plan.toml").write_text('[[simulators]]\nname = "os:system"\n')
    with pytest.raises(bz.InputError, match="not a name"):
        bz.study(tmp_path / "plan.toml")
    assert not (tmp_path / "ran").exists()
