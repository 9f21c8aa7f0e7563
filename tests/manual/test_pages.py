"""The manual's links, its list of names, and its guide to adding a model."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import betaln, softmax

import biomezoo as bz
from biomezoo.models import registry
from helpers.manual import PAGES, ROOT, code_blocks


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists()
        if anchor:
            lines = path.read_text().lower().splitlines()
            assert anchor in [re.sub(r"[^\w -]", "", x).strip().replace(" ", "-") for x in lines]


def test_the_api_page_has_every_public_name():
    listed = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/api.md").read_text()))
    assert {*bz.__all__, *(f"sim.{name}" for name in bz.sim.__all__)} - listed == {"sim"}


def test_the_citation_and_the_changelog_name_this_version():
    assert f"version: {bz.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"## {bz.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_the_guides_sixth_model_gets_the_driver_diagnostics_arviz_and_a_study(
    tmp_path, monkeypatch
):
    definition, usage = (
        x for language, x in code_blocks("docs/adding-a-model.md") if language == "python"
    )
    assert len(definition.splitlines()) < 100
    (tmp_path / "prevalence.py").write_text(definition)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    made = {}
    exec(usage, made)
    del sys.modules["prevalence"]

    fit, study = made["fit"], made["study"]
    assert fit.converged
    assert len(fit.diagnostics()) == 21
    assert fit.to_arviz()["posterior"]["prevalence"].dims == ("chain", "draw", "taxon")
    assert "taxon_19" in Path("prevalence.html").read_text()

    seen, unseen, rarity = *fit.model.data.values(), np.linspace(0.01, 30, 3000)[:, None]
    evidence = np.sum(betaln(1 + seen, rarity + unseen) - betaln(1, rarity), axis=1)
    exact = softmax(evidence - rarity[:, 0]) @ ((1 + seen) / (1 + seen + rarity + unseen))
    table = fit.prevalences()
    assert (np.abs(table["mean"] - exact) < 4 * table["sd"] / table["ess"] ** 0.5).all()

    scores = study.summary().pivot_table("mean", "samples", "metric")
    assert (study.cells["status"] == "converged").all()
    assert scores["coverage"].between(0.9, 0.99).all()
    assert scores.at[80, "rmse"] < 0.7 * scores.at[20, "rmse"]
