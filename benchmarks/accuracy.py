"""Default fits of real tables, with known effects and with shuffled labels, beside other tools.

Usage: python benchmarks/accuracy.py DATA_FOLDER [--maaslin DIR] [--keep DIR] [SECTION ...]
"""

import argparse
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import abundance_peers as peers
import covariance_checks
import known_effects
import numpy as np
import pandas as pd
import real_data_checks as checks
from known_effects import Case
from processes import print_table

import biomezoo as bz

type Tool = Callable[[Case], pd.DataFrame]

SECTIONS = checks.SECTIONS | covariance_checks.SECTIONS


def fitted(keep: Path | None, name: str, model: Any) -> Any:
    """A default fit, or the one that an earlier run kept."""
    if keep and (keep / f"{name}.nc").exists():
        return bz.load(keep / f"{name}.nc")
    fit = model.fit(progress=False)
    if keep:
        fit.save(keep / f"{name}.nc")
    return fit


def ours(keep: Path | None, model: str, variant: str, case: Case) -> pd.DataFrame:
    options = {"zero_inflation": variant == "absences"} if variant else {}
    made = checks.two_arm_model(model, case.counts, case.is_treated, **options)
    fit = fitted(keep, f"{model}-{variant}-{case.name}", made)
    tables = {"coefficients": checks.arm_effects(fit)}
    if "presence_slopes" in fit.draws:
        tables["prevalence_effects"] = checks.of_arm(fit.prevalence_effects(fdr=peers.FDR))
    found = pd.DataFrame({x: np.sign(t["mean"]) * t["selected"] for x, t in tables.items()})
    return found.join(tables["coefficients"][["lower", "upper"]]).assign(converged=fit.converged)


def peer(
    keep: Path | None, name: str, find: Callable[..., pd.DataFrame], case: Case
) -> pd.DataFrame:
    if keep and (keep / f"{name}-{case.name}.csv").exists():
        return known_effects.read(keep, f"{name}-{case.name}")
    found = find(case.counts, case.is_treated)
    if keep:
        found.to_csv(keep / f"{name}-{case.name}.csv")
    return found


def tools_of(arguments: argparse.Namespace) -> dict[str, Tool]:
    finders: dict[str, Any] = {"Wilcoxon": peers.wilcoxon}
    if peers.has_linda():
        finders["LinDA"] = peers.linda
    if arguments.maaslin:
        finders["MaAsLin3"] = partial(peers.maaslin, arguments.maaslin)
    print(f"Other tools: {', '.join(finders)}.")
    tools: dict[str, Tool] = {}
    for name in arguments.models:
        model, _, variant = name.partition(":")
        tools[name] = partial(ours, arguments.keep, model, variant)
    return tools | {x: partial(peer, arguments.keep, x, find) for x, find in finders.items()}


def compare(title: str, cases: Iterable[Case], tools: dict[str, Tool]) -> None:
    rows, covered = [], []
    for case in cases:
        for name, tool in tools.items():
            found = tool(case).loc[case.truth.index]
            for table in case.truth.columns.intersection(found.columns):
                right = np.sum(found[table] * case.truth[table] > 0)
                wrong = np.count_nonzero(found[table]) - right
                rows.append(
                    (
                        table,
                        case.family,
                        name,
                        right,
                        wrong,
                        wrong / max(right + wrong, 1),
                        np.count_nonzero(case.truth[table]),
                    )
                )
            if "lower" in found and case.family != "vaginosis":
                truth = case.truth["coefficients"]
                inside = truth.between(found["lower"], found["upper"])
                covered.append(
                    (name, inside.mean(), inside[truth != 0].mean(), found["converged"].all())
                )
    scores = pd.DataFrame(
        rows, columns=["table", "family", "tool", "right", "wrong", "share", "true"]
    )
    for table, part in scores.groupby("table"):
        with_effects = part[part["true"] > 0]
        pooled = pd.concat([part, with_effects.assign(family="all with effects")])
        sums = pooled.groupby(["family", "tool"], sort=False)[["right", "wrong", "true"]].sum()
        lines = [
            {"family": f"{family} ({x['true'].iloc[0]})"}
            | {tool: f"{y.right} / {y.wrong}" for (_, tool), y in x.iterrows()}
            for family, x in sums.groupby("family", sort=False)
        ]
        lines.append({"family": "mean false share", **with_effects.groupby("tool")["share"].mean()})
        print_table(f"{title}, {table}: right findings / wrong ones", lines)
    if covered:
        columns = ["tool", "95% intervals cover", "of effects that are not zero", "converged"]
        means = pd.DataFrame(covered, columns=columns).groupby("tool", as_index=False).mean()
        print_table(title, means.to_dict("records"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "sections", nargs="*", help=f"implanted fresh vaginosis {' '.join(SECTIONS)}"
    )
    parser.add_argument("--maaslin", type=Path, help="The folder of MaAsLin 3's source.")
    parser.add_argument(
        "--models", nargs="*", default=["pibble"], help="Such as orthus:absences, pibble:plain."
    )
    parser.add_argument("--matching", default="", help="Only the sets whose names hold this.")
    parser.add_argument("--seeds", type=int, default=2, help="Fresh sets of each kind.")
    parser.add_argument("--shuffles", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="A folder of fits and findings, to reuse them.")
    arguments = parser.parse_intermixed_args()
    if not (data := arguments.data).is_dir():
        print(f"Skipped: {data} does not exist.")
        return
    warnings.simplefilter("ignore", bz.ConvergenceWarning)  # Each table counts them.
    cases = {
        "implanted": partial(known_effects.implanted, data),
        "fresh": partial(known_effects.fresh, data, arguments.seeds),
        "vaginosis": partial(known_effects.vaginosis, data),
    }
    run = checks.Run(data, partial(fitted, arguments.keep), arguments.shuffles)
    for section in arguments.sections or [*cases, *SECTIONS]:
        if section in cases:
            chosen = (case for case in cases[section]() if arguments.matching in case.name)
            compare(section, chosen, tools_of(arguments))
        else:
            print_table(SECTIONS[section].__doc__, list(SECTIONS[section](run)))


if __name__ == "__main__":
    main()
