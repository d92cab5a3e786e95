"""Progress bars on standard error, drawn between chunks and only for a person."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress
import rich.text

Advance = Callable[[], None]
NewBar = Callable[[str, int | None], Advance]

_REFRESHES_A_SECOND = 2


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
        refresh_per_second=_REFRESHES_A_SECOND,
        redirect_stdout=False,
        # In a notebook, rich would need ipywidgets.
        disable=not (shown and console.is_terminal) or console.is_jupyter,
    ) as bars:
        show = _in_notebook(bars) if shown and console.is_jupyter else lambda _: None

        def new_bar(title: str, total: int | None) -> Advance:
            def advance() -> None:
                bars.advance(task)
                show(False)

            task = bars.add_task(title, total=total)
            show(True)
            return advance

        yield new_bar
        show(True)


def _in_notebook(bars: rich.progress.Progress) -> Callable[[bool], None]:
    """Gives what draws the bars anew in one output: at once, or if that is due."""
    from IPython.display import display

    handle, drawn = display(rich.text.Text(), display_id=True), time.monotonic()

    def show(at_once: bool) -> None:
        nonlocal drawn
        if at_once or time.monotonic() > drawn + 1 / _REFRESHES_A_SECOND:
            handle.update(bars.make_tasks_table(bars.tasks))
            drawn = time.monotonic()

    return show


def lazy_bar(new_bar: NewBar, title: str) -> Advance:
    """A count without a total, which appears at its first step."""
    started = functools.cache(lambda: new_bar(title, None))
    return lambda: started()()
