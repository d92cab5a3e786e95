"""What every stored format shares: a version, and owner-only writes that are whole or absent."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from safetensors import SafetensorError

from jgnnmi.errors import InputError, error_for

# Tables, figures, shadows and weights all reveal the members, so only their owner reads them.
OWNER_FILE, OWNER_FOLDER = 0o600, 0o700


def check_version(found: int, newest: int) -> None:
    if found > newest:
        raise ValueError(f"its format, {found}, needs a newer jgnnmi")


@contextlib.contextmanager
def reading(what: object, advice: str = "") -> Iterator[None]:
    """Turns whatever a missing, damaged or foreign file raises into one message."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
        raise InputError(f"cannot open {what}: {error}{advice}") from error


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise error_for(error)(
            f"cannot write results to {path}: {error.strerror}; what was there is intact"
        ) from error


def write_atomically(path: Path, content: bytes, *, shared: bool = False) -> None:
    """Only the owner can read the file, unless it is `shared`, when the umask decides.

    The same holds for its folder if that is new. An existing folder keeps its mode.
    """
    mode, folder_mode = (0o666, 0o777) if shared else (OWNER_FILE, OWNER_FOLDER)
    partial = path.with_name(f"{path.name}.partial")
    with writing(path):
        path.parent.mkdir(folder_mode, parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)  # a leftover would keep its own permissions
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        if os.name == "posix":  # a charge to a ledger must outlast a power cut
            folder = os.open(path.parent, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
