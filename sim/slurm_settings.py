"""A plan's [slurm] table, checked, since its values become lines of a shell script."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real

from biomezoo.data.errors import InputError

_NAMES = "partition", "account", "qos", "constraint", "gres", "mem", "gpus_per_node"
_LEAST = {"cpus_per_task": 1, "array_parallelism": 1, "signal_delay_s": 0, "cells_per_job": 1}
SLURM_KEYS = (*_NAMES, "time", *_LEAST)
_DEFAULTS = {"time": 60, "cpus_per_task": 4, "array_parallelism": 256}
_SIGNAL_DELAY_SECONDS = 90
_NAME = re.compile(r"[\w.,:=+*&|()\[\]/@!-]+")
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", re.ASCII)


def checked_slurm(given: Mapping[str, int | str], where: str) -> dict[str, int | str]:
    """With the defaults, and `time` in minutes, which is all that submitit can reckon with."""
    for key, value in given.items():
        if key in _LEAST and not (str(value).isdecimal() and int(value) >= _LEAST[key]):
            raise InputError(f"{where}: {key} must be a whole number from {_LEAST[key]} up.")
        is_scalar = isinstance(value, str | Integral) and not isinstance(value, bool)
        if key in _NAMES and not (is_scalar and _NAME.fullmatch(str(value))):
            raise InputError(
                f"{where}: {key} must be one word, with no space, quote or line break, not "
                f"{value!r}."
            )
    settings = _DEFAULTS | {key: int(x) if key in _LEAST else x for key, x in given.items()}
    settings["time"] = minutes = _minutes(settings["time"], where)
    seconds = 60 * minutes or math.inf
    delay = int(min(_SIGNAL_DELAY_SECONDS, seconds / 4))
    if int(settings.setdefault("signal_delay_s", delay)) >= seconds:
        raise InputError(f"{where}: signal_delay_s leaves the job no time. Raise time.")
    return settings


def _minutes(time: object, where: str) -> int:
    """Zero means no limit."""
    if isinstance(time, Real) and not isinstance(time, bool) and 0 <= float(time) < math.inf:
        return math.ceil(float(time))
    if str(time).lower() in ("unlimited", "infinite"):
        return 0
    if not (clock := _CLOCK.fullmatch(str(time))):
        raise InputError(
            f'{where}: time is a number of minutes, or as SLURM writes it, such as "2:00:00" or '
            f'"1-12", not {time!r}.'
        )
    days, parts = clock[1], list(map(int, clock[2].split(":")))
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return math.ceil(seconds / 60) + 24 * 60 * int(days or 0)
