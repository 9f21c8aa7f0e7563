"""Every example in the manual runs, on files with the names and columns that it uses."""

import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from helpers.manual import PAGES, code_blocks, write_study

pytestmark = pytest.mark.examples
OWN_TEST = "docs/adding-a-model.md"


@pytest.mark.parametrize("page", [x for x in PAGES if code_blocks(x) and x != OWN_TEST])
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    write_study(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in code_blocks(page):
        if language == "toml":
            with Path("plan.toml").open("a") as plan:
                plan.write(code)
        elif language == "python":
            if "dask" not in code or find_spec("distributed"):
                exec(compile(code, page, "exec"), names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                if line.startswith("biomezoo "):
                    shutil.rmtree("results", ignore_errors=True)
                    command = [sys.executable, "-m", *shlex.split(line, comments=True)]
                    done = subprocess.run(command, capture_output=True, text=True)
                    assert done.returncode == 0, f"{line}\n{done.stderr}"
