"""Error rates of MiCoRe and of group=, and the agreement of MiCoRe and Laplace with references.

Usage: python benchmarks/regression_accuracy.py changes | subjects | micore SHARED | laplace SHARED
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import biomezoo as bz


def changes() -> None:
    for change, sets in ((0, 40), (0.5, 10), (1, 10)):
        rows = []
        for seed in range(sets):
            study = bz.sim.micore(change=change, seed=seed)
            fit = bz.MiCoRe(**study.inputs, **study.options).fit(seed=seed)
            table = study.compare("correlation_changes", fit.correlation_changes(fdr=0.1))
            is_right = (table["truth"] * np.sign(table["mean"]) > 0.1) & table["selected"]
            rows.append(
                {
                    "converged": fit.converged,
                    "selects_nothing": not table["selected"].any(),
                    "selected": table["selected"].sum(),
                    "wrongly": (table["selected"] & ~is_right).sum(),
                    "power_above_0.5": is_right[table["truth"].abs() > 0.5].mean(),
                    "covered": table["covered"].mean(),
                }
            )
        print(
            f"change {change}, {sets} sets",
            pd.DataFrame(rows).mean().round(3).to_dict(),
            flush=True,
        )


def subjects() -> None:
    shares = {"subject": [], None: []}
    for seed in range(20):
        study = bz.sim.pibble(100, 12, effect=0, visits=5, seed=seed)
        for group, found in shares.items():
            fit = bz.Pibble(
                **study.inputs, formula="~ group + age", group=group, zero_inflation=False
            ).fit(seed=seed)
            table = fit.coefficients("clr").query("term != 'Intercept'")
            found.append(((table["lower"] * table["upper"] > 0).mean(), fit.converged))
    for group, found in shares.items():
        print(
            f"group={group}: share that exclude zero, and converged:",
            np.mean(found, axis=0).round(3),
        )


def micore(shared: str) -> None:
    data, reference = Path(shared, "data/amgut"), Path(shared, "reference/micore")
    given = json.loads((reference / "amgut_priors.json").read_text())
    prior = {
        "coefficient_mean": np.transpose(given["C0"]),
        "coefficient_covariance": given["Gamma_actually_used_fixed"],
        "covariance_scale": given["Psi0"],
        "degrees_of_freedom": given["nuPsi"],
    }
    model = bz.MiCoRe(
        data / "counts.csv",
        metadata=data / "metadata.csv",
        formula="~ BMI",
        prior=prior,
        zero_inflation=False,
    )
    fit = model.fit(draws=2000)
    print(fit)
    names = {"feature": "row", "term": "col", "taxon_b": "row", "taxon_a": "col"}
    tables = {
        "A": fit.coefficients("alr").replace("Intercept", "(Intercept)"),
        "Sigma_meanBMI": fit.covariances("alr"),
        "Sigma_BMI35": fit.covariances("alr", profile={"BMI": 35}),
    }
    for name, ours in tables.items():
        theirs = pd.read_csv(reference / f"amgut_{name}.csv")
        both = ours.rename(columns=names).merge(theirs, on=["row", "col"], suffixes=("", "_theirs"))
        z = (both["mean"] - both["mean_theirs"]) / np.sqrt(
            both["sd"] ** 2 / both["ess"] + both["mcse_mean"] ** 2
        )
        ratios = both["sd"] / both["sd_theirs"]
        print(
            f"{name}: {len(both)} of {len(theirs)} rows, z RMS {np.sqrt(np.mean(z**2)):.2f}, "
            f"largest {z.abs().max():.2f}; ratio of sds {ratios.min():.2f} to {ratios.max():.2f}"
        )


def laplace(shared: str) -> None:
    data = Path(shared, "data/crohns")
    model = bz.Pibble(
        data / "counts.csv",
        metadata=data / "metadata.csv",
        formula="~ diagnosis + disease_stat + age",
        zero_inflation=False,
        prior={"prior_samples": 3},
    )
    exact, rough = model.fit(draws=1000), model.fit(method="laplace")
    for name in ("coefficients", "variances", "correlations"):
        ours, truth = getattr(rough, name)("clr"), getattr(exact, name)("clr")
        errors = ((ours["mean"] - truth["mean"]) / truth["sd"]).abs()
        ratios = ours["sd"] / truth["sd"]
        print(
            f"{name}: means correlate {ours['mean'].corr(truth['mean']):.3f}, "
            f"error in sds {errors.median():.2f} (at most {errors.max():.1f}), "
            f"ratio of sds {ratios.median():.2f} (at least {ratios.min():.2f})"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bz.ConvergenceWarning)
    parts = {part.__name__: part for part in (changes, subjects, micore, laplace)}
    parts[sys.argv[1]](*sys.argv[2:])
