"""Each notebook runs on other, smaller files when its one cell of data is changed."""

import nbformat
import pytest
from nbclient import NotebookClient

from helpers.manual import ROOT, write_study

FILES = "counts, metadata = 'counts.csv', 'metadata.csv'"
OWN_DATA = {
    "orthus": "gaussian, options = None, {'formula': '~ diagnosis + age'}",
    "micore": "covariate, options = 'BMI', {'formula': '~ BMI + sex'}",
    "rgm": "options = {'environment': 'body_site', 'taxonomy': 'taxonomy.csv'}",
    "bnr": "networks, response, options = {'networks': 'edges.csv'}, 'response.csv', {}",
    "mediation": "options = dict(treatment='arm', mediators='sleep,fruit', formula='~ C(visit)', "
    "replicates='subject,visit', group='subject')",
    "comparison": "formula, options = '~ BMI + sex', {}",
    "power": "pilot = {'treatment': 'arm', 'mediators': 'sleep'}\n"
    "trials = {'sizes': [24], 'simulations': 2}",
}
NAMES = sorted(path.stem for path in ROOT.glob("notebooks/*.ipynb"))


def read(name):
    return nbformat.read(ROOT / f"notebooks/{name}.ipynb", as_version=4)


def shows_a_figure(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return any("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("name", OWN_DATA)
def test_it_is_committed_with_clean_outputs(name):
    notebook = read(name)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not [x for cell in code for x in cell.outputs if x.output_type in ("error", "stream")]
    assert shows_a_figure(notebook)


@pytest.mark.examples
@pytest.mark.parametrize("name", NAMES)
def test_it_takes_other_files_by_changing_one_cell(name, tmp_path):
    write_study(tmp_path)
    notebook = read(name)
    (data,) = (cell for cell in notebook.cells if "data" in cell.metadata.get("tags", []))
    data.source = f"{FILES}\n{OWN_DATA[name]}"
    NotebookClient(notebook).execute(cwd=tmp_path)
    assert shows_a_figure(notebook)
