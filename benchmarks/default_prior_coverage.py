"""Coverage of 95% intervals, and false findings, under pibble's default prior at fixed truths.

Usage: python benchmarks/default_prior_coverage.py
"""

import numpy as np
import pandas as pd

import biomezoo as bz

PRIORS = {"default": None, "fido's scale": {"covariance_scale": 1.5}}
DESIGNS = [(20, 30, 0.3), (80, 30, 0.1), (80, 30, 0.5)]
REPLICATES = 10


def score(samples: int, taxa: int, zeros: float, prior: dict | None, seed: int) -> dict[str, float]:
    study = bz.sim.pibble(samples, taxa, zeros=zeros, seed=100 + seed)
    fit = bz.Pibble(**study.inputs, **study.options, prior=prior, zero_inflation=False).fit(
        seed=seed
    )
    effects = study.compare("coefficients", fit.coefficients("clr", fdr=0.1)).query(
        "term != 'Intercept'"
    )
    variances = study.compare("variances", fit.variances())
    correlations = study.compare("correlations", fit.correlations())
    return {
        "effects": effects["covered"].mean(),
        "variances": variances["covered"].mean(),
        "correlations": correlations["covered"].mean(),
        "variance_ratio": (variances["mean"] / variances["truth"]).median(),
        "correlation_rmse": np.sqrt(np.mean((correlations["mean"] - correlations["truth"]) ** 2)),
        "selected": effects["selected"].sum(),
        "falsely": (effects["selected"] & (effects["truth"] * effects["mean"] < 1e-9)).sum(),
        "converged": fit.converged,
        "draws": fit.run.draws,
    }


if __name__ == "__main__":
    means = {
        (*design, name): pd.DataFrame(score(*design, prior, s) for s in range(REPLICATES)).mean()
        for design in DESIGNS
        for name, prior in PRIORS.items()
    }
    print(pd.DataFrame(means).T.round(3).to_string())
