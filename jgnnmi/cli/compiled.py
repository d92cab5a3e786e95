"""The command's cache of compiled programs: where it lies, how large it grows, and its repair."""

import contextlib
import re
from pathlib import Path

import jax
import pooch

MOST_BYTES = 2**29

_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(\w+)")


def keep_compiled_programs() -> None:
    """Unless the user has chosen a folder, which is then theirs to limit."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = pooch.os_cache("jgnnmi") / "compiled"
    with contextlib.suppress(OSError):
        # Compiled programs are code, so they are kept where only this user can write.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
        trim(folder, MOST_BYTES)


def trim(folder: Path, room: int) -> None:
    """Keeps the newest entries. JAX's own limit fails on any entry that was written without it."""
    entries = [(entry.stat(), entry) for entry in folder.glob("*-cache")]
    for facts, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        room -= facts.st_size
        if room < 0:
            entry.unlink(missing_ok=True)


def repaired(warning: str) -> bool:
    """Whether the warning was of a damaged entry, which JAX never replaces, and that is now gone.

    JAX names only the function, so all of that function's entries go.
    """
    match, folder = _UNREADABLE.match(warning), jax.config.values["jax_compilation_cache_dir"]
    if match is None or not Path(folder).is_dir():
        return False
    try:
        for entry in Path(folder).glob(f"{match[1]}-*-cache"):
            entry.unlink(missing_ok=True)
    except OSError:
        return False
    return True
