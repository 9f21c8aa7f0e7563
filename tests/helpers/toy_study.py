"""A study of the toy model, whose simulator logs each run and can be told to misbehave."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd

import biomezoo as bz
from helpers.toy_model import Autoregression


def simulate(log, fault="", pause=0.0, seed=0):
    log = Path(log)
    earlier = runs(log)
    with log.open("a") as file:
        file.write(f"{seed} {fault}\n")
    time.sleep(pause)
    if fault == "raises":
        raise ZeroDivisionError("on purpose")
    if fault == "dies" or (fault == "dies once" and not any(fault in run for run in earlier)):
        os.kill(os.getpid(), signal.SIGKILL)
    truth = pd.DataFrame({"axis": list("xyz"), "truth": np.random.default_rng(seed).normal(size=3)})
    return bz.sim.Simulation({}, {}, {"values": truth})


def runs(log):
    return Path(log).read_text().splitlines() if Path(log).exists() else []


def plan(log, replicates=3, persistence=(0.1, 0.5), **options):
    return {
        "replicates": replicates,
        "simulators": [{"name": simulate, "log": str(log), **options}],
        "models": [{"name": Autoregression, "grid": {"persistence": list(persistence)}}],
        "fit": {"max_draws": 1000},
    }
