"""The study's Section V: what sampling does to a graph, and edges to a model's posteriors."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jgnnmi.metrics.posteriors import KL_PAIRS
from jgnnmi.report.layout import MOST_ROWS, Canvas, one_each, sheet, sheet_of_names
from jgnnmi.report.palette import GREY, INK, QUERY_GRAPHS
from jgnnmi.report.selection import table_with
from jgnnmi.report.wording import split_name, target_title, with_variant
from jgnnmi.results.tables import TARGET, Results

_SAMPLING = ["dataset", "train_fraction", "sampler", "variant"]
_SIDES = {True: ("members", "-"), False: ("non-members", "--")}
_QUANTILES = np.linspace(0, 1, 201)
_SMALLEST_DIVERGENCE = 1e-6
_SHARE = "cumulative share of nodes"


def plot_degrees(results: Results) -> Figure:
    """The share of nodes with at least each degree. The dotted line is what random sampling
    would give. Members whose line lies above everyone's were drawn toward hubs."""
    series: dict[str, tuple[str, dict[str, Any]]] = {
        "graph": ("all nodes, in the whole graph", {"color": GREY, "linewidth": 3, "alpha": 0.6}),
        "members": ("members, in the whole graph", {"color": INK, "linestyle": "--"}),
        "sampled": ("members, in the sampled graph", {"color": INK}),
        "predicted": ("expected under random sampling", {"color": INK, "linestyle": ":"}),
    }

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        rows = rows[rows["degree"] > 0]
        for column, (label, style) in series.items():
            canvas.line(rows["degree"], rows[column][::-1].cumsum()[::-1], label, **style)
        canvas.logarithmic("x", 1, max(10, rows["degree"].max()))
        canvas.logarithmic("y", 1e-3, 1.2)
        canvas.label("degree", "share with at least this")

    table = table_with(results, "degree_distribution", *series)
    return sheet(one_each(table, _SAMPLING, _split_title, draw))


def plot_class_coverage(results: Results) -> Figure:
    """The share of each class that the sampler makes members, for up to 24 of the largest."""

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        overall = 100 * rows["members"].sum() / rows["nodes"].sum()
        rows = rows.nlargest(MOST_ROWS, "nodes").sort_values("class")
        canvas.guide([overall] * 2, [-1, len(rows)], "all classes together")
        places = canvas.named_rows(list(rows["name"]))
        canvas.dots(100 * rows["coverage"], places, "one class", color=INK, marker="o")
        canvas.label("members, % of the class", xlim=(0, 115 * max(rows["coverage"].max(), 0.01)))

    table = table_with(results, "class_coverage", "coverage")
    table = table.assign(name=[f"class {n}" if n.isdecimal() else n for n in table["class_name"]])
    panels = one_each(table, _SAMPLING, _split_title, draw)
    return sheet_of_names(panels, table["name"], table["class"].nunique())


def plot_kl_divergence(results: Results) -> Figure:
    """How far each node's posterior moves between two query graphs, for a cell's first target.
    Values under 1e-6 are drawn at 1e-6."""
    table = table_with(results, "node_signals", "member")
    compared = next((column for column in KL_PAIRS if column in table), "two query graphs")

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        for member, (label, dashes) in _SIDES.items():
            _ecdf(canvas, rows[rows["member"] == member][compared], label, INK, dashes)
        canvas.logarithmic("x", _SMALLEST_DIVERGENCE, max(10, rows[compared].max()))
        canvas.label("KL({} ‖ {}), nats".format(*KL_PAIRS[compared]), _SHARE)

    return _by_target(table_with(results, "node_signals", compared), draw, compared)


def plot_js_divergence(results: Results) -> Figure:
    """Each node's mean Jensen-Shannon divergence to its neighbours in the orig graph, for a cell's
    first target. A curve that rises early has neighbours with similar posteriors."""

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        columns = {name: rows[f"js_{name}"] for name in QUERY_GRAPHS if f"js_{name}" in rows}
        for (name, values), dashes in zip(columns.items(), ("-", "-.", ":"), strict=False):
            _ecdf(canvas, values, name, QUERY_GRAPHS[name], dashes)
        alone = min(values.isna().sum() for values in columns.values())
        note = f"left out: {alone:,} nodes\nwithout neighbours"
        canvas.axes.text(0.99, 0.03, note, ha="right", size=7.5, transform=canvas.axes.transAxes)
        canvas.label("mean JS divergence to neighbours, nats", _SHARE, xlim=(-0.01, math.log(2)))

    return _by_target(table_with(results, "node_signals", "member"), draw, "js_")


def plot_log_odds(results: Results) -> Figure:
    """The log-odds of the true class, with probabilities kept 1e-6 from 0 and 1, for a cell's
    first target. The further members lie from non-members, the easier they are to tell apart."""
    edges = np.linspace(-14, 14, 29)

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        for name in (name for name in QUERY_GRAPHS if f"log_odds_{name}" in rows):
            for member, (side, dashes) in _SIDES.items():
                values = rows[f"log_odds_{name}"][rows["member"] == member].dropna()
                shares = np.histogram(values, edges)[0] / max(len(values), 1)
                style = {"color": QUERY_GRAPHS[name], "linestyle": dashes}
                canvas.line(edges[1:] - 0.5, shares, f"{name}, {side}", **style)
        canvas.label("log-odds of the true class", "density", xlim=(-14, 14), ylim=0)

    return _by_target(table_with(results, "node_signals", "member"), draw, "log_odds_")


def _split_title(row: Any) -> str:
    return with_variant(split_name(row), row)


def _by_target(table: pd.DataFrame, draw: Any, columns: str) -> Figure:
    def is_blank(rows: pd.DataFrame) -> bool:
        return not rows.filter(like=columns).notna().any(axis=None)

    return sheet(one_each(table, TARGET, target_title, draw, is_blank))


def _ecdf(canvas: Canvas, values: pd.Series, label: str, color: str, dashes: str) -> None:
    if values.notna().any():
        points = np.nanquantile(values, _QUANTILES, method="inverted_cdf")
        points = np.maximum(points, _SMALLEST_DIVERGENCE)
        canvas.line(points, _QUANTILES, label, color=color, linestyle=dashes)
    canvas.axes.set_ylim(0, 1.02)
