"""`--help`: the commands, or a command's flags by topic."""

import dataclasses
from typing import Any

from rich.console import Console
from rich.table import Table

from jgnnmi.cli.commands import COMMANDS, Command, JsonFlag, OutFlag
from jgnnmi.cli.flags import fields_by_flag
from jgnnmi.cli.graphs import GRAPH, DatasetFlags, TableFiles
from jgnnmi.cli.hardware import Hosts, Platform
from jgnnmi.data.synthetic import DemoConfig
from jgnnmi.data.tables.config import TableConfig
from jgnnmi.engine import configs

# A flag's topic is that of the class that declares it. A command's own flags come first.
_TOPICS = {
    "Graph": (DatasetFlags, TableFiles),
    "Training": (configs.MethodSettings, configs.FeatureScaling, configs.Defending),
    "Differential privacy": (configs.Privacy,),
    "Splits and queries": (configs.Drawing, configs.Snowballing),
    "Attacks": (configs.Attacking, configs.Shadowing, configs.Gates),
    "Output": (OutFlag, JsonFlag, configs.Reporting),
    "Running": (configs.Computing, configs.Execution, configs.Sweeping, configs.OwnCode, Platform),
    "Reading your tables": (TableConfig,),
    "Demo graph": (DemoConfig,),
    "Several hosts": (Hosts,),
}
_TOPIC_OF = {
    GRAPH.get(group, "") + name: title
    for title, groups in _TOPICS.items()
    for group in groups
    for name in group.__annotations__
}


def show_commands() -> None:
    _show(
        "jgnnmi COMMAND --flag=value ...",
        {"Commands": [(name, command.job) for name, command in COMMANDS.items()]},
        "`jgnnmi COMMAND --help` lists a command's main flags, and --helpfull all of them.",
    )


def show_flags(command: Command, every_flag: bool) -> None:
    fields = fields_by_flag(command.groups)
    shown = list(fields) if every_flag or not command.main_flags else command.main_flags.split()
    own = command.name.capitalize()
    sections: dict[str, list[tuple[str, str]]] = {title: [] for title in (own, *_TOPICS)}
    for name in shown:
        sections[_TOPIC_OF.get(name, own)].append(_row(name, fields[name]))
    footer = "--flagfile=FILE reads flags from a file, one a line; later flags override it."
    if len(shown) < len(fields):
        footer += f"\n--helpfull lists all {len(fields)} flags."
    _show(f"jgnnmi {command.name}: {command.job}", sections, footer)


def _row(name: str, field: dataclasses.Field[Any]) -> tuple[str, str]:
    default, meaning = field.default, field.metadata["meaning"]
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    if default not in (None, "") and not isinstance(default, bool):
        meaning += f" (default: {default})"
    return f"--{name}", meaning


def _show(heading: str, sections: dict[str, list[tuple[str, str]]], footer: str) -> None:
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for title, rows in sections.items():
        if rows:
            table.add_row(f"{title}:", style="bold")
        for name, meaning in rows:
            table.add_row(f"  {name}", meaning)
    Console(markup=False, highlight=False, emoji=False).print(heading, table, footer, sep="\n")
