"""What every stored format shares: a version, and writes that are whole or absent."""

import os
from pathlib import Path


def check_version(found: int, newest: int) -> None:
    if found > newest:
        raise ValueError(f"its format, {found}, needs a newer jgnnmi")


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)  # a leftover would keep its own permissions
    with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    if os.name == "posix":  # a charge to a ledger must outlast a power cut
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
