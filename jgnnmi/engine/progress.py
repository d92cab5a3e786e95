"""Progress bars on standard error, drawn between chunks and only for a person."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import rich.console
import rich.progress

Advance = Callable[[], None]
NewBar = Callable[[str, int | None], Advance]


@contextlib.contextmanager
def progress_bars(shown: bool) -> Iterator[NewBar]:
    """Yields a function that takes a title and a total, and returns the one that counts a step."""
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        console=console,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not (shown and (console.is_terminal or console.is_jupyter)),
    ) as bars:

        def new_bar(title: str, total: int | None) -> Advance:
            task = bars.add_task(title, total=total)
            return lambda: bars.advance(task)

        yield new_bar


def lazy_bar(new_bar: NewBar, title: str) -> Advance:
    """A count without a total, which appears at its first step."""
    started = functools.cache(lambda: new_bar(title, None))
    return lambda: started()()
