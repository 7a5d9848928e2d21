"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, total: float | None, enabled: bool = True) -> Iterator[Callable[..., None]]:
    """Yields `update(completed, note="")`. The bar is drawn only on a terminal."""
    if not enabled:
        yield lambda completed, note="": None
        return
    from rich import console, progress

    terminal = console.Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
    )
    with progress.Progress(*columns, console=terminal, disable=not terminal.is_terminal) as bar:
        task = bar.add_task(title, total=total, note="")
        yield lambda completed, note="": bar.update(task, completed=completed, note=note)
