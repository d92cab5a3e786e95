"""The entry point: `jgnnmi COMMAND --flag=value`."""

import contextlib
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

import jax
import pooch

from jgnnmi.cli.commands import COMMANDS
from jgnnmi.cli.flags import flag_help, parse_flags
from jgnnmi.cli.terminal import show_help
from jgnnmi.cores import allow_forks
from jgnnmi.errors import HostError, InputError, known_name
from jgnnmi.training.hosts import Hardware, is_writer
from jgnnmi.version import __version__

_HELP = {"-h", "--help", "help"}
_OBJECTS_A_COLLECTION = 20_000  # tracing and drawing make many small objects, and keep most


def start() -> None:
    """What a process of its own may do besides `main`: keep compiled programs, fork, exit."""
    gc.freeze()  # or each collection, and the exit, would walk all that the imports made
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    allow_forks()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        # Compiled programs are code, so they are kept where only this user can write.
        cache = pooch.os_cache("jgnnmi") / "compiled"
        with contextlib.suppress(OSError):
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(cache))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    status = main()
    if status and jax.distributed.is_initialized():
        sys.stderr.flush()
        os._exit(status)  # an orderly exit would wait for hosts that will never come
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0, 1 for a violation or a lost host, 2 for a mistake, 130 after Ctrl-C."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _run(*(sys.argv[1:] if arguments is None else arguments))
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except HostError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except MemoryError as error:
        print(f"error: out of memory: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print("interrupted", *getattr(interrupt, "__notes__", ()), sep="; ", file=sys.stderr)
        return 130


def _run(name: str = "--help", *arguments: str) -> int:
    if name == "--version":
        print(f"jgnnmi {__version__}")
    elif name in _HELP:
        show_help(
            "jgnnmi COMMAND --flag=value ...\n\n`jgnnmi COMMAND --help` lists a command's flags.",
            [(name, command.job) for name, command in COMMANDS.items()],
        )
    else:
        command = COMMANDS[known_name("command", name, COMMANDS)]
        if {"-h", "--help"} & set(arguments):
            show_help(f"jgnnmi {name}: {command.job}", flag_help(command.groups))
        else:
            given = parse_flags(arguments, command.groups)
            hardware = Hardware(**given.get(Hardware, {}))
            hardware.start()
            silent = jax.distributed.is_initialized() and not is_writer()
            with contextlib.redirect_stdout(io.StringIO() if silent else sys.stdout):
                return command.run(given) or 0
    return 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
