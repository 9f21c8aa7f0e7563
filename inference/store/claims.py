"""One writer at a time for a file or folder of results."""

import glob
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from biomezoo.data.errors import InputError

STAGING_PREFIX = ".partial-"
"""Of the folders in which a claimed folder's files are prepared."""


def claimed_file(path: Path) -> AbstractContextManager[None]:
    scratch = path.parent.glob(f".{glob.escape(path.name)}.*.partial")
    return _claimed(path, path.with_name(f".{path.name}.lock"), scratch)


def claimed_folder(path: Path) -> AbstractContextManager[None]:
    return _claimed(path, path / ".biomezoo.lock", path.glob(f"{STAGING_PREFIX}{'?' * 8}"))


@contextmanager
def writing(path: Path, advice: str = "") -> Iterator[None]:
    """Name the file in an error such as a full disk's, which names none."""
    try:
        yield
    except OSError as error:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
        message = f"{path}: cannot be written ({cause.strerror or cause}). {advice}"
        raise type(cause)(message.strip()) from cause


@contextmanager
def _claimed(path: Path, lock_file: Path, abandoned: Iterable[Path]) -> Iterator[None]:
    """The system drops the lock of a killed process, and its successor clears up after it."""
    made = [folder for folder in lock_file.absolute().parents if not folder.exists()]
    lock = FileLock(lock_file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{path}: is in use by another run. Wait for it to end, or write somewhere else. "
            f"If there is none, delete {lock_file.name}."
        ) from None
    try:
        for leftover in abandoned:
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove it while it is held, and does so later.
            lock_file.unlink()
        lock.release()
        with suppress(OSError):  # Only empty folders go: a refused run leaves nothing.
            for folder in made:
                folder.rmdir()
