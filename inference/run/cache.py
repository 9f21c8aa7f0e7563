"""The folder of traced and compiled code: checked as it is read, and kept within a size."""

import hashlib
import os
import pickle
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

_MOST_BYTES = 2**30
_DIGEST_BYTES = 32
TRACES = "traces"
# The folder may be the user's own, so nothing with another name is ever removed.
_ENTRY = re.compile(r".+-[0-9a-f]{64}-cache|\.?[0-9a-f]{64}(\.\d+\.partial)?")
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([^']+)'")
_UNWRITABLE = "Error writing persistent compilation cache entry"


def cache_folder() -> Path | None:
    """Where our own processes keep code. None if nowhere, or in a cloud's store."""
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("biomezoo") / "jax"))
    return Path(folder) if folder and "://" not in folder else None


def remembered[T](path: Path, make: Callable[[], T]) -> T:
    """What is stored at `path`, made again if it is missing or damaged."""
    from biomezoo.data.files import replacing

    with suppress(OSError):
        content = path.read_bytes()
        digest, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() == digest:  # XLA crashes on a damaged trace.
            return pickle.loads(payload)
    payload = pickle.dumps(value := make())
    with suppress(OSError), replacing(path) as scratch:  # A read-only cache only costs time.
        scratch.write_bytes(hashlib.sha256(payload).digest() + payload)
    return value


def check_compiled(folder: Path, function: str) -> None:
    """Give JAX's new entries for `function` a checksum, and remove those that fail theirs.

    JAX compresses them with Zstandard where it can, and that lets some damage through.
    """
    for entry in folder.glob(f"jit_{function}-*-cache"):
        with suppress(OSError):
            checksum, seal = hashlib.sha256(entry.read_bytes()).digest(), _seal_of(entry)
            if not seal.exists():
                seal.write_bytes(checksum)
            elif seal.read_bytes() != checksum:
                _remove(entry)


def mend_as_read() -> None:
    """For processes of our own. JAX warns of an entry that was cut short, but leaves it."""
    show: Callable[..., None] = warnings.showwarning

    def mend_or_show(message: Warning | str, *details: object, **more: object) -> None:
        if (unreadable := _UNREADABLE.match(str(message))) and (folder := cache_folder()):
            for entry in folder.glob(f"{unreadable[1]}-*-cache"):  # The warning omits the key.
                with suppress(OSError):
                    _remove(entry)
        else:
            show(message, *details, **more)

    warnings.filterwarnings("always", _UNREADABLE.pattern)
    warnings.filterwarnings("ignore", _UNWRITABLE)
    warnings.showwarning = mend_or_show


def trim(since: float) -> None:
    """Remove the entries longest unused, if any were added after the time `since`.

    JAX's own limit would miss the traces, and lists the whole folder under a lock at every write.
    """
    most = int(os.environ.get("JAX_COMPILATION_CACHE_MAX_SIZE", _MOST_BYTES))
    if (folder := cache_folder()) is None or most < 0:
        return
    with suppress(OSError):  # The folder may be absent or read-only, or another process trims it.
        folders = [x for x in (folder, folder / TRACES) if x.is_dir()]
        if all(x.stat().st_mtime < since for x in folders):
            return
        entries = {y: y.stat() for x in folders for y in x.iterdir() if _ENTRY.fullmatch(y.name)}
        size = sum(x.st_size for x in entries.values())
        for path in sorted(entries, key=lambda x: max(entries[x].st_atime, entries[x].st_mtime)):
            if size <= most:
                break
            size -= entries[path].st_size
            _remove(path)


def _seal_of(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.sha256")


def _remove(entry: Path) -> None:
    entry.unlink(missing_ok=True)
    _seal_of(entry).unlink(missing_ok=True)
