"""The entry point: `jgnnmi COMMAND --flag=value`."""

import sys
import warnings
from collections.abc import Sequence

from jgnnmi.cli.commands import COMMANDS
from jgnnmi.cli.flags import flag_help, parse_flags
from jgnnmi.cli.terminal import show_help
from jgnnmi.errors import InputError, known_name
from jgnnmi.version import __version__

_HELP = {"-h", "--help", "help"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 2 for a user's mistake, or 130 after Ctrl-C."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _run(*(sys.argv[1:] if arguments is None else arguments))
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted; no results were saved", file=sys.stderr)
        return 130
    return 0


def _run(name: str = "--help", *arguments: str) -> None:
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
            command.run(parse_flags(arguments, command.groups))


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
