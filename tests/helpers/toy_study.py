"""A study of the toy model, whose simulator logs each run and can be told to misbehave."""

import math
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd

import biomezoo as bz
from biomezoo.inference.run import driver
from biomezoo.inference.store.checkpoint import Stored
from helpers.toy_model import Autoregression


def simulate(log, fault="", seed=0):
    log = Path(log)
    earlier = runs(log)
    with log.open("a") as file:
        file.write(f"{seed} {fault}\n")
    if fault == "raises":
        raise ZeroDivisionError("on purpose")
    if fault == "dies" or (fault == "dies once" and not any(fault in run for run in earlier)):
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hangs the third time" and len(earlier) == 2:
        signal.pause()
    if fault == "runs out of time":
        os.kill(os.getpid(), signal.SIGUSR2)
    truth = pd.DataFrame({"axis": list("xyz"), "truth": np.random.default_rng(seed).normal(size=3)})
    return bz.sim.Simulation({}, {}, {"values": truth})


class Stopped(Autoregression):
    """Logs where each fit starts. The first few get a signal, each later than the last."""

    def __init__(self, persistence, log, signal, times):
        super().__init__(persistence)
        self.log, self.signal, self.times = Path(log), signal, times

    def fit(self, *, checkpoint, **options):
        self.attempt = len(runs(self.log))
        with self.log.open("a") as file:
            print(Stored(checkpoint).header["iteration"] if checkpoint.exists() else 0, file=file)
        driver._CHECKPOINT_SECONDS, driver._CHECKPOINT_SHARE = 0, math.inf
        return super().fit(checkpoint=checkpoint, **options)

    def monitor(self, draws, seed):
        if self.attempt < self.times and draws["value"].shape[1] >= 200 + 40 * self.attempt:
            os.kill(os.getpid(), signal.Signals[self.signal])
        return super().monitor(draws, seed)


def runs(log):
    return Path(log).read_text().splitlines() if Path(log).exists() else []


def plan(log, replicates=3, persistence=(0.1, 0.5), **options):
    return {
        "replicates": replicates,
        "simulators": [{"name": simulate, "log": str(log), **options}],
        "models": [{"name": Autoregression, "grid": {"persistence": list(persistence)}}],
        "fit": {"max_draws": 1000},
    }
