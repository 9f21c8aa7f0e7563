"""What keeps the source easy to change."""

import re
import subprocess
import sys
from pathlib import Path

import grimp
import networkx as nx

import biomezoo as bz


def test_no_modules_import_each_other_in_a_circle():
    """Imports within functions, and those only for type checking, count too."""
    graph = grimp.build_graph("biomezoo", cache_dir=None)
    imports = nx.DiGraph({x: graph.find_modules_directly_imported_by(x) for x in graph.modules})
    assert imports.number_of_edges() > 1000
    assert not [part for part in nx.strongly_connected_components(imports) if len(part) > 1]


def test_few_lines_escape_the_type_checker():
    lines = [
        x for path in Path(bz.__file__).parent.rglob("*.py") for x in path.read_text().splitlines()
    ]
    assert 0 < sum(bool(re.search(r"\bAny\b(?! [a-z])", line)) for line in lines) < 60


def test_numpyro_is_whole_if_arviz_was_imported_first():
    """ArviZ defers numpyro's import, which breaks if a submodule of it is the first asked for."""
    for path in Path(bz.__file__).parent.rglob("*.py"):
        first = re.search(r"^(?:from|import) (numpyro[\w.]*)", path.read_text(), re.MULTILINE)
        assert first is None or first[1] == "numpyro", path
    code = "import arviz, biomezoo.models.rgm.weibull, numpyro; numpyro.factor('x', 0.0)"
    subprocess.run([sys.executable, "-c", code], check=True)
