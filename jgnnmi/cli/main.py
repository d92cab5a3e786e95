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

from jgnnmi.cli.commands import COMMANDS
from jgnnmi.cli.compiled import keep_compiled_programs, repaired
from jgnnmi.cli.flags import flag_help, parse_flags
from jgnnmi.cli.hardware import Hardware
from jgnnmi.cli.streams import guarded_streams
from jgnnmi.cli.terminal import show_help
from jgnnmi.cores import allow_forks
from jgnnmi.errors import HostError, InputError, ResourceError, known_name
from jgnnmi.training.hosts import is_writer
from jgnnmi.version import __version__

_MISTAKE, _FAILURE, _INTERRUPTED = 2, 3, 130
_HELP = {"-h", "--help", "help"}
_OBJECTS_A_COLLECTION = 20_000  # tracing and drawing make many small objects, and keep most


def start() -> None:
    """What a process of its own may do besides `main`: keep compiled programs, fork, exit."""
    gc.freeze()  # or each collection, and the exit, would walk all that the imports made
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    allow_forks()
    keep_compiled_programs()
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
    if not repaired(str(message)):
        print(f"warning: {message}", file=sys.stderr)
