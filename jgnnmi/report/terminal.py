"""Prints a command's tables and findings. Every text is printed as it is, never as markup."""

import json
import math
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import rich.box
from rich.console import Console
from rich.table import Table

from jgnnmi.report.cautions import caution_findings
from jgnnmi.report.contents import contents_of
from jgnnmi.report.export import filled_columns
from jgnnmi.report.guarantee_findings import limits_of
from jgnnmi.report.page import PAGE
from jgnnmi.report.terms import Explainer
from jgnnmi.report.wording import column_name
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import labelled

# A number's format, by the first pattern that its column's name matches.
_FORMATS = {
    r"^lea[dk]": "z.3f",
    r"^cost$": ".0%",
    r"_acc|tpr|precision": "z.1%",
    r"^gap$": "z.1f",
    r"auc|advantage|^train_degree|^claimed|^at_least": "z.2f",
    r"_difference": ".4f",
    r"": ".5g",
}
_UNITS = ((86_400, "days"), (3600, "h"), (60, "min"), (1, "s"))
_SIGNS = {
    "±": "± is half the width of a 95% interval.",
    "*": "* Too few examples were scored to resolve 1% FPR.",
}


def show_results(command: str, results: Results, out: Path | None = None) -> None:
    """The findings are the page's, but the main ones come last, where they stay in sight."""
    results, contents = labelled(results), contents_of(command, results)
    _show_findings(caution_findings(results))
    headings, texts = [], []
    for title, rows, columns in contents.tables(results):
        cells = _as_text(rows, columns)
        _show_table(title, cells)
        headings += list(cells)
        texts += list(cells.to_numpy().ravel())
    signs = (meaning for sign, meaning in _SIGNS.items() if sign in "".join(texts))
    legend = [Explainer(contents.terms)(", ".join(headings)), *signs, contents.legend]
    _console().print(" ".join(filter(None, legend)), end="\n\n")
    if "module" in headings:  # the guarantees were shown
        _show_findings([("Not covered", "\n".join(limits_of(results.tables["guarantees"])))])
    _show_findings([*contents.details(results), *contents.findings(results)])
    _show_notes(results)
    if out:
        print(f"Results are in {out}")
        if (out / PAGE).exists():
            print(f"The report is {out / PAGE}")


def show_dry_run(results: Results) -> None:
    rows = results.summary
    times = {"each": rows["seconds_each"].map(_duration), "in all": rows["seconds"].map(_duration)}
    if len(rows):
        _show_table("Trainings", rows.iloc[:, :4].astype(str).assign(**times))
    bound = "At most " if any("at most" in purpose for purpose in rows["purpose"]) else ""
    left = int((rows["trainings"] - rows["kept"]).sum())
    _console().print(
        f"{bound}{left:,} trainings are to be run, in about {_duration(rows['seconds'].sum())}."
    )
    _show_notes(results)


def show_written_shadows(results: Results) -> None:
    _show_table("Shadows to train", results.summary)
    _show_notes(results)


def _show_notes(results: Results) -> None:
    for note in results.notes:
        _console().print(f"Note: {note}.")


def _duration(seconds: float) -> str:
    size, unit = next(each for each in _UNITS if seconds >= 2 * each[0] or each[0] == 1)
    return f"{seconds / size:.{0 if seconds >= 10 * size else 1 if seconds >= 1 else 2}f} {unit}"


def show_records(table: pd.DataFrame, as_json: bool) -> None:
    """A line a value; or as JSON, a line a row, with null for what is empty or infinite."""
    for row in table.to_dict("records"):
        if as_json:
            finite = {k: v for k, v in row.items() if not isinstance(v, float) or math.isfinite(v)}
            print(json.dumps(dict.fromkeys(row) | finite))
            continue
        for name, value in row.items():
            print(f"{name:<18}{_text(value, '.5g')}")


def _as_text(rows: pd.DataFrame, columns: str) -> pd.DataFrame:
    """Leaves out the columns that `rows` lacks, or has no value in."""
    names, records = re.findall(r"\w+", columns), rows.to_dict("records")
    cells = pd.DataFrame(
        {
            name: [_cell(row, name, f"{name}±" in columns.split()) for row in records]
            for name in filled_columns(rows.filter(names))
        }
    )
    target = cells.filter(columns.rpartition("|")[0].split())
    cells.loc[(target == target.shift()).all(axis=1), list(target)] = ""
    return cells.rename(columns=column_name)


def _cell(row: Any, name: str, with_interval: bool) -> str:
    value = row[name]
    style = next(style for pattern, style in _FORMATS.items() if re.search(pattern, name))
    text = _text(value, style)
    if f"published_{name}" in row:
        return f"{text}/{_text(row[f'published_{name}'], style)}"
    if name.startswith("added_") and (value <= 0 or row[f"{name}_low"] <= 0):
        return "none shown"
    if with_interval and pd.notna(low := row[f"{name}_low"]):
        # An interval that is cut at the figure's limit is lopsided; its longer arm is the true one.
        text += f" ±{max(row[f'{name}_high'] - value, value - low):{style}}".removesuffix("%")
    return text if pd.isna(value) or row.get(f"{name}_resolved", True) else f"{text}*"


def _text(value: Any, style: str) -> str:
    if pd.isna(value):
        return "-"
    return format(value, style) if isinstance(value, float) else str(value)


def _show_table(title: str, cells: pd.DataFrame) -> None:
    table = Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for name, texts in cells.items():
        # A heading wraps, so that a column is only as wide as its values need.
        width = max(map(len, [*str(name).split(), *"\n".join(texts).splitlines()]))
        side: Any = "right" if texts.str.match(r"-?\d|-$|$|inf$|none shown").all() else "left"
        table.add_column(textwrap.fill(str(name), width), justify=side, overflow="fold")
    for row in cells.itertuples(index=False):
        table.add_row(*row)
    _console().print(title, style="bold")
    _console().print(table, "", sep="\n")


def _show_findings(findings: Iterable[tuple[str, str]]) -> None:
    for heading, text in findings:
        table = Table.grid(padding=(0, 1))
        for line in text.splitlines():
            table.add_row("-", line)
        _console().print(heading, style="bold")
        _console().print(table, "", sep="\n")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)
