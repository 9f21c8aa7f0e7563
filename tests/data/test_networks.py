"""Every form of network input gives the same matrix."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import skbio
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import biomezoo as bz
from biomezoo.data.graphs.networks import as_networks
from biomezoo.data.graphs.trees import tip_distances
from helpers.datasets import assemble_networks

NODES, IDS = ["a", "b 1", "c"], ["01", "2", "10"]
MATRICES = np.array(
    [
        [[1, 0.5, 0], [0.5, 1, -2], [0, -2, 0]],
        [[0, 0, 3], [0, 1, 0], [3, 0, 0]],
        [[2, 1, 1], [1, 0, 1], [1, 1, 0]],
    ]
)
FRAMES = {i: pd.DataFrame(matrix, NODES, NODES) for i, matrix in zip(IDS, MATRICES, strict=True)}
EDGES = pd.DataFrame(
    [(i, a, b, frame.at[a, b]) for i, frame in FRAMES.items() for a in NODES for b in NODES],
    columns=["sample_id", "node_a", "node_b", "weight"],
).query("weight != 0 and node_a <= node_b")
RESPONSE = pd.Series([1.0, 2, 4], IDS, name="y")


def dense(networks):
    weights, size = networks.weights.toarray(), len(networks.nodes)
    matrices, (first, second) = np.zeros((len(weights), size, size)), networks.pairs.T
    matrices[:, first, second] = matrices[:, second, first] = weights
    return matrices


@pytest.mark.parametrize(
    "given_as",
    [
        EDGES,
        pd.concat([EDGES, EDGES.rename(columns={"node_a": "node_b", "node_b": "node_a"})]),
        EDGES.set_axis(["Sample", "Source", "Target", "Weight"], axis=1).iloc[:, ::-1],
        MATRICES,
        np.triu(MATRICES),
        np.tril(MATRICES),
        [sparse.csr_array(matrix) for matrix in MATRICES],
        FRAMES,
        {i: frame.iloc[::-1] for i, frame in FRAMES.items()},
        {i: nx.from_pandas_adjacency(frame) for i, frame in FRAMES.items()},
    ],
)
def test_forms_in_memory(given_as):
    np.testing.assert_array_equal(dense(as_networks(given_as)), MATRICES)


@pytest.mark.parametrize(
    "options",
    [{}, {"index": False}, {"index": False, "header": False}, {"sep": ";", "decimal": ","}],
)
@pytest.mark.parametrize("triangle", ["whole", "lower", "upper with blanks"])
def test_folder_of_matrices(tmp_path, options, triangle):
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    for sample, frame in FRAMES.items():
        if triangle != "whole":
            upper = np.triu(np.ones((3, 3), bool))
            frame = frame.where(upper.T, 0) if triangle == "lower" else frame.where(upper)
        frame.to_csv(tmp_path / f"{sample}.csv", **options)
    networks = as_networks(tmp_path)
    np.testing.assert_array_equal(dense(networks), MATRICES)
    assert list(networks.samples.index) == IDS


def test_file_of_edges_keeps_ids_and_joins_by_them(tmp_path):
    EDGES.sample(frac=1, random_state=1).to_csv(tmp_path / "edges.csv", index=False)
    study = assemble_networks(tmp_path / "edges.csv", RESPONSE[::-1])
    order = pd.Index(IDS).get_indexer(study.response.index)
    np.testing.assert_array_equal(dense(study.networks), MATRICES[order])
    np.testing.assert_array_equal(study.response, RESPONSE.iloc[order])


def test_tables_with_ids_still_join_by_them_when_the_networks_have_none():
    metadata = pd.DataFrame({"dose": [7.0, 8, 10]}, IDS)
    study = assemble_networks(MATRICES, RESPONSE, metadata=metadata[::-1], formula="~ dose")
    pd.testing.assert_series_equal(study.design.matrix["dose"], metadata["dose"])


def test_graphs_may_have_different_nodes_and_values():
    first, second = nx.Graph([("a", "b")]), nx.Graph([("b", "c", {"weight": 2})])
    second.add_node("d", value=5)
    edges = as_networks([first, second]).to_edges()
    assert edges.to_numpy().tolist() == [["0", "a", "b", 1], ["1", "b", "c", 2], ["1", "d", "d", 5]]


COUNTS = pd.DataFrame([[3, 1, 0, 1], [2, 0, 9, 0], [1, 1, 1, 0]], IDS, [*NODES, "d"])


def test_counts_cut_a_meta_network():
    meta = pd.DataFrame({"node_a": ["a", "c"], "node_b": ["b 1", "a"], "weight": [0.5, 2]})
    study = assemble_networks(None, RESPONSE, counts=COUNTS.T, meta_network=meta)
    present = (COUNTS[NODES] > 0).to_numpy()
    whole = np.array([[1, 0.5, 2], [0.5, 1, 0], [2, 0, 1]])
    np.testing.assert_array_equal(
        dense(study.networks), present[:, None] * present[..., None] * whole
    )
    assert "1 taxa not in the meta-network" in study.notes[-1]


def test_counts_and_a_tree_give_inverse_distances():
    tree = "((a:1,b_1:3)0.9:1,(c:2,(d:1,unused:1):1):4);"
    study = assemble_networks(None, RESPONSE, counts=COUNTS, tree=tree, min_prevalence=0.5)
    expected = [[1, 1 / 4, 1 / 8], [1 / 4, 1, 1 / 10], [1 / 8, 1 / 10, 1]]
    np.testing.assert_allclose(dense(study.networks)[2], expected)


@given(st.integers(2, 25), st.integers(0, 1000))
def test_tip_distances_equal_scikit_bio(tips, seed):
    names = [f"t{i}" for i in range(tips)]
    tree = bz.sim.random_tree(names, np.random.default_rng(seed))
    expected = skbio.TreeNode.read(io.StringIO(tree)).cophenet(names).to_data_frame()
    np.testing.assert_allclose(tip_distances(tree, names), expected.loc[names, names], atol=1e-9)


def changed(matrices, place, value):
    copy = matrices.copy()
    copy[place] = value
    return copy


@pytest.mark.parametrize(
    ("networks", "response", "message"),
    [
        (
            changed(MATRICES, (2, 0, 1), 7),
            RESPONSE,
            "sample '2': is not symmetric.*is 7, but the reverse is 1",
        ),
        (changed(MATRICES, (2, 1, 0), np.nan), RESPONSE, "sample '2'.*missing"),
        (
            pd.concat([EDGES, pd.DataFrame([["2", "c", "a", 4]], columns=EDGES.columns)]),
            RESPONSE,
            "sample '2'.*listed twice, with weights 3 and 4",
        ),
        (EDGES.replace({"weight": {3: np.nan}}), RESPONSE, "sample '2'.*'a' to 'c'.*missing"),
        (EDGES.rename(columns={"weight": "strength"}), RESPONSE, "no column 'weight'"),
        (EDGES.replace({"node_a": {"a": "A"}}), RESPONSE, "look like one node"),
        (EDGES.drop(columns="sample_id"), RESPONSE, "no column 'sample_id'"),
        (EDGES, RESPONSE[:2], "no row for 1 of the 3 samples in networks: '10'"),
        (EDGES, RESPONSE.where(RESPONSE < 4), "row '10'.*missing"),
        (EDGES, RESPONSE * 0, "the response is constant"),
        (EDGES, pd.DataFrame({"y": RESPONSE, "z": 1}), "response_column"),
        ([nx.DiGraph([(1, 2)])] * 3, RESPONSE, "directed"),
        (MATRICES[:, :2], RESPONSE, "same nodes"),
        (MATRICES[[0, 0, 0]], RESPONSE, "No edge's weight differs"),
        (None, RESPONSE, "either networks, or counts"),
    ],
)
def test_bad_input_is_explained(networks, response, message):
    with pytest.raises(bz.InputError, match=message):
        bz.BNR(networks, response)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ("((a:1,b_1:1):1,c:1);", "no tip for 'd'"),
        ("((a,b_1),(c,d));", "no distance apart"),
        ("((a:1,b_1:1):1,(c:1,d:1", "not one tree"),
    ],
)
def test_bad_trees_are_explained(tree, message):
    with pytest.raises(bz.InputError, match=message):
        bz.BNR(response=RESPONSE, counts=COUNTS, tree=tree)
