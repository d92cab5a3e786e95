"""Standard output and error that cannot end a run, whoever stops reading them."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO


class _Guarded:
    """Notes the first failure to write, and drops all that follows."""

    def __init__(self, stream: TextIO | None, failures: list[OSError]) -> None:
        self._stream, self._failures = stream or io.StringIO(), failures

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                self._failures.append(error)
            # Or Python would flush the rest as it exits, fail again, and change the status.
            with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())
            self._stream = io.StringIO()


@contextlib.contextmanager
def guarded_streams() -> Iterator[list[OSError]]:
    """Yields the failures to write. A reader that has left, as `head` does, is none."""
    failures: list[OSError] = []
    output: Any = _Guarded(sys.stdout, failures)
    errors: Any = _Guarded(sys.stderr, failures)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        yield failures
