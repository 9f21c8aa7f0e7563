"""The package works away from its checkout. Run by `make test-slow`; needs a package index."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_runs_from_an_installed_copy(repository, tmp_path, source):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)

    uv = repository / ".tools" / "bin" / "uv"
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", repository, "clone")
        run(uv, "build", "--quiet", "--python", sys.executable, "clone", "--out-dir", "dist")
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    run(uv, "venv", "--quiet", "--python", sys.executable, "env")
    run(uv, "pip", "install", "--quiet", "--python", "env", requirement)
    printed = run(tmp_path / "env" / "bin" / "biomezoo", "demo").stdout
    assert "Converged" in printed
    assert "<img" in (tmp_path / "demo" / "report.html").read_text()
