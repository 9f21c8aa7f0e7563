"""The folder that `biomezoo fit` writes, and the rules that protect what is in it."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from biomezoo.cli.outputs import is_report, refuse_to_replace_inputs
from biomezoo.data.declaration import Json
from biomezoo.data.errors import InputError, listing
from biomezoo.data.files import write_table, write_text
from biomezoo.inference.fit import Fit
from biomezoo.inference.model import Model
from biomezoo.inference.store.claims import STAGING_PREFIX, claimed_folder, writing
from biomezoo.inference.summary.results import Result

_MANIFEST = "diagnostics.json"


@dataclass(frozen=True)
class ResultsFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.npz"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        existing = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"{existing}: is not a folder that can be written. Change --out.")
        with claimed_folder(self.path):
            yield

    def check_free(
        self,
        kind: type[Fit[Model]],
        inputs: list[Path],
        *,
        resume: bool,
        overwrite: bool,
        report: bool,
    ) -> None:
        """Refuse, before any work, a folder that holds something to lose."""
        tables = (f"{table}.csv" for table in kind.table_names)
        names = "fit.nc", *[self.report.name] * report, _MANIFEST, *tables, *kind.other_files
        taken = [self.path / name for name in names if (self.path / name).exists()]
        refuse_to_replace_inputs(inputs, [self.path, self.checkpoint, *taken, *self._earlier()])
        if folders := list(filter(Path.is_dir, taken)):
            raise InputError(f"{folders[0]}: is a folder, where a result must go. Change --out.")
        if overwrite:
            return
        unfinished = self.checkpoint.exists() and self._manifest().get("interrupted", True)
        if unfinished and not resume:
            raise InputError(
                f"{self.path}: holds an unfinished run. Pass --resume to go on with it, or "
                "--overwrite to start again."
            )
        if taken and not unfinished:
            raise InputError(
                f"{self.path}: already holds {listing(path.name for path in taken)}. Pass "
                "--overwrite to replace earlier results, or choose another --out."
            )

    def write(self, fit: Fit[Model], results: list[Result], fdr: float, *, report: bool) -> None:
        """Prepare every file aside, so that a failure leaves earlier results as they were."""
        advice = "Earlier results are as they were. Make room, and add --resume to the command."
        with (
            writing(self.path, advice),
            tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=self.path) as scratch,
        ):
            staged = Path(scratch)
            fit.save(staged / "fit.nc")
            for result in results:
                write_table(result.table, staged / f"{result.name}.csv")
            for name in fit.other_files:
                fit.write_other_file(staged / name, fdr)
            if report:
                from biomezoo.report import render_report

                write_text(render_report(fit, results, fdr), staged / self.report.name)
            names = sorted(path.name for path in staged.iterdir())
            manifest = fit.overview() | {"fdr": fdr, "files": names}
            write_text(json.dumps(manifest, indent=2) + "\n", staged / _MANIFEST)

            for path in self._earlier():  # Its other files would pass for this result's.
                if path.name not in names:
                    path.unlink()
            for name in [*names, _MANIFEST]:  # The manifest goes last: it marks a whole result.
                (staged / name).replace(self.path / name)
        if fit.converged and not fit.run.interrupted:
            self.checkpoint.unlink(missing_ok=True)

    def _earlier(self) -> list[Path]:
        """The files of an earlier result, and none of the user's own."""
        manifest = self._manifest()
        listed = manifest.get("files") if manifest.keys() >= {"model", "fdr"} else None
        names = listed if isinstance(listed, list) else []
        tables = [x for x in self.path.iterdir() if x.name in names and x != self.report]
        return [*tables, self.report] if is_report(self.report) else tables

    def _manifest(self) -> dict[str, Json]:
        try:
            return dict(json.loads((self.path / _MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}
