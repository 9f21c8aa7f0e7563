"""Compare fits under fido's priors with fido's own stored output.

Usage: python benchmarks/fido_agreement.py DATA_FOLDER FIDO_OUTPUT_FOLDER
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

import biomezoo as bz
from biomezoo.models.orthus.kernel import KERNEL


def fido_prior(scale: float, degrees_of_freedom: float) -> dict[str, float]:
    return {
        "coefficient_mean": 0,
        "coefficient_covariance": 1,
        "covariance_scale": scale,
        "degrees_of_freedom": degrees_of_freedom,
    }


def with_fidos_exponent(model: bz.Pibble | bz.Orthus) -> bz.Pibble | bz.Orthus:
    """Sample the log-ratios exactly, but from the density that fido approximates."""
    extra = len(model.coords["feature"]) - 2

    def step(key: Array, state: Any, data: Any) -> Any:
        collapsed = data.collapsed._replace(exponent=data.collapsed.exponent + extra)
        return KERNEL.step(key, state, data._replace(collapsed=collapsed))

    model.kernel = replace(KERNEL, step=step)
    return model


def compare(title: str, ours: pd.DataFrame, mean: np.ndarray, sd: np.ndarray) -> None:
    def spread(values: pd.Series) -> str:
        return "{1:.2f} ({0:.2f} to {2:.2f})".format(*values.quantile([0, 0.5, 1]))

    print(
        f"{title}: correlation of means {np.corrcoef(ours['mean'], mean)[0, 1]:.3f}, "
        f"slope {np.polyfit(ours['mean'], mean, 1)[0]:.2f}, "
        f"gap in sds {spread((mean - ours['mean']).abs() / ours['sd'])}, "
        f"fido's sd over ours {spread(sd / ours['sd'])}"
    )


def main(data: Path, reference: Path, alter: Callable[[Any], Any]) -> None:
    def fido(name: str) -> tuple[np.ndarray, np.ndarray]:
        mean, sd = (pd.read_csv(reference / f"{name}_{s}.csv", index_col=0) for s in ("mean", "sd"))
        return mean.to_numpy(), sd.to_numpy()

    counts = bz.read_counts(data / "crohns/counts.csv")
    model = bz.Pibble(
        counts,
        metadata=data / "crohns/metadata.csv",
        formula="~ diagnosis + disease_stat + age",
        reference_level={"diagnosis": "no", "disease_stat": "non-inflamed"},
        zero_inflation=False,
        prior=fido_prior(3, 52),
    )
    fit = alter(model).fit()
    print(fit)
    compare("coefficients", fit.coefficients("alr"), *(x.T.ravel() for x in fido("crohns_Lambda")))
    mean, sd = fido("crohns_Sigma")
    upper = np.triu_indices(len(mean))
    compare("covariances", fit.covariances("alr"), mean[upper], sd[upper])
    ratio = np.diag(mean) / fit.variances("alr")["mean"]
    zeros = pd.cut((counts == 0).mean().to_numpy()[:-1], [-1, 0.1, 0.5, 1])
    print("fido's variance over ours, by share of zeros:")
    print(ratio.groupby(zeros).agg(["count", "min", "median", "max"]).round(2))

    tables = (data / "kashyap" / f"{name}.csv" for name in ("counts", "metabolites"))
    fit = alter(bz.Orthus(*tables, zero_inflation=False, prior=fido_prior(9, 528))).fit(draws=1000)
    print(fit)
    compare("coefficients", fit.coefficients("alr"), *(x.ravel() for x in fido("kashyap_Lambda")))
    cross = fit.cross_covariances()
    compare("cross-covariances", cross, *(x.ravel() for x in fido("kashyap_crosscov_clr")))
    clear = cross.query("lower * upper > 0 and abs(mean) > 2 and taxon != 'other'")
    print(f"{len(clear)} pairs pass the vignette's rule")


if __name__ == "__main__":
    if all(Path(folder).is_dir() for folder in sys.argv[1:3]):
        main(Path(sys.argv[1]), Path(sys.argv[2]), lambda model: model)
        print("\nWith fido's exponent:")
        main(Path(sys.argv[1]), Path(sys.argv[2]), with_fidos_exponent)
    else:
        print("Skipped: the folders do not exist.")
