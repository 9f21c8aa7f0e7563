"""The command line loses nothing: not its own results, not its inputs, not the user's files."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import biomezoo as bz
from biomezoo.cli.fitting import run_fit
from biomezoo.cli.results_folder import ResultsFolder
from biomezoo.inference.store.claims import claimed_folder
from biomezoo.models import registry
from helpers.toy_model import Autoregression

STORED = Path(__file__).parents[1] / "stored"


def fit_into(out, model=Autoregression, keywords=None, **options):
    run_fit(model, keywords or {"persistence": 0}, {}, out, **{"report": False} | options)


def names(folder):
    return {path.name for path in folder.iterdir()}


def toy_command(out, repository, before="", **options):
    """The whole command in a process of its own, with the toy model."""
    code = (
        "import sys, biomezoo as bz; from helpers.toy_model import Autoregression\n"
        "from biomezoo.models.registry import MODELS, Entry\n"
        "from biomezoo.data.declaration import Option\n"
        "flags = (Option('', kind=float, name='persistence'),)\n"
        "MODELS['autoregression'] = Entry('autoregression', '', Autoregression, flags)\n"
        f"{before}\n"
        "from biomezoo.cli import main; main()"
    )
    command = "fit", "autoregression", "--persistence=0", "--no-report", f"--out={out}"
    flags = [f"--{name}" + f"={x}" * (x is not True) for name, x in options.items()]
    paths = {"PYTHONPATH": str(repository / "tests"), "JAX_COMPILATION_CACHE_DIR": f"{out}-cache"}
    paths["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    return subprocess.run(
        [sys.executable, "-c", code, *command, *flags],
        env=os.environ | paths,
        capture_output=True,
        text=True,
    )


def test_a_second_fit_cannot_take_the_folder_of_a_running_one(tmp_path):
    refusals = []

    class Overtaken(Autoregression):
        def monitor(self, draws, seed):
            with pytest.raises(bz.InputError, match="in use by another run") as refusal:
                fit_into(tmp_path / "out", overwrite=True)
            refusals.append(refusal)
            return super().monitor(draws, seed)

    fit_into(tmp_path / "out", Overtaken)
    assert refusals
    assert names(tmp_path / "out") == {"fit.nc", "diagnostics.json"}


@pytest.mark.parametrize(
    "command", [("simulate", "pibble"), ("compare", "a", "b"), ("study", "plan.toml")]
)
def test_nor_can_any_other_command(command, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / "study_format_1/plan.toml", tmp_path)
    with claimed_folder(tmp_path / "out"):
        status, printed = run(*command, "--out", tmp_path / "out")
    assert (status, "in use by another run" in printed) == (2, True)
    assert names(tmp_path) == {"plan.toml"}


@pytest.mark.parametrize("overwrite", [True, False])
def test_the_users_own_report_is_kept_and_an_earlier_fits_is_not(overwrite, tmp_path):
    (tmp_path / "report.html").write_text("<title>My report</title>")
    fit_into(tmp_path, overwrite=overwrite)
    assert (tmp_path / "report.html").read_text() == "<title>My report</title>"
    bz.write_report(Autoregression(0).fit(), tmp_path / "report.html")
    fit_into(tmp_path, overwrite=True)
    assert names(tmp_path) == {"fit.nc", "diagnostics.json"}


def test_an_earlier_result_that_is_now_an_input_is_not_cleared_away(tmp_path):
    (table := tmp_path / "predictions.csv").write_text("id,x")
    manifest = {"model": "pibble", "fdr": 0.1, "files": [table.name]}
    (tmp_path / "diagnostics.json").write_text(json.dumps(manifest))
    with pytest.raises(bz.InputError, match="is an input"):
        ResultsFolder(tmp_path).check_free(
            Autoregression.fit_class, [table], resume=False, overwrite=True, report=False
        )
    (tmp_path / "diagnostics.json").write_text(json.dumps({"files": [table.name]}))
    fit_into(tmp_path, overwrite=True)
    assert table.exists()


def test_a_report_replaces_only_a_page(run, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    fit = bz.register(Autoregression)(0).fit()
    for name in ("a.nc", "b.nc", "fit.html"):
        fit.save(tmp_path / name)
    before = (tmp_path / "a.nc").read_bytes()
    for source, target in ("a.nc", "a.nc"), ("a.nc", "b.nc"), ("fit.html", "fit.html"):
        assert run("report", tmp_path / source, "--out", tmp_path / target, "--overwrite")[0] == 2
        assert (tmp_path / target).read_bytes() == before
    for _ in range(2):
        assert run("report", tmp_path / "a.nc", "--out", tmp_path / "page", "--overwrite")[0] == 0


def test_a_simulation_does_not_replace_its_pilot(run, tmp_path):
    bz.sim.mediation(30, 5).save(tmp_path)
    before = (pilot := tmp_path / "counts.csv").read_bytes()
    status, printed = run(
        "simulate", "tilting", "--counts", pilot, "--out", tmp_path, "--overwrite"
    )
    assert (status, "is an input" in printed, pilot.read_bytes()) == (2, True, before)


def test_a_kill_while_writing_leaves_nothing_after_the_next_run(repository, tmp_path):
    kill = "import os; Autoregression.fit_class.overview = lambda fit: os.kill(os.getpid(), 9)"
    assert toy_command(tmp_path / "out", repository, kill).returncode == -9
    assert any(name.startswith(".partial-") for name in names(tmp_path / "out"))
    fit_into(tmp_path / "out", resume=True)
    assert names(tmp_path / "out") == {"fit.nc", "diagnostics.json"}


@pytest.mark.parametrize(("most_bytes", "named"), [(2000, "checkpoint.npz"), (20_000, "out")])
def test_a_full_disk_is_a_plain_error_that_loses_nothing(most_bytes, named, repository, tmp_path):
    fit_into(out := tmp_path / "out")
    before = (out / "fit.nc").read_bytes()
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({most_bytes},) * 2)"
    ended = toy_command(out, repository, limit, overwrite=True, draws=20)
    assert ended.returncode == 2
    (line,) = ended.stderr.splitlines()
    assert f"{named}: cannot be written (File too large)" in line
    assert (out / "fit.nc").read_bytes() == before
    assert names(out) - {"checkpoint.npz"} == {"fit.nc", "diagnostics.json"}


@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_damaged_cache_is_rebuilt_without_a_word(has_checksums, repository, tmp_path):
    out, cache = tmp_path / "out", tmp_path / "out-cache"
    assert toy_command(out, repository).returncode == 0
    damaged, seals = {}, list(cache.glob("*.sha256"))
    assert len(seals) == 2
    for seal in [] if has_checksums else seals:  # As if killed while writing.
        seal.unlink()
    for path in [*cache.glob("*-cache"), *cache.glob("traces/*")]:
        whole = path.read_bytes()
        middle = len(whole) // 2
        damaged[path] = (whole[:middle] + bytes(512) + whole[middle + 512 :])[: len(whole)]
        path.write_bytes(damaged[path])
    assert {path.parent.name for path in damaged} == {"out-cache", "traces"}
    ended = toy_command(out, repository, overwrite=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert all(not x.exists() or x.read_bytes() != content for x, content in damaged.items())


def test_resuming_an_older_samplers_run_says_so_and_keeps_it(repository, tmp_path):
    checkpoint = tmp_path / "out/checkpoint.npz"
    Autoregression(0).fit(checkpoint=checkpoint)
    before = checkpoint.read_bytes()
    ended = toy_command(
        tmp_path / "out", repository, "Autoregression.sampler_version = 2", resume=True
    )
    assert ended.returncode == 0
    assert ended.stderr.startswith(f"Warning: {checkpoint} comes from an older sampler")
    assert checkpoint.with_name("checkpoint-older-1.npz").read_bytes() == before
