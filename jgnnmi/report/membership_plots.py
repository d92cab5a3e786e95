"""What the membership attacks found."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jgnnmi.report import layout, wording
from jgnnmi.report.layout import MOST_ROWS, Canvas, Panel, one_each, sheet
from jgnnmi.report.palette import GREY, INK, nth_style, query_style
from jgnnmi.report.selection import (
    SPLIT,
    VIEW,
    NothingToDrawError,
    class_names,
    groups,
    real_attacks,
    table_with,
)
from jgnnmi.report.wording import cell_name, shortened, split_name, target_title
from jgnnmi.results.tables import CELL, TARGET, Results
from jgnnmi.results.variants import labelled

_CONTROL_MARKERS = {"degree": "D", "prior": "p", "label": "v", "features": "P", "blind": "X"}
_HOLLOW = {"color": INK, "fillstyle": "none", "markeredgewidth": 0.7}
_GAP, _ZERO_TO_ONE = "gap, % of train accuracy", (-0.03, 1.03)


def plot_gap(results: Results) -> Figure:
    """How far accuracy on non-members falls below that on members, with 95% intervals."""
    cells = table_with(results, "summary", "gap", "edge_access")
    targets = cells[cells["blind_of"] == ""].drop_duplicates(VIEW)
    targets = targets.assign(name=targets.apply(cell_name, axis=1))

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        canvas.dot_rows(rows, "gap", "edge_access", query_style)
        canvas.label(_GAP, xlim=_gap_limits(targets))

    panels = one_each(targets, SPLIT, split_name, draw, lambda rows: rows["gap"].count() < 2)
    return layout.sheet_of_rows(panels, set(targets["name"]), 0.36)


def _gap_limits(table: pd.DataFrame) -> tuple[float, float]:
    values = np.r_[0, table.filter(["gap", "gap_low", "gap_high"]).to_numpy().ravel()]
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.05 * (high - low) or 1
    return low - margin, high + margin


def plot_advantage(results: Results) -> Figure:
    """Each attack's advantage, with 95% intervals. Random scores reach the null level. The
    controls never read the target, so what they reach may not be due to the model."""
    results = labelled(results)
    table_with(results, "summary", "advantage", "edge_access")
    cells = pd.concat([results.summary, results.tables.get("controls")], ignore_index=True)
    real = real_attacks(cells) if len(real_attacks(cells)) else cells
    several = real["attack"].nunique() > 1
    names = real["attack"].map(shortened) if several else real.apply(cell_name, axis=1)

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        rows = canvas.dot_rows(rows, "advantage", "edge_access", query_style)
        null = {"color": GREY, "marker": "|", "markersize": 8, "markeredgewidth": 1.5}
        canvas.dots(rows["null_advantage"], rows["place"], "null level", **null)
        beside = rows.merge(cells, on=VIEW, suffixes=("_real", ""))
        beside = beside[(beside["blind_of"] == "") | (beside["blind_of"] == beside["attack_real"])]
        for control, marker in _CONTROL_MARKERS.items():
            if len(found := beside[beside["attack"] == control]):
                label = f"control: {control}"
                canvas.dots(found["advantage"], found["place"], label, marker=marker, **_HOLLOW)
        canvas.label("advantage", xlim=_ZERO_TO_ONE)

    def title(row: Any) -> str:
        return target_title(row) if several else f"{split_name(row)}\n{_attack(row)}"

    keys = TARGET if several else SPLIT
    panels = one_each(
        real.assign(name=names), keys, title, draw, lambda r: not r["advantage"].count()
    )
    return layout.sheet_of_rows(panels, set(names), 0.42)


def _attack(row: Any) -> str:
    return f"attack: {shortened(row['attack'])}"


def plot_gap_against_advantage(results: Results) -> Figure:
    """A dot for each cell, with Pearson's r and Spearman's rank correlation. Cells share splits
    and targets, so these numbers describe the grid, and are no statistical test."""
    cells = table_with(results, "summary", "gap", "advantage", "edge_access")
    cells = real_attacks(cells).dropna(subset=["gap", "advantage"])

    def panel(first: Any, rows: pd.DataFrame) -> Panel:
        def draw(canvas: Canvas) -> None:
            _scatter(canvas, rows, "gap", "advantage")
            canvas.label(_GAP, "advantage", xlim=_gap_limits(pair), ylim=_ZERO_TO_ONE)

        pair = rows[["gap", "advantage"]]
        if len(pair) < 3 or pair.nunique().min() < 2:
            return Panel(f"{_attack(first)}\ntoo few different cells for a correlation", draw, True)
        r, rank = (pair.corr(method).iloc[0, 1] for method in ("pearson", "spearman"))
        detail = f"r = {r:.2f}, rank correlation {rank:.2f}, {len(pair)} cells"
        return Panel(f"{_attack(first)}\n{detail}", draw)

    return sheet([panel(*group) for group in groups(cells, ["attack"])])


def plot_published(results: Results) -> Figure:
    """Our cells against those of arXiv 2601.17130v1. Its snowball gaps are derived from its
    accuracies, since the printed ones are in error."""
    cells = table_with(results, "summary", "published_advantage")

    def panel(figure: str) -> Panel:
        published = f"published_{figure}"
        name = "gap, %" if figure == "gap" else wording.column_name(figure)

        def draw(canvas: Canvas) -> None:
            ends = np.nanmin(cells[[figure, published]]), np.nanmax(cells[[figure, published]])
            canvas.guide(ends, ends, "equal")
            _scatter(canvas, cells, published, figure)
            canvas.label(f"published {name}", f"our {name}")

        apart = (cells[figure] - cells[published]).abs().mean()
        return Panel(f"{name}\nmean absolute difference {apart:.2g}", draw)

    return sheet([panel(figure) for figure in ("train_acc", "test_acc", "gap", "advantage")])


def _scatter(canvas: Canvas, rows: pd.DataFrame, x: str, y: str) -> None:
    for first, part in groups(rows, ["edge_access"]):
        style = query_style(first["edge_access"])
        canvas.dots(part[x], part[y], first["edge_access"], alpha=0.8, markersize=4, **style)


def plot_roc(results: Results) -> Figure:
    """Mean ROC curves on log axes, down to the smallest false positive rate that the scored
    non-members resolve. The lower left shows whether anyone is identified with confidence."""
    curves = real_attacks(table_with(results, "roc", "fpr", "tpr"))
    attacks = list(dict.fromkeys(curves["attack"]))
    low, several = 10 ** np.floor(np.log10(min([*curves["fpr"], 0.1]))), len(attacks) > 1

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        canvas.guide([low, 1], [low, 1], "chance")
        for first, part in groups(rows, ["edge_access", "attack"]):
            style, label = query_style(first["edge_access"]), first["edge_access"]
            if several:
                own, label = nth_style(attacks.index(first["attack"])), None
                canvas.name(shortened(first["attack"], 30), own | {"color": INK})
                style |= own
            canvas.line(part["fpr"], part["tpr"], label, markevery=4, markersize=3.5, **style)
        canvas.logarithmic("xy", low, 1.1)
        canvas.label("false positive rate", "true positive rate")

    def title(row: Any) -> str:
        return target_title(row, row["edge_access"] if several else _attack(row))

    return sheet(one_each(curves, VIEW if several else TARGET, title, draw))


def _of_best_cell(results: Results, table: str, column: str) -> pd.DataFrame:
    """That table's rows for the cell with the highest AUC."""
    results = labelled(results)
    rows = table_with(results, table, column)
    cells = real_attacks(results.summary).merge(rows[list(CELL)].drop_duplicates(), on=list(CELL))
    rows = rows.merge(cells.nlargest(1, "auc")[list(CELL)], on=list(CELL))
    if rows.empty:
        raise NothingToDrawError("no attack has scored any member")
    return rows


def plot_calibration(results: Results) -> Figure:
    """Whether the probabilities of membership are calibrated, in the cell with the highest AUC.
    Of the examples that were given a probability, about that share should be members."""

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        access = rows["edge_access"].iloc[0]
        canvas.guide([0, 1], [0, 1], "exact")
        canvas.line(rows["probability"], rows["member_share"], access, **query_style(access))
        canvas.label("probability given", "share of members")

    bins = _of_best_cell(results, "calibration", "probability")
    return sheet(one_each(bins, CELL, lambda row: target_title(row, _attack(row)), draw))


def plot_risk(results: Results) -> Figure:
    """Which members are exposed, in the cell with the highest AUC. A member's risk is the share
    of non-members that it outscores, and 0.5 is chance. Brackets count the members."""
    risks = _of_best_cell(results, "risk_groups", "risk")
    is_class = risks["by"] == "class"
    names = risks["group"].mask(is_class, risks["group"].replace(class_names(results)))
    risks = risks.assign(name=names + risks["nodes"].map(" ({:,})".format))

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        rows = rows.loc[rows["nodes"].nlargest(MOST_ROWS).index.sort_values()]
        access, places = rows["edge_access"].iloc[0], canvas.named_rows(list(rows["name"]))
        canvas.guide([0.5, 0.5], [-1, len(rows)], "chance")
        canvas.dots(rows["risk"], places, access, **query_style(access))
        canvas.label("mean risk", xlim=_ZERO_TO_ONE)

    def title(row: Any) -> str:
        return target_title(row, f"{shortened(row['attack'])}: by {row['by']}")

    panels = one_each(risks, ["by"], title, draw, lambda rows: len(rows) < 2)
    return layout.sheet_of_names(panels, risks["name"], risks["by"].value_counts().max())
