"""One study through the Python interface, step by step, in a fresh process with no disk cache.

Usage: python benchmarks/in_python.py MODEL SIZE SEED FOLDER. Prints its figures as JSON.
"""

import io
import json
import resource
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sizes import SIZES

PREDICTIONS = {
    "mediation": lambda fit: fit.counterfactual("treated", "control"),
    "rgm": lambda fit: fit.statistic("density"),
}


def main(name: str, size: str, seed: int, folder: Path) -> dict[str, Any]:
    figures: dict[str, Any] = {}

    def timed(step: str, work: Callable[[], Any]) -> Any:
        cpu, wall = time.process_time(), time.perf_counter()
        result = work()
        figures[step] = time.process_time() - cpu
        figures[f"{step} wall"] = time.perf_counter() - wall
        return result

    import biomezoo as bz
    from biomezoo.models.registry import find_model

    model_class = timed("import", lambda: find_model(name))
    import jax

    warnings.simplefilter("ignore", bz.ConvergenceWarning)
    study = timed("simulate", lambda: getattr(bz.sim, name)(**SIZES[name][size], seed=seed))
    study.save(folder)
    files = {role: folder / f"{role}.csv" for role in study.inputs}
    model = timed("read", lambda: model_class(**files, **study.options))

    compilations = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, _, **__: compilations.append(event) if "backend_compile" in event else None
    )
    # The shortest fit is all compilation, which spares a second whole one.
    timed("compile", lambda: model.fit(warmup=0, draws=8))
    compilations.clear()
    fit = timed("fit", lambda: model_class(**files, **study.options).fit(seed=seed))
    figures |= fit.overview() | {"recompiled": len(compilations)}

    timed("diagnostics", fit.diagnostics)
    results = timed("tables", fit.results)
    timed("save", lambda: fit.save(folder / "fit.nc"))
    figures["GiB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    timed("load", lambda: bz.load(folder / "fit.nc"))
    timed("predict", lambda: PREDICTIONS.get(name, lambda fit: fit.predict())(fit))
    plots = [(plot, result.table) for result in results for plot in result.plots]
    timed("plots", lambda: [plot(table).savefig(io.BytesIO()) for plot, table in plots])
    timed("report", lambda: bz.write_report(fit, folder / "report.html"))
    if size == "small":  # It refits each model up to ten times.
        timed("compare", lambda: bz.compare({"a": fit, "b": fit}))
    return figures


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))))
