"""The folder in which a study's cells leave their results, a file each."""

import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock

from biomezoo.data.declaration import Json
from biomezoo.data.errors import InputError
from biomezoo.data.files import write_text
from biomezoo.sim.cells import Cell, checksum

FORMAT = 2
CONVERGED, UNCONVERGED, FAILED = "converged", "not converged", "failed"
_ORIGIN_OF_FORMAT_1 = {"release": "0.3.0 or earlier", "sampler_version": 1}

type Outcome = dict[str, Json]
"""`status`, `reason`, `seconds`, `draws`, `scores` as a list of rows, and the cell's `origin`."""


@dataclass(frozen=True)
class CellStore:
    folder: Path

    def read(self, name: str) -> Outcome | None:
        path = self._result(name)
        damaged = InputError(f"{path}: is damaged. Delete it to run that cell again.")
        try:
            outcome = json.loads(path.read_bytes())
            written_in = int(outcome.pop("format"))
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise damaged from error
        if written_in > FORMAT:
            raise InputError(f"{path}: comes from a newer biomezoo. Upgrade to open it.")
        if written_in == 1:
            return _ORIGIN_OF_FORMAT_1 | outcome
        if outcome.pop("checksum", None) != checksum(outcome):
            raise damaged
        return outcome

    def write(self, name: str, outcome: Outcome) -> None:
        sealed = {"format": FORMAT, **outcome, "checksum": checksum(outcome)}
        write_text(json.dumps(sealed), self._result(name))
        if outcome["status"] != FAILED:  # Otherwise a retry goes on from it.
            self.checkpoint(name).unlink(missing_ok=True)
        self.mark(name).unlink(missing_ok=True)

    def forget(self, name: str) -> None:
        self._result(name).unlink()

    def set_aside(self, name: str) -> None:
        (folder := self.folder / "outdated").mkdir(exist_ok=True)
        places = (folder / f"{name}-{number}.json" for number in count(1))
        self._result(name).rename(next(place for place in places if not place.exists()))

    def iterations(self, name: str) -> int:
        """How far an unfinished cell's fit has come."""
        from biomezoo.inference.store.checkpoint import Stored

        try:
            return Stored(self.checkpoint(name)).header["iteration"]
        except InputError:
            return 0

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


def is_outdated(cell: Cell, outcome: Outcome) -> bool:
    return not cell.origin.items() <= outcome.items()


def failure(cell: Cell, error: BaseException, seconds: float = 0) -> Outcome:
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    nothing: Outcome = {"draws": 0, "scores": []}
    return {"status": FAILED, "reason": reason, "seconds": seconds, **nothing, **cell.origin}
