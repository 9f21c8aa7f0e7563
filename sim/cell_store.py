"""The folder in which a study's cells leave their results, a file each."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from biomezoo.data.errors import InputError
from biomezoo.data.files import write_text

FORMAT = 1
CONVERGED, UNCONVERGED, FAILED = "converged", "not converged", "failed"

type Outcome = dict[str, Any]
"""`status`, `reason`, `seconds`, `draws`, and `scores` as a list of rows."""


@dataclass(frozen=True)
class CellStore:
    folder: Path

    def read(self, name: str) -> Outcome | None:
        path = self._result(name)
        try:
            outcome = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise InputError(f"{path}: is damaged. Delete it to run that cell again.") from error
        if outcome["format"] > FORMAT:
            raise InputError(f"{path}: comes from a newer biomezoo. Upgrade to open it.")
        return outcome

    def write(self, name: str, outcome: Outcome) -> None:
        write_text(json.dumps({"format": FORMAT} | outcome), self._result(name))
        self.checkpoint(name).unlink(missing_ok=True)
        self.mark(name).unlink(missing_ok=True)

    def forget(self, name: str) -> None:
        self._result(name).unlink()

    def checkpoint(self, name: str) -> Path:
        return self.folder / "running" / f"{name}.npz"

    def mark(self, name: str) -> Path:
        """It exists while the cell runs, and stays if its worker dies."""
        return self.folder / "running" / f"{name}.started"

    def lock(self, name: str) -> FileLock:
        """A job of an earlier, killed study may still be at work on the cell."""
        return FileLock(self.folder / "running" / f"{name}.lock")

    def _result(self, name: str) -> Path:
        return self.folder / "cells" / f"{name}.json"


def failure(error: BaseException, seconds: float = 0) -> Outcome:
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return {"status": FAILED, "reason": reason, "seconds": seconds, "draws": 0, "scores": []}
