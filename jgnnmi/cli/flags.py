"""absl flags made from config fields, in a set of their own so that none is global."""

import dataclasses
import difflib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from absl import flags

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
    for name, field in fields_by_flag(groups).items():
        define = flags.DEFINE_bool if isinstance(field.default, bool) else flags.DEFINE_string
        define(name, None, field.metadata["meaning"], values, module_name=__name__)
    try:
        lines = values.read_flags_from_files(arguments)
        unquoted = [line if line in arguments else _unquoted(line) for line in lines]
        _, *extra = values(["jgnnmi", *filter(None, unquoted)], known_only=True)
    except (flags.Error, ValueError) as error:
        raise InputError(f"cannot read the flags: {error}") from error
    _refuse_extra(extra, list(values))
    return {
        group: {
            field.name: values[name].value
            for name, field in fields_by_flag({group: prefix}).items()
            if values[name].present
        }
        for group, prefix in groups.items()
    }


def fields_by_flag(groups: Groups) -> dict[str, dataclasses.Field[Any]]:
    """Two groups may share a flag."""
    return {
        prefix + field.name: field
        for group, prefix in groups.items()
        for field in dataclasses.fields(group)
    }


def _unquoted(line: str) -> str:
    """A flag file's line as a shell would pass it on. `run.flags` quotes values to keep spaces."""
    line = line.removeprefix("\ufeff").strip()
    if match := _ESCAPED_LINE.fullmatch(line):
        return f"{match['name']}={json.loads(match['json'])}"
    if match := _FLAG_LINE.fullmatch(line):
        return f"{match['name']}={match['value']}"
    return "" if line.startswith(("#", "//")) else line


def _refuse_extra(extra: Sequence[str], known: Collection[str]) -> None:
    if unknown := [word.lstrip("-").partition("=")[0] for word in extra if word.startswith("-")]:
        near = difflib.get_close_matches(unknown[0], known, cutoff=0.75)
        hint = f" Did you mean: {', '.join(near)}?" if near else ""
        raise InputError(
            f"this command has no flag --{', --'.join(unknown)}.{hint} If a flag file has it, as "
            f"an older run.flags may, delete that line or add --undefok={','.join(unknown)}"
        )
    if extra:
        raise InputError(f"unexpected {extra[0]!r}; write flags as --name=value, lists with commas")
