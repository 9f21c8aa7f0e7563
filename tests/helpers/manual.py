"""The manual's pages, and files like those that its examples name."""

import re
from pathlib import Path

import numpy as np

import biomezoo as bz

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def code_blocks(page):
    """Each fenced block that has a language, as (language, code)."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.M)
    return [block for block in blocks if block[0]]


def write_study(folder, samples=48, taxa=6):
    """Two replicates of each of two visits. All pages use it, so that they share compiled code."""
    generator = np.random.default_rng(0)
    trial = bz.sim.mediation(
        samples // 2, taxa, visits=2, replicates=2, absence=0.1, depth=5000, effect=2
    )
    counts, metadata = trial.inputs["counts"], trial.inputs["metadata"]
    metadata = metadata.rename(
        columns={"treatment": "arm", "mediator_1": "sleep", "mediator_2": "fruit"}
    )
    levels = {
        "diagnosis": ["healthy", "ill"],
        "diet": ["mixed", "vegan"],
        "sex": ["f", "m"],
        "block": ["a", "b"],
        "site": ["gut", "gut", "gut", "skin"],
        "body_site": ["gut", "mouth"],
    }
    for name, choices in levels.items():
        metadata[name] = generator.permutation(np.resize(choices, samples))
    for name in ("age", "BMI", "yield"):
        metadata[name] = generator.normal(30, 5, samples).round(1)

    names = list(counts)
    counts.to_csv(folder / "counts.csv")
    metadata.to_csv(folder / "metadata.csv")
    metadata[["age", "BMI"]].add_prefix("log_").apply(np.log).to_csv(folder / "metabolites.csv")
    genera = "".join(f"{name},f{i // 3},g{max(i, 1)}\n" for i, name in enumerate(names))
    (folder / "taxonomy.csv").write_text(f"taxon,family,genus\n{genera}")
    (folder / "tree.nwk").write_text(bz.sim.random_tree(names, generator))
    networks = bz.sim.bnr(samples=samples, nodes=taxa, present=3, influential=0.5).inputs
    networks["networks"].to_csv(folder / "edges.csv", index=False)
    networks["response"].to_csv(folder / "response.csv")
