"""The limits that a container or a batch system puts on this process, through Linux's cgroups.

psutil reports the whole machine. loky and Dask read only the topmost group, which under SLURM has
no limit.
"""

import math
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIPS, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """In bytes, and infinite if there is none."""
    files = "memory.max", "memory.limit_in_bytes"
    limits = (x for group in _groups("memory") for name in files for x in _numbers(group / name))
    return min(limits, default=math.inf)


def core_limit() -> float:
    """The cores' worth of time that this process may take. Infinite if there is no quota."""
    files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    shares = ([x for name in files for x in _numbers(group / name)] for group in _groups("cpu"))
    return min((x[0] / x[1] for x in shares if len(x) == 2), default=math.inf)


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it. A container sees its own as the topmost."""
    for line in _text(_MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # Version 2 names none.
            own = Path(path.lstrip("/"))
            yield from (_MOUNT / controllers / group for group in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    """Without "max" and -1, which mean no limit."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
