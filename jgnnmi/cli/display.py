"""Tables for the terminal. Every cell is plain text, never markup."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import rich.box
from rich.console import Console
from rich.table import Table

from jgnnmi.results.tables import Results

_STUDY_LEGEND = (
    "Means over splits; ± is half the width of a 95% interval. Adv. is the paper's advantage, the "
    "best TPR - FPR over thresholds. Null is what random scores get by that rule. Held-out is the "
    "advantage at a threshold chosen on the attacker's training part. TPR is at 1% FPR."
)
_UNRESOLVED = "* Too few non-members are scored to resolve that FPR."


def show_help(title: str, rows: Iterable[tuple[str, str]]) -> None:
    table = Table(box=None, show_header=False)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    _console().print(title, "", table, sep="\n")


def show_record(record: pd.DataFrame, as_json: bool) -> None:
    (row,) = record.to_dict("records")
    if as_json:
        finite = {k: v for k, v in row.items() if not isinstance(v, float) or math.isfinite(v)}
        print(json.dumps(dict.fromkeys(row) | finite))
        return
    for name, value in row.items():
        print(f"{name:<18}{value:.5g}" if isinstance(value, float) else f"{name:<18}{value}")


def show_study(results: Results, out: Path) -> None:
    header = ["Train", "Test", "Gap %", "Adv.", "Null", "Held-out", "AUC", "TPR"]
    for title, cells in _by_split(results.summary):
        rows = [
            [
                *_names(cell),
                _number(cell.train_acc, 2),
                _number(cell.test_acc, 2),
                _number(cell.gap, 1),
                _with_interval(cell.advantage, cell.advantage_low, cell.advantage_high),
                _number(cell.null_advantage, 2),
                _number(cell.heldout_advantage, 2),
                _number(cell.auc, 2),
                _number(cell.tpr_at_1pct, 2) + "*" * (cell.runs and not cell.tpr_at_1pct_resolved),
            ]
            for cell in _rows(cells)
        ]
        _show_table(title, ["Model", "Edges", *header], rows, text_columns=2)
    unresolved = ((results.summary["runs"] > 0) & ~results.summary["tpr_at_1pct_resolved"]).any()
    _show_footer([_STUDY_LEGEND, *[_UNRESOLVED] * int(unresolved)], results, out)


def show_reproduction(results: Results, out: Path) -> None:
    figures = {"train_acc": 2, "test_acc": 2, "gap": 1, "advantage": 2}
    for title, cells in _by_split(results.summary):
        rows = [
            [*_names(cell), *(_pair(cell, *figure) for figure in figures.items()), cell.errata]
            for cell in _rows(cells)
        ]
        header = ["Model", "Edges", "Train", "Test", "Gap %", "Advantage", "Errata"]
        _show_table(title, header, rows, text_columns=2)
    _show_table(
        "Mean degree of the training graph (Table II)",
        ["Dataset", "Sampler", "Fraction", "Degree"],
        [
            [row.dataset, row.sampler, f"{row.train_fraction:.0%}", _pair(row, "train_degree", 2)]
            for row in _rows(results.tables["degrees"])
        ],
        text_columns=2,
    )
    _show_table(
        "Absolute difference from the paper",
        ["Figure", "Cells", "Mean", "Largest"],
        [
            [figure, str(cells), _number(mean, 4), _number(largest, 4)]
            for figure, cells, mean, largest in _rows(results.tables["agreement"])
        ],
        text_columns=1,
    )
    _show_footer(["Each pair is ours / published."], results, out)


def _by_split(summary: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    shared = ["dataset", "setting", "train_fraction", "sampler", "attack"]
    for _, cells in summary.groupby(shared, sort=False):
        first = cells.iloc[0]
        name = f"{first.dataset} (synthetic)" if first.synthetic else first.dataset
        share = f"{100 * first.train_fraction:g}%"
        if first.train_fraction - first.train_share > 0.005:
            share += f" (reached {first.train_share:.1%})"
        yield f"{name}, {first.setting}, {first.sampler} {share}, {first.attack} attack", cells


def _rows(table: pd.DataFrame) -> Iterable[Any]:
    return table.itertuples(index=False)


def _names(cell: Any) -> list[str]:
    diverged = f"\n{cell.diverged} diverged" if cell.diverged else ""
    return [cell.model, cell.edge_access + diverged]


def _number(value: float, places: int) -> str:
    return "-" if math.isnan(value) else f"{value:z.{places}f}"


def _with_interval(mean: float, low: float, high: float) -> str:
    # An interval that is cut at the figure's limit is lopsided; its longer arm is the true one.
    arm = max(high - mean, mean - low)
    return _number(mean, 2) + ("" if math.isnan(arm) else f" ±{arm:.2f}")


def _pair(row: Any, figure: str, places: int) -> str:
    ours, published = getattr(row, figure), getattr(row, f"published_{figure}")
    return f"{_number(ours, places)}/{_number(published, places)}"


def _show_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int
) -> None:
    table = Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    _console().print(title, style="bold")
    _console().print(table, "", sep="\n")


def _show_footer(legend: list[str], results: Results, out: Path) -> None:
    _console().print(*legend, *(f"Note: {note}." for note in results.notes), sep="\n")
    print(f"\nResults are in {out}")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)
