import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "page", ["README.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        text = path.read_text(errors="ignore")
        headings = [line.lstrip("# ").lower().replace(" ", "-") for line in text.splitlines()]
        assert not anchor or anchor in headings


def test_the_readmes_example_runs(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study.inputs["counts"].to_csv("counts.csv")
    study.inputs["metadata"].rename(columns={"group": "diagnosis"}).to_csv("metadata.csv")
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(example, {})
    assert Path("effects.pdf").read_bytes().startswith(b"%PDF")
    assert Path("fit.nc").exists()
