"""Coverage of 95% intervals, and false findings, under the default priors at fixed truths.

Usage: python benchmarks/default_prior_coverage.py [coverage] [unequal] [outlier]
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from processes import print_table

import biomezoo as bz
from biomezoo.sim.logistic_normal import sequence

DESIGNS = [(20, 30, 0.3), (80, 30, 0.1), (80, 30, 0.5)]
REPLICATES = 10

type Rows = Iterator[dict[str, Any]]


def _means(rows: list[dict[str, Any]]) -> dict[str, float]:
    return pd.DataFrame(rows).mean().to_dict()


def _covered(model: Any, study: Any) -> dict[str, float]:
    fit = model(**study.inputs, **study.options).fit(progress=False)
    tables = {x: study.compare(x, getattr(fit, x)()) for x in study.truth if "corr" in x}
    effects = study.compare("coefficients", fit.coefficients("clr")).query("term != 'Intercept'")
    variances, pairs = study.compare("variances", fit.variances()), tables["correlations"]
    return {
        "effects": effects["covered"].mean(),
        "variances": variances["covered"].mean(),
        "variance over truth": (variances["mean"] / variances["truth"]).median(),
        "correlations": pd.concat(tables.values())["covered"].mean(),
        "their RMSE": np.sqrt(np.mean((pairs["mean"] - pairs["truth"]) ** 2)),
        "converged": fit.converged,
    }


def coverage() -> Rows:
    """Coverage in studies whose covariance has three factors"""
    for model, simulate in ((bz.Pibble, bz.sim.pibble), (bz.Orthus, bz.sim.orthus)):
        for samples, taxa, zeros in DESIGNS:
            studies = (
                simulate(samples, taxa, zeros=zeros, seed=100 + x) for x in range(REPLICATES)
            )
            scores = _means([_covered(model, study) for study in studies])
            yield {"model": model.name, "samples": samples, "zeros": zeros, **scores}


def _independent(generator: np.random.Generator, scales: np.ndarray) -> tuple[pd.DataFrame, ...]:
    """20 taxa and 10 features, with these sds in each sample and nothing else to find."""
    values = scales[:, None] * generator.normal(size=(len(scales), 30))
    counts = sequence(generator, values[:, :20] + generator.normal(0, 1.5, 20), 0.1)
    ids = [f"s{x}" for x in range(len(scales))]
    return pd.DataFrame(counts, ids).add_prefix("t"), pd.DataFrame(values[:, 20:], ids).add_prefix(
        "m"
    )


def unequal() -> Rows:
    """No effect, with 10 cases whose sd is 2.5 times that of 50 controls"""
    is_case, rows = np.arange(60) < 10, []
    for seed in range(REPLICATES):
        counts, features = _independent(np.random.default_rng(seed), np.where(is_case, 2.5, 1))
        options = {
            "metadata": pd.DataFrame({"case": 1 * is_case}, counts.index),
            "formula": "~ case",
        }
        models = bz.Pibble(counts, **options), bz.Orthus(counts, features, **options)
        for model in (*models, bz.MiCoRe(counts, **options)):
            fit = model.fit(progress=False)
            table, clr = (
                fit.coefficients(x, fdr=0.1).query("term == 'case'") for x in ("abundance", "clr")
            )
            rows.append(
                {
                    "model": model.name,
                    "intervals that exclude zero": np.mean(table["lower"] * table["upper"] > 0),
                    "in CLR": np.mean(clr["lower"] * clr["upper"] > 0),
                    "selected": table["selected"].sum(),
                    "converged": fit.converged,
                }
            )
    yield from pd.DataFrame(rows).groupby("model", as_index=False).mean().to_dict("records")


def outlier() -> Rows:
    """Unrelated tables of 60 samples, one of which has eight times the sd in both: mean findings"""
    rows = []
    for seed in range(REPLICATES):
        tables = _independent(np.random.default_rng(seed), np.where(np.arange(60), 1, 8))
        fit = bz.Orthus(*tables).fit(progress=False)
        names = "cross_correlations", "correlations", "feature_correlations"
        row = {x: getattr(fit, x)(fdr=0.1)["selected"].sum() for x in names}
        row["components"] = fit.canonical_correlations()["selected"].sum()
        rows.append(row | {"converged": fit.converged})
    yield _means(rows)


if __name__ == "__main__":
    for section in (coverage, unequal, outlier):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print_table(section.__doc__, list(section()))
