"""How often does `compare` put the generating model first, and choose it?

Usage: python benchmarks/comparison_accuracy.py [FAMILY ...] [--sets N]
"""

import argparse
import time
import warnings

import biomezoo as bz

_FIRST_SEED = 10


def pibble(seed: int) -> dict:
    inputs = bz.sim.pibble(80, 10, seed=seed).inputs
    inputs["metadata"]["batch"] = [f"b{i // 2 % 4}" for i in range(80)]
    formulas = "~ group + age", "~ group", "~ group + age + batch"
    return {x: bz.Pibble(**inputs, formula=x) for x in formulas}


def micore(seed: int) -> dict:
    study = bz.sim.micore(200, 8, change=1, seed=seed)
    ranks = {f"rank {x}": bz.MiCoRe(**study.inputs, **study.options, rank=x) for x in (1, 2)}
    return ranks | {"rank 0": bz.Pibble(**study.inputs, **study.options)}


def mediation(seed: int) -> dict:
    """The three variants take turns at being true."""
    truths = {"plain": {}, "zero inflation": {"absence": 0.2}, "factor": {"factors": 1}}
    plain = {"zero_inflation": False}
    variants = {"plain": plain, "zero inflation": {}, "factor": plain | {"factors": 1}}
    true = list(truths)[seed % 3]
    study = bz.sim.mediation(80, 10, seed=seed, **truths[true])
    names = sorted(variants, key=lambda name: name != true)
    return {x: bz.LNMMediation(**study.inputs, **study.options, **variants[x]) for x in names}


def bnr(seed: int) -> dict:
    inputs = bz.sim.bnr("additive", 300, 12, present=6, influential=0.5, seed=seed).inputs
    edges = inputs["networks"].query("node_a != node_b")
    return {
        "free": bz.BNR(**inputs),
        "tied": bz.BNR(**inputs, main_effects="tied"),
        "edges only": bz.BNR(**inputs | {"networks": edges}),
    }


def rgm(seed: int) -> dict:
    study = bz.sim.rgm(environments=4, samples=60, taxa=15, relatedness=0.8, seed=seed)
    inputs = study.inputs
    parts = inputs["gaussian"].groupby(inputs["metadata"]["environment"])
    return {
        "joint": bz.RGM(**inputs, **study.options),
        "separate": [
            bz.RGM(gaussian=x, edge_covariates=inputs["edge_covariates"]) for _, x in parts
        ],
    }


FAMILIES = {family.__name__: family for family in (pibble, micore, mediation, bnr, rgm)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--sets", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bz.ConvergenceWarning)
    for name in arguments.families:
        wins = chosen = 0
        for seed in range(_FIRST_SEED, _FIRST_SEED + arguments.sets):
            fits = {
                label: [x.fit() for x in model] if isinstance(model, list) else model.fit()
                for label, model in FAMILIES[name](seed).items()
            }
            started, true = time.process_time(), next(iter(fits))
            result = bz.compare(fits)
            gaps = result.table.set_index("model")["difference"].round(1)
            wins += gaps.index[0] == true
            chosen += result.choice == true
            cost = f"{time.process_time() - started:.0f} CPU s"
            print(
                name, true, gaps.to_dict(), result.method, cost, result.warnings or "", flush=True
            )
        print(f"{name}: of {arguments.sets}, first in {wins} and chosen in {chosen}", flush=True)


if __name__ == "__main__":
    main()
