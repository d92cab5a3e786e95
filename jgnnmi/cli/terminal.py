"""Tables for the terminal. Every cell is plain text, never markup."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import rich.box
from rich.console import Console
from rich.table import Table

from jgnnmi.report.cautions import HEADING, cautions
from jgnnmi.report.page import PAGE
from jgnnmi.results.tables import Results


def show_help(title: str, rows: Iterable[tuple[str, str]]) -> None:
    table = Table(box=None, show_header=False)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    _console().print(title, "", table, sep="\n")


def show_records(table: pd.DataFrame, as_json: bool) -> None:
    """As JSON, one object a line, with null for what is empty or infinite."""
    for row in table.to_dict("records"):
        if as_json:
            finite = {k: v for k, v in row.items() if not isinstance(v, float) or math.isfinite(v)}
            print(json.dumps(dict.fromkeys(row) | finite))
            continue
        for name, value in row.items():
            print(f"{name:<18}{value:.5g}" if isinstance(value, float) else f"{name:<18}{value}")


def dataset_title(row: Any) -> str:
    return f"{row.dataset} (synthetic)" if row.synthetic else row.dataset


def with_variant(name: str, row: Any) -> str:
    """A line for each setting that tells this cell from its model's others."""
    return "\n".join([name, *filter(None, row.variant.split(", "))])


def rows_of(table: pd.DataFrame) -> Iterable[Any]:
    return table.itertuples(index=False)


def number(value: float, places: int) -> str:
    return "-" if math.isnan(value) else f"{value:z.{places}f}"


def with_interval(mean: float, low: float, high: float) -> str:
    # An interval that is cut at the figure's limit is lopsided; its longer arm is the true one.
    arm = max(high - mean, mean - low)
    return number(mean, 2) + ("" if math.isnan(arm) else f" ±{arm:.2f}")


def show_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int
) -> None:
    table = Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    _console().print(title, style="bold")
    _console().print(table, "", sep="\n")


def show_list(title: str, items: Iterable[str]) -> None:
    table = Table.grid(padding=(0, 1))
    for item in items:
        table.add_row("-", item)
    _console().print(title, style="bold")
    _console().print(table, "", sep="\n")


def show_findings(findings: Iterable[tuple[str, str]]) -> None:
    for heading, text in findings:
        show_list(heading, text.splitlines())


def show_cautions(results: Results) -> None:
    if found := cautions(results):
        show_list(HEADING, found)


def show_footer(legend: list[str], results: Results, out: Path | None) -> None:
    _console().print(*legend, *(f"Note: {note}." for note in results.notes), sep="\n")
    if out:
        print(f"\nResults are in {out}")
        if (out / PAGE).exists():
            print(f"The report is {out / PAGE}")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)
