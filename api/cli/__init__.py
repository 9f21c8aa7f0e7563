"""The `biomezoo` command."""

import gc
import io
import logging
import os
import sys
import time
import warnings

from biomezoo.cli.terminal import BAD_INPUT
from biomezoo.data.errors import InputError, printable
from biomezoo.inference.run.cache import trim
from biomezoo.inference.run.process_settings import process_defaults, take_over_process


def main() -> None:
    started = time.time()
    _tune_process()
    from biomezoo.cli.commands import app

    try:
        app(prog_name="biomezoo")
    except (InputError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    finally:
        trim(since=started)
        gc.freeze()  # Spares the interpreter a last sweep over all of JAX.


def _tune_process() -> None:
    """Settings that suit a process of our own. The library itself changes none."""
    os.environ.update(process_defaults(built_in_only=True))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name must not crash a finished fit.
    logging.getLogger("bs4").setLevel(logging.ERROR)  # We report undecodable files ourselves.
    warnings.formatwarning = _plain_warning
    take_over_process()


def _plain_warning(message: Warning | str, *origin: object, **more: object) -> str:
    return f"Warning: {message}\n"
