"""A progress bar for terminals and notebooks."""

import html
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

type ShowProgress = Callable[[str, float], None]
"""Show a line of text and the share of the work that is done."""


def announcer(show: bool) -> Callable[[str], None]:
    """For a line that stays, in a log as on a screen."""
    return lambda text: print(text, file=sys.stderr, flush=True) if show else None


def progress_bar(show: bool) -> AbstractContextManager[ShowProgress]:
    console = Console(stderr=True)
    if show and console.is_jupyter:
        return _notebook_bar()
    if show and console.is_terminal:
        return _terminal_bar(console)
    return nullcontext(lambda text, share: None)


@contextmanager
def _terminal_bar(console: Console) -> Iterator[ShowProgress]:
    columns = BarColumn(bar_width=24), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=1)
        yield lambda text, share: bar.update(task, description=text, completed=min(share, 0.99))


@contextmanager
def _notebook_bar() -> Iterator[ShowProgress]:
    # rich's own bar needs ipywidgets in a notebook; plain HTML works in every front end.
    from IPython.display import HTML, display

    handle = display(HTML(""), display_id=True)
    try:
        yield lambda text, share: handle.update(
            HTML(f'<progress value="{share:.3f}"></progress> {html.escape(text)}')
        )
    finally:
        handle.update(HTML(""))
