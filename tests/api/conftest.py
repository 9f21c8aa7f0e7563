import sys

import pytest

from biomezoo import cli


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command in this process; returns its exit status and all that it printed."""
    monkeypatch.setattr(cli, "_tune_process", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["biomezoo", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, "".join(capsys.readouterr())

    return run
