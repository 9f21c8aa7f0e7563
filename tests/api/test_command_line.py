"""The command as users run it."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import biomezoo as bz
from biomezoo.inference.run.settings import FEWEST_DRAWS

COMMAND = sys.executable, "-m", "biomezoo"


@pytest.fixture
def files(study, tmp_path):
    study.save(tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture
def fit_orthus(files):
    tables = [f"--{name}={files / name}.csv" for name in ("counts", "gaussian", "metadata")]
    return "fit", "orthus", *tables, "--formula=~ group + age"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_help_needs_no_jax():
    code = "import sys, biomezoo.cli.commands; assert not {'jax', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_simulate_then_fit_writes_every_file(run, tmp_path):
    size = "--samples=24", "--taxa=5", "--features=2"
    status, printed = run("simulate", "orthus", *size, "--out", tmp_path / "my study")
    assert status == 0
    assert run("simulate", "orthus", "--out", tmp_path / "my study")[0] == 2

    command = shlex.split(printed.splitlines()[-1])[1:]
    status, printed = run(*command, "--reference-level", "group=treated")
    out = tmp_path / "my study" / "fit"
    assert status == 0
    assert f"Report: {out / 'report.html'}" in printed
    tables = {
        f"{name}.csv"
        for name in (
            "coefficients",
            "load_changes",
            "cross_correlations",
            "correlations",
            "variances",
        )
    }
    assert set(contents(out)) == {"fit.nc", "report.html", "diagnostics.json", *tables}
    diagnostics = json.loads((out / "diagnostics.json").read_text())
    assert diagnostics["converged"] is True
    assert {"max_r_hat", "min_ess", "median_ess", "chains", "draws"} <= set(diagnostics)
    written = pd.read_csv(out / "coefficients.csv")
    assert "group[T.control]" in set(written["term"])
    np.testing.assert_allclose(written["mean"], bz.load(out / "fit.nc").coefficients()["mean"])

    assert run("report", out)[0] == 2
    assert run("report", out, "--out", tmp_path / "again.html")[0] == 0
    assert (tmp_path / "again.html").read_bytes() == (out / "report.html").read_bytes()


def test_bnr_from_simulation_to_tables(run, tmp_path):
    size = "--scenario=theoretical", "--samples=40", "--nodes=6", "--present=4", "--influential=0.8"
    status, printed = run("simulate", "bnr", *size, "--out", tmp_path)
    assert status == 0
    command = shlex.split(printed.splitlines()[-1])[1:]
    assert run(*command, "--rank=1")[0] == 0
    nodes, edges = (pd.read_csv(tmp_path / "fit" / f"{name}.csv") for name in ("nodes", "edges"))
    assert nodes["probability"].between(0, 1).all()
    assert nodes["mean"].isna().all()  # These networks have no node values.
    assert list(edges)[:3] == ["node_a", "node_b", "mean"]
    assert run(*command, "--overwrite", "--sampler=nuts")[0] == 2

    # The results include an edges.csv, which must not replace an input of that name.
    given = (tmp_path / "networks.csv").rename(tmp_path / "edges.csv")
    before = given.read_bytes()
    status, printed = run(*command, "--networks", given, "--out", tmp_path, "--overwrite")
    assert (status, "is an input" in printed, given.read_bytes()) == (2, True, before)


def test_mediation_from_a_workbook_with_odd_names_to_a_comparison(run, tmp_path):
    trial = bz.sim.mediation(60, 8, effect=1.5, slope=1, shift=1.5, depth=1e7, seed=2)
    names = ["<script>", "=1+1", r"$\x$", "a/b"]
    counts = trial.inputs["counts"].rename(
        columns=dict(zip(trial.inputs["counts"], names, strict=False))
    )
    counts = pd.concat([counts, 0 * counts[:1].rename(index=lambda _: "blank")])
    counts.T.to_parquet(tmp_path / "counts.parquet")
    metadata = trial.inputs["metadata"].rename(columns={"mediator_1": "$m/<1>$"})
    metadata.replace({"treated": "+drug"}).to_excel(tmp_path / "metadata.xlsx")
    files = tmp_path / "counts.parquet", tmp_path / "metadata.xlsx"
    assert "60 of the 61 samples" in run("inspect", *files)[1]
    command = "fit", "mediation", "--counts", files[0], "--metadata", files[1], "--min-depth=1"
    command += "--treatment=treatment", "--mediators=$m/<1>$,mediator_2"
    command += ("--reference-level=treatment=control",)
    status, printed = run(*command, "--out", tmp_path / "sparse")
    assert (status, "left out: 'blank'" in printed) == (0, True)
    effects = pd.read_csv(tmp_path / "sparse/effects.csv")
    assert list(effects)[:4] == ["effect", "mediator", "scale", "taxon"]
    assert list(effects["taxon"][:4]) == ["<script>", "'=1+1", *names[2:]]
    assert set(effects["treatment"]) == {"'+drug"}
    truth = trial.truth["effects"].query("scale == 'abundance'")["truth"].to_numpy()
    found = effects.query("scale == 'abundance'")  # At depths of 10^7.
    assert ((found["lower"] < truth) & (truth < found["upper"])).mean() > 0.8
    assert "<td><script>" not in (tmp_path / "sparse/report.html").read_text()
    assert "blank" in bz.load(tmp_path / "sparse/fit.nc").model.notes[1]

    (tmp_path / "prior.toml").write_text("slab_sd = 0.001\nscale_spread = 0.1")
    run(
        *command,
        "--prior",
        tmp_path / "prior.toml",
        "--no-report",
        "--draws=100",
        "--out",
        tmp_path / "none",
    )
    compared = "compare", f"no effects={tmp_path / 'none'}", f"sparse={tmp_path / 'sparse/fit.nc'}"
    status, printed = run(*compared, "--method=kfold", "--folds=2", "--draws=40", "--out", tmp_path)
    assert "Choice: sparse" in printed
    assert list(pd.read_csv(tmp_path / "comparison.csv")["method"]) == ["2-fold"] * 2
    assert run(*compared, "--out", tmp_path)[0] == 2


def edit(name, change):
    def apply(files):
        table = pd.read_csv(files / f"{name}.csv", index_col=0)
        change(table).to_csv(files / "edited.csv")
        return [f"--{name}={files / 'edited.csv'}"]

    return apply


BAD_INPUT = [
    (edit("counts", lambda t: np.log((t + 1) / 1e6)), "edited.csv, row 'sample_01'"),
    (edit("gaussian", lambda t: np.exp(2 * t)), "--transform log"),
    (edit("counts", lambda t: t - 1), "is negative"),
    (edit("counts", lambda t: t.where(t > 0)), "is missing"),
    (edit("counts", lambda t: t.rename({"sample_02": "sample_01"})), "duplicate row ids"),
    (edit("metadata", lambda t: t[1:]), "'sample_01'"),
    (edit("metadata", lambda t: t.assign(age=t["age"].shift())), "missing for sample"),
    (edit("metadata", lambda t: t.assign(age=3)), "is constant"),
    (edit("metadata", lambda t: t.assign(age=(t["group"] == "control") * 2)), "collinear"),
    (lambda _: ["--formula=~ aeg"], "Did you mean 'age'"),
    (lambda _: ["--formula=~ print(age)"], "not allowed"),
    (lambda _: ["--reference-level=group"], "COL=LEVEL"),
    (lambda _: ["--min-prevalence=10"], "write 0.1"),
    (lambda _: ["--chians=2"], "--chains"),
    (lambda _: ["--draws=10000000000"], "GiB"),
    (lambda files: [f"--counts={files / 'absent.csv'}"], "absent.csv: cannot be read"),
    (lambda files: [f"--prior={files / 'counts.csv'}"], "is not JSON"),
    (lambda files: [f"--out={files / 'counts.csv'}"], "not a folder"),
]


def test_bad_input_exits_with_2_and_leaves_earlier_results(run, fit_orthus, files, tmp_path):
    command = *fit_orthus, "--out", tmp_path / "out", "--no-report"
    assert run(*command)[0] == 0
    before = contents(tmp_path / "out")
    assert run(*command)[0] == run(*command, "--resume")[0] == 2
    for spoil, message in BAD_INPUT:
        status, printed = run(*command, "--overwrite", *spoil(files))
        assert (status, message in printed) == (2, True), printed
        assert contents(tmp_path / "out") == before


def test_an_unconverged_fit_exits_with_3_and_can_be_extended(run, fit_orthus, tmp_path):
    out = tmp_path / "out"
    status, printed = run(*fit_orthus, "--out", out, "--max-draws=20")
    assert status == 3
    assert "NOT CONVERGED" in printed
    assert set(pd.read_csv(out / "coefficients.csv")["warning"]) == {"not converged"}

    assert run(*fit_orthus, "--out", out, "--resume", "--overwrite", "--no-report")[0] == 0
    assert not {"report.html", "checkpoint.npz"} & set(contents(out))


def draws_in_checkpoint(out):
    if not (out / "checkpoint.npz").exists():
        return 0
    with np.load(out / "checkpoint.npz") as archive:
        return json.loads(str(archive["header"]))["histories"]["draws"][1]


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_fit_resumes_to_the_same_draws(run, fit_orthus, tmp_path, stop, status):
    command = *fit_orthus, "--draws=600", "--chains=2", "--no-report"
    out = tmp_path / "stopped"
    # The process signals itself, so that however busy the machine is, the run is unfinished.
    stopping = f"""
import signal
from biomezoo.cli import main
from biomezoo.inference.run import driver

signal.signal(signal.SIGINT, signal.default_int_handler)
driver._CHECKPOINT_SECONDS, driver._CHECKPOINT_SHARE, save = 0, 1e9, driver.Driver._save

def save_and_stop(self):
    save(self)
    if self._draws >= {FEWEST_DRAWS}:
        driver.Driver._save = save
        signal.raise_signal({int(stop)})

driver.Driver._save, driver._CHUNK_SECONDS = save_and_stop, 1e-9
main()
"""
    process = subprocess.run([sys.executable, "-c", stopping, *command, f"--out={out}"])
    assert process.returncode == status
    assert 0 < draws_in_checkpoint(out) < 600
    assert (out / "fit.nc").exists() == (stop == signal.SIGINT)

    assert "unfinished run" in run(*command, "--out", out)[1]
    assert run(*command, "--out", out, "--resume")[0] == 0
    assert run(*command, "--out", tmp_path / "whole")[0] == 0
    resumed, whole = (bz.load(folder / "fit.nc") for folder in (out, tmp_path / "whole"))
    np.testing.assert_equal(resumed.draws, whole.draws)
    assert (
        contents(out)["cross_correlations.csv"]
        == contents(tmp_path / "whole")["cross_correlations.csv"]
    )


def test_a_terminal_shows_a_progress_bar(fit_orthus, tmp_path):
    screen, terminal = pty.openpty()
    command = [*COMMAND, *fit_orthus, "--no-report", f"--out={tmp_path / 'out'}"]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 65536).decode(errors="ignore")
    os.close(screen)
    os.close(terminal)
    assert "━" in shown


def test_rgm_writes_its_tables_and_graphs(run, tmp_path):
    size = (
        "--environments=2",
        "--samples=20",
        "--taxa=4",
        "--zeros=0.3",
        "--sparsity=0.5",
        "--seed=5",
    )
    _, printed = run("simulate", "rgm", *size, "--out", tmp_path)
    command = shlex.split(printed.splitlines()[-1])[1:]
    assert run(*command, "--no-report")[0] == 0
    edges = pd.read_csv(tmp_path / "fit/edges.csv")
    assert list(edges)[:4] == ["environment", "node_a", "node_b", "probability"]
    assert {"networks.graphml", "marginals.csv", "environments.csv"} < set(
        contents(tmp_path / "fit")
    )
    with (tmp_path / "edge_covariates.csv").open("a") as file:
        file.write("taxon1,taxon9,0.1\n")
    status, printed = run(*command, "--overwrite")
    assert (status, "names 'taxon9'" in printed) == (2, True)
