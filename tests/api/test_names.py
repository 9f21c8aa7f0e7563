"""Users' names stay text, and stay apart, in all that is written."""

from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np

import biomezoo as bz
from biomezoo.inference.store.inputs import Inputs

STORED = Path(__file__).parents[1] / "stored"


def test_graphml_spells_out_control_characters(tmp_path):
    stored = bz.load(STORED / "format_2/rgm.nc")
    inputs = stored.model.inputs()
    observed = inputs.groups["observed_data"]
    names = ["a\x01b", r"a\x01b", "<&>\x1b", *observed["node"].to_numpy()[3:]]
    environments = [f"{name}\x07" for name in stored.model.coords["environment"]]
    renamed = Inputs(
        inputs.groups | {"observed_data": observed.assign_coords(node=names)},
        inputs.settings | {"variant": inputs.settings["variant"] | {"environments": environments}},
    )
    draws_summed = stored.thinned["draws_summed"]
    totals = stored.thinned["chance_totals"]
    certain = np.broadcast_to(draws_summed.reshape(*draws_summed.shape, 1, 1), totals.shape)
    thinned = stored.thinned | {"chance_totals": certain.astype(float)}  # Every edge is selected.
    fit = replace(stored, model=bz.RGM.from_inputs(renamed), thinned=thinned)
    fit.write_graphml(tmp_path / "graph.graphml")
    graph = nx.read_graphml(tmp_path / "graph.graphml")
    assert list(graph)[:3] == [r"a\x01b", r"a\\x01b", r"<&>\x1b"]
    assert {name[-4:] for *_, name in graph.edges(data="environment")} == {r"\x07"}


def test_a_name_cannot_drive_the_terminal(run, tmp_path):
    status, printed = run("report", tmp_path / "\x1b[2Jfit.nc")
    assert (status, "\x1b" in printed, r"\x1b[2Jfit.nc" in printed) == (2, False, True)
