"""Real tables whose effects are known, because they were put there or are in the literature."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import biomezoo as bz

_FRESH = {
    "balanced": {},
    "one_sided": {"affected": 0.3, "rising": 1},
    "presence": {"affected": 0.1, "lost": 0.15},
    "depth": {"affected": 0, "depth": 0.1},
}
_FIRST_SEED = 9000


class Case(NamedTuple):
    name: str
    family: str
    counts: pd.DataFrame
    is_treated: np.ndarray
    truth: pd.DataFrame
    """Taxa by result tables."""


def read(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / f"{name}.csv", index_col=0)


def implanted(data: Path) -> Iterator[Case]:
    for folder in sorted(path for path in (data / "implanted").iterdir() if path.is_dir()):
        counts = read(folder, "counts")
        truth = pd.DataFrame(
            {"coefficients": read(folder, "truth")["effect"], "prevalence_effects": 0}
        )
        is_treated = read(folder, "metadata").loc[counts.index, "group"].to_numpy() == 1
        yield Case(folder.name, folder.name.rsplit("_", 2)[0], counts, is_treated, truth)


def fresh(data: Path, seeds: int) -> Iterator[Case]:
    """From tables that had no part in choosing the defaults. Each sample is another person's."""
    hmp, people = read(data / "hmp", "counts"), read(data / "hmp", "metadata")
    first_visits = people[people["total_reads"] >= 1000].drop_duplicates(
        ["body_site", "subject_id"]
    )
    cancer = read(data / "colorectal", "metadata").query("group == 'CRC'")
    tables = {
        site: hmp.loc[first_visits.index[first_visits["body_site"] == site]]
        for site in ("Tongue_dorsum", "Supragingival_plaque")
    } | {"species": read(data / "colorectal", "counts").loc[cancer.index]}
    studies = [
        (x, y, z) for x in _FRESH for y in tables for z in range(1 if x == "depth" else seeds)
    ]
    for number, (family, source, seed) in enumerate(studies):
        study = bz.sim.thinning(
            tables[source], 100, 40, **_FRESH[family], seed=_FIRST_SEED + number
        )
        truth = pd.DataFrame({x: t.set_index("feature")["truth"] for x, t in study.truth.items()})
        is_treated = study.inputs["metadata"]["group"].to_numpy() == "treated"
        yield Case(
            f"fresh_{family}_{source}_{seed}", family, study.inputs["counts"], is_treated, truth
        )


def vaginosis(data: Path) -> Iterator[Case]:
    """Only signs are known, and only for some taxa."""
    counts, metadata, truth = (read(data / "vaginosis", x) for x in ("counts", "metadata", "truth"))
    is_treated = metadata.loc[counts.index, "vaginosis"].to_numpy() == 1
    yield Case(
        "vaginosis", "vaginosis", counts, is_treated, truth.set_axis(["coefficients"], axis=1)
    )
