"""absl flags made from config fields, in a set of their own so that none is global."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from jgnnmi.data.text import read_text
from jgnnmi.errors import InputError
from jgnnmi.options import Options

# A command's config classes, each with the prefix of its flags.
Groups = Mapping[type[Options], str]
# For each of those, the fields that were given.
Given = dict[type[Options], dict[str, Any]]

_FLAG_LINE = re.compile(r"""(?P<name>--\w+)(\s*=\s*|\s+)(?P<quote>["']?)(?P<value>.*)(?P=quote)""")
_ESCAPED_LINE = re.compile(r"""(?P<name>--\w+)=\$(?P<json>".*")""")


def parse_flags(arguments: Sequence[str], groups: Groups) -> Given:
    """For each group, the fields that were given, still as text: the configs check them."""
    values = flags.FlagValues()
    for name, field in dict(_fields(groups)).items():  # two groups may share a flag
        define = flags.DEFINE_bool if isinstance(field.default, bool) else flags.DEFINE_string
        define(name, None, field.metadata["meaning"], values, module_name=__name__)
    try:
        _, *extra = values(["jgnnmi", *_with_files_read(arguments)])
    except (flags.Error, UnicodeDecodeError, json.JSONDecodeError) as error:
        raise InputError(str(error)) from error
    if extra:
        raise InputError(f"unexpected {extra[0]!r}; write flags as --name=value, lists with commas")
    return {
        group: {
            field.name: values[name].value
            for name, field in _fields({group: prefix})
            if values[name].present
        }
        for group, prefix in groups.items()
    }


def flag_help(groups: Groups) -> list[tuple[str, str]]:
    """Each flag with its default, and its meaning."""
    rows = []
    for name, field in dict(_fields(groups)).items():
        default = field.default
        if isinstance(default, tuple):
            default = ",".join(map(str, default))
        shown = "" if default is False else "=" if default is None else f"={default}"
        rows.append((f"--{name}{shown}", field.metadata["meaning"]))
    return [*rows, ("--flagfile=", "a file of flags, one a line; later flags override it")]


def _with_files_read(arguments: Sequence[str]) -> Iterator[str]:
    """absl reads a flag file strictly; people also save a byte-order mark, spaces and quotes."""
    remaining = iter(arguments)
    for argument in remaining:
        name, _, file = argument.partition("=")
        if name != "--flagfile":
            yield argument
            continue
        for line in map(
            str.strip, read_text(Path(file or next(remaining, "")).expanduser()).splitlines()
        ):
            if match := _ESCAPED_LINE.fullmatch(line):
                yield f"{match['name']}={json.loads(match['json'])}"
            elif match := _FLAG_LINE.fullmatch(line):
                yield f"{match['name']}={match['value']}"
            elif line and not line.startswith(("#", "//")):
                yield line


def _fields(groups: Groups) -> list[tuple[str, dataclasses.Field[Any]]]:
    """A class's own fields come first, since those of its bases are the finer points."""
    return [
        (prefix + field.name, field)
        for group, prefix in groups.items()
        for field in sorted(
            dataclasses.fields(group), key=lambda field: field.name not in group.__annotations__
        )
    ]
