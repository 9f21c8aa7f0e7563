"""Samples in environments, library sizes, and covariates of pairs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from biomezoo import InputError
from biomezoo.data.taxa.size_factors import gmpr
from helpers.datasets import assemble_environments

IDS = [f"s{i}" for i in range(32)]
COUNTS = pd.DataFrame(1 + np.random.default_rng(0).poisson(9, (32, 4)), IDS, list("abcd"))
METADATA = pd.DataFrame(
    {"site": np.repeat(["gut", "skin"], 16), "specimen": np.arange(32) // 2, "reads": 100.0}, IDS
)
PAIRS = "node_a,node_b,w\na,b,1.5\nc,a,2\na,d,3\nb,c,4\nb,d,5\nc,d,0\n"


def assemble(**changed):
    return assemble_environments(
        **{"counts": COUNTS, "metadata": METADATA, "environment": "site"} | changed
    )


def covariates_in(tmp_path, text, **changed):
    (tmp_path / "pairs.csv").write_text(text)
    return assemble(edge_covariates=tmp_path / "pairs.csv", **changed).edge_covariates


@given(st.integers(0, 1000))
def test_gmpr_follows_its_definition(seed):
    generator = np.random.default_rng(seed)
    counts = generator.poisson(20, (9, 6)) * (generator.random((9, 6)) < 0.4)
    counts[:, 0] += ~counts.any(axis=1)
    sizes, is_alone = gmpr(counts)
    for own, size, alone in zip(counts, sizes, is_alone, strict=True):
        shared = [(other, own * other > 0) for other in counts]
        ratios = [np.median(own[both] / other[both]) for other, both in shared if both.sum() >= 2]
        assert alone == (len(ratios) < 2)
        assert size > 0 if alone else size == pytest.approx(np.exp(np.log(ratios).mean()), rel=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        PAIRS.replace(",", ";").replace(".", ","),
        PAIRS + "b,a,1.5\na,a,9\n",
        '"",from,to,w\n' + "".join(f"{i},{x}\n" for i, x in enumerate(PAIRS.split()[1:], 1)),
        ",a,b,c,d\na,0,1.5,2,3\nb,1.5,0,4,5\nc,2,4,0,0\nd,3,5,0,0\n",
    ],
)
def test_pairs_are_read_from_lists_and_matrices(tmp_path, text):
    assert covariates_in(tmp_path, text).T.to_numpy().tolist() == [[1.5, 2, 3, 4, 5, 0]]


def test_a_bare_list_marks_its_pairs(tmp_path):
    assert list(covariates_in(tmp_path, "node_a,node_b\nb,a\nc,d\n")["listed"]) == [
        1,
        0,
        0,
        0,
        0,
        1,
    ]


def test_merged_taxa_may_be_named_and_other_gets_the_average(tmp_path):
    counts = COUNTS.assign(d=np.eye(32)[0])
    assert list(covariates_in(tmp_path, PAIRS, counts=counts, min_prevalence=0.5)["w"]) == [
        1.5,
        2,
        2.5,
        4,
        2.5,
        2.5,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAIRS + "a,zebra,1\n", "names 'zebra', which is not a taxon"),
        (PAIRS.replace("b,d,5\n", ""), "no value for 1 pairs, such as 'b' and 'd'"),
        (PAIRS + "b,a,7\n", "listed twice"),
        (PAIRS.replace("5\nc,d", "many\nc,d"), "missing or not a number"),
        ("id,genus\na,X\nb,X\nc,Y\nd,Y\n", "--taxonomy"),
    ],
)
def test_bad_pairs_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        covariates_in(tmp_path, text)


def test_ranks_match_only_when_assigned_and_in_one_lineage():
    ranks = {
        "kingdom": ["K"] * 4,
        "order": ["O", "O", "P", "P"],
        "family": ["F", "F", "G", "G"],
        "genus": ["X", "X", None, None],
        "species": ["oralis", "mitis", "oralis", None],
    }
    taxonomy = pd.DataFrame(ranks, list("abcd"))
    study = assemble(taxonomy=taxonomy)
    assert study.edge_covariates.to_dict("list") == {
        "same order": [1, 0, 0, 0, 0, 1],
        "same genus": [1, 0, 0, 0, 0, 0],
    }
    assert "same for every pair: 'same kingdom', 'same species'" in study.notes[0]
    assert "repeat another: 'same family'" in study.notes[1]
    assert list(assemble(taxonomy=taxonomy, taxonomy_ranks="genus").edge_covariates) == [
        "same genus"
    ]
    assert assemble(taxonomy=taxonomy, taxonomy_ranks="none").edge_covariates.shape == (6, 0)


def test_replicates_are_pooled_with_their_sizes():
    study = assemble(
        counts=COUNTS.T, metadata=METADATA[::-1], replicates="specimen", size_factors="reads"
    )
    np.testing.assert_array_equal(study.table, COUNTS.to_numpy().reshape(16, 2, 4).sum(axis=1))
    assert list(study.sizes) == [200] * 16
    assert list(study.environment) == ["gut"] * 8 + ["skin"] * 8


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"counts": COUNTS[:19]}, "at least 8 samples, and the environment 'skin' has 3"),
        ({"environment": "Site"}, "Did you mean 'site'"),
        ({"metadata": METADATA.assign(site=["Gut", *METADATA["site"][1:]])}, "look like one group"),
        (
            {"metadata": METADATA.assign(site=[None, *METADATA["site"][1:]])},
            "missing for sample 's0'",
        ),
        ({"metadata": METADATA.assign(reads=0), "size_factors": "reads"}, "not a library size"),
        ({"replicates": "reads"}, "differ in 'site'"),
        ({"gaussian": COUNTS}, "either counts or gaussian"),
        ({"metadata": None}, "needs metadata"),
        ({"counts": COUNTS[["a"]]}, "at least two columns"),
        ({"counts": 0 * COUNTS}, "no sample has any reads"),
    ],
)
def test_bad_studies_are_refused(changed, message):
    with pytest.raises(InputError, match=message):
        assemble(**changed)
