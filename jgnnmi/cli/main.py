"""The entry point: `jgnnmi COMMAND --flag=value`."""

import contextlib
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence

import jax
import pooch

from jgnnmi.cli.commands import COMMANDS
from jgnnmi.cli.flags import parse_flags
from jgnnmi.cli.hardware import Hosts, Platform, start_jax
from jgnnmi.cli.help import show_commands, show_flags
from jgnnmi.cli.streams import guarded_streams
from jgnnmi.cores import allow_forks
from jgnnmi.errors import HostError, InputError, ResourceError, known_name
from jgnnmi.training.hosts import is_writer
from jgnnmi.version import __version__

_MISTAKE, _FAILURE, _INTERRUPTED = 2, 3, 130
_HELP = {"-h", "--help", "--helpfull"}
_CACHE_BYTES = 2**28
_OBJECTS_A_COLLECTION = 20_000  # tracing and drawing make many small objects, and keep most


def start() -> None:
    """Runs `main` with the process-wide settings that a library must leave alone, and exits."""
    gc.freeze()  # or each collection, and the exit, would walk all that the imports made
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    allow_forks()
    _cache_compiled_programs()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no ε
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    if status and jax.distributed.is_initialized():
        os._exit(status)  # an orderly exit would wait for hosts that will never come
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0; 1 for a failed verdict; 2, the user's mistake; 3, any other failure."""
    with guarded_streams() as failures:
        status = _status_of(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
        if failures:
            print(f"error: cannot print the output: {failures[0].strerror}", file=sys.stderr)
        sys.stderr.flush()
    return status or (_FAILURE if failures else 0)


def _cache_compiled_programs() -> None:
    """Turns on JAX's cache, unless the user has chosen a folder for it."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = pooch.os_cache("jgnnmi") / "programs"
        with contextlib.suppress(OSError):
            # Compiled programs are code, so they are kept where only this user can write.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def _status_of(arguments: Sequence[str]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _run(*arguments)
    except (HostError, ResourceError) as error:
        print(f"error: {error}", file=sys.stderr)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return _MISTAKE
    except MemoryError as error:
        print(f"error: out of memory: {error}", file=sys.stderr)
    except KeyboardInterrupt as interrupt:
        print("interrupted", *getattr(interrupt, "__notes__", ()), sep="; ", file=sys.stderr)
        return _INTERRUPTED
    except Exception:  # Python's own status would be 1, which says that a verdict failed
        traceback.print_exc()
    return _FAILURE


def _run(name: str = "--help", *arguments: str) -> int:
    if name == "--version":
        print(f"jgnnmi {__version__}")
        return 0
    if name in (*_HELP, "help"):
        show_commands()
        return 0
    command = COMMANDS[known_name("command", name, COMMANDS)]
    if _HELP & set(arguments):
        show_flags(command, every_flag="--helpfull" in arguments)
        return 0
    given = parse_flags(arguments, command.groups)
    start_jax(Platform(**given.get(Platform, {})).platform, Hosts(**given.get(Hosts, {})))
    silent = jax.distributed.is_initialized() and not is_writer()
    with contextlib.redirect_stdout(io.StringIO() if silent else sys.stdout):
        return command.run(given) or 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
