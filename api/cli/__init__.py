"""The `biomezoo` command."""

import gc
import io
import logging
import os
import sys

from biomezoo.data.errors import InputError
from biomezoo.inference.environment import collect_garbage_seldom, process_defaults

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130


def main() -> None:
    _tune_process()
    from biomezoo.cli.commands import app

    try:
        app(prog_name="biomezoo")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    finally:
        gc.freeze()  # Spares the interpreter a last sweep over all of JAX.


def _tune_process() -> None:
    """Settings that suit a process of our own. The library itself changes none."""
    os.environ.update(process_defaults(built_in_only=True))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name must not crash a finished fit.
    logging.getLogger("bs4").setLevel(logging.ERROR)  # We report undecodable files ourselves.
    collect_garbage_seldom()
