"""What the membership attacks found."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jgnnmi.report.labels import (
    SPLIT,
    NothingToDrawError,
    groups,
    model_name,
    real_attacks,
    shortened,
    split_name,
    table_with,
    with_variant,
)
from jgnnmi.report.palette import GREY, INK, nth_style, query_style
from jgnnmi.report.sheet import (
    LINE,
    MOST_ROWS,
    Canvas,
    Panel,
    margin_for,
    one_each,
    sheet,
    sheet_of_names,
)
from jgnnmi.results.tables import CELL, TARGET, Results
from jgnnmi.results.variants import labelled

_CONTROL_MARKERS = {"degree": "D", "prior": "p", "label": "v", "features": "P", "blind": "X"}
_DODGE = 0.27

RowName = Callable[[Any], str]


def plot_gap(results: Results) -> Figure:
    """How far accuracy on non-members falls below that on members, with 95% intervals."""
    cells = table_with(results, "summary", "gap", "edge_access")
    targets = cells[cells["blind_of"] == ""].drop_duplicates([*TARGET, "edge_access"])

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        _dot_rows(canvas, rows, "gap", _cell_name)
        canvas.axes.set_xlim(_limits(targets, "gap"))
        canvas.label("gap, % of train accuracy")

    panels = one_each(
        groups(targets, SPLIT), split_name, draw, lambda rows: rows["gap"].count() < 2
    )
    return _sheet_of_rows(panels, {_cell_name(row) for _, row in targets.iterrows()}, 0.36)


def plot_advantage(results: Results) -> Figure:
    """The paper's advantage, with 95% intervals. Random scores reach the null level, and the
    controls never read the target: what they match is not shown to be the model's doing."""
    results = labelled(results)
    table_with(results, "summary", "advantage", "edge_access")
    cells = pd.concat([results.summary, results.tables.get("controls")], ignore_index=True)
    real = real_attacks(cells) if len(real_attacks(cells)) else cells
    several = real["attack"].nunique() > 1
    name: RowName = (lambda row: shortened(row["attack"])) if several else _cell_name

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        rows = _dot_rows(canvas, rows, "advantage", name)
        null = {"color": GREY, "marker": "|", "markersize": 8, "markeredgewidth": 1.5}
        canvas.dots(rows["null_advantage"], rows["place"], "null level", **null)
        beside = rows.merge(cells, on=[*TARGET, "edge_access"], suffixes=("_real", ""))
        beside = beside[(beside["blind_of"] == "") | (beside["blind_of"] == beside["attack_real"])]
        for control, marker in _CONTROL_MARKERS.items():
            if len(found := beside[beside["attack"] == control]):
                style = {
                    "color": INK,
                    "marker": marker,
                    "fillstyle": "none",
                    "markeredgewidth": 0.7,
                }
                canvas.dots(found["advantage"], found["place"], f"control: {control}", **style)
        canvas.axes.set_xlim(-0.03, 1.03)
        canvas.label("advantage")

    def title(row: Any) -> str:
        detail = _cell_name(row) if several else f"attack: {shortened(row['attack'])}"
        return f"{split_name(row)}\n{detail}"

    names = {name(row) for _, row in real.iterrows()}
    panels = one_each(
        groups(real, TARGET if several else SPLIT),
        title,
        draw,
        lambda rows: rows["advantage"].isna().all(),
    )
    return _sheet_of_rows(panels, names, 0.42)


def _cell_name(row: Any) -> str:
    return with_variant(model_name(row), row)


def _sheet_of_rows(panels: list[Panel], names: set[str], least_height: float) -> Figure:
    height = max([least_height, *(LINE * (name.count("\n") + 1.3) for name in names)])
    return sheet(panels, left=margin_for(names), rows=len(names), row_height=height)


def _dot_rows(canvas: Canvas, rows: pd.DataFrame, figure: str, name: RowName) -> pd.DataFrame:
    """A row for each name, and in it a dot for each query graph. Adds each dot's `place`."""
    codes, names = pd.factorize(pd.Series([name(row) for _, row in rows.iterrows()]))
    views, graphs = pd.factorize(rows["edge_access"])
    rows = rows.assign(place=codes + _DODGE * (views - (len(graphs) - 1) / 2))[codes < MOST_ROWS]
    for first, part in groups(rows, ["edge_access"]):
        style = query_style(first["edge_access"])
        canvas.spans(part[f"{figure}_low"], part[f"{figure}_high"], part["place"], style["color"])
        canvas.dots(part[figure], part["place"], first["edge_access"], **style)
    canvas.rows(names[:MOST_ROWS].tolist())
    return rows


def _limits(table: pd.DataFrame, figure: str) -> tuple[float, float]:
    values = np.r_[0, table.filter(regex=f"^{figure}(_low|_high)?$").to_numpy().ravel()]
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.05 * (high - low) or 1
    return low - margin, high + margin


def plot_gap_against_advantage(results: Results) -> Figure:
    """A dot for each cell, with Pearson's r and Spearman's rank correlation. Cells share splits
    and targets, so these describe the grid and test nothing."""
    cells = table_with(results, "summary", "gap", "advantage", "edge_access")
    cells = real_attacks(cells).dropna(subset=["gap", "advantage"])

    def is_blank(rows: pd.DataFrame) -> bool:
        return len(rows) < 3 or rows[["gap", "advantage"]].nunique().min() < 2

    def title(rows: pd.DataFrame) -> str:
        pair, attack = rows[["gap", "advantage"]], f"attack: {shortened(rows['attack'].iloc[0])}"
        if is_blank(rows):
            return f"{attack}\ntoo few different cells for a correlation"
        r, rank = (pair.corr(method).iloc[0, 1] for method in ("pearson", "spearman"))
        return f"{attack}\nr = {r:.2f}, rank correlation {rank:.2f}, {len(pair)} cells"

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        _scatter(canvas, rows, "gap", "advantage")
        canvas.axes.set(xlim=_limits(rows[["gap"]], "gap"), ylim=(-0.03, 1.03))
        canvas.label("gap, % of train accuracy", "advantage")

    return sheet(one_each(((r, r) for _, r in groups(cells, ["attack"])), title, draw, is_blank))


def plot_published(results: Results) -> Figure:
    """Our cells against those of arXiv 2601.17130v1. Its snowball gaps are derived from its
    accuracies, since the printed ones are an erratum."""
    cells = table_with(results, "summary", "published_advantage")
    names = {"train_acc": "train accuracy", "test_acc": "test accuracy", "gap": "gap, %"}

    def panel(figure: str) -> Panel:
        published, name = f"published_{figure}", names.get(figure, figure)

        def draw(canvas: Canvas) -> None:
            ends = np.nanmin(cells[[figure, published]]), np.nanmax(cells[[figure, published]])
            canvas.line(ends, ends, "equal", color=GREY, linewidth=1)
            _scatter(canvas, cells, published, figure)
            canvas.label(f"published {name}", f"our {name}")

        apart = (cells[figure] - cells[published]).abs().mean()
        return Panel(f"{name}\nmean absolute difference {apart:.2g}", draw)

    return sheet([panel(figure) for figure in (*names, "advantage")])


def _scatter(canvas: Canvas, rows: pd.DataFrame, x: str, y: str) -> None:
    for first, part in groups(rows, ["edge_access"]):
        style = query_style(first["edge_access"])
        canvas.dots(part[x], part[y], first["edge_access"], alpha=0.8, markersize=4, **style)


def plot_roc(results: Results) -> Figure:
    """Mean ROC curves on log axes, down to the smallest false positive rate that the scored
    non-members resolve. The lower left shows whether anyone is identified with confidence."""
    curves = real_attacks(table_with(results, "roc", "fpr", "tpr"))
    attacks = list(dict.fromkeys(curves["attack"]))
    low = 10 ** np.floor(np.log10(min([*curves["fpr"], 0.1])))

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        canvas.line([low, 1], [low, 1], "chance", color=GREY, linewidth=1)
        for first, part in groups(rows, ["edge_access", "attack"]):
            style, label = query_style(first["edge_access"]), first["edge_access"]
            if len(attacks) > 1:
                own, label = nth_style(attacks.index(first["attack"])), None
                canvas.legend.setdefault(shortened(first["attack"]), own | {"color": INK})
                style |= own
            canvas.line(part["fpr"], part["tpr"], label, markevery=4, markersize=3.5, **style)
        canvas.logarithmic("xy", low, 1.1)
        canvas.label("false positive rate", "true positive rate")

    def title(row: Any) -> str:
        detail = row["edge_access"] if len(attacks) > 1 else f"attack: {shortened(attacks[0])}"
        return with_variant(f"{split_name(row)}\n{model_name(row)}, {detail}", row)

    keys = [*TARGET, "edge_access"] if len(attacks) > 1 else TARGET
    return sheet(one_each(groups(curves, keys), title, draw))


def _of_best_cell(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    cells = real_attacks(results.summary).merge(rows[list(CELL)].drop_duplicates(), on=list(CELL))
    rows = rows.merge(cells.nlargest(1, "auc")[list(CELL)], on=list(CELL))
    if rows.empty:
        raise NothingToDrawError("no attack has scored any member")
    return rows


def plot_calibration(results: Results) -> Figure:
    """Whether the probabilities of membership are true to their word, in the cell with the highest
    AUC. Of the nodes that were given a probability, about that share should be members."""
    results = labelled(results)
    bins = _of_best_cell(results, table_with(results, "calibration", "probability"))
    first = bins.iloc[0]

    def draw(canvas: Canvas) -> None:
        access = first["edge_access"]
        canvas.line([0, 1], [0, 1], "exact", color=GREY, linewidth=1)
        canvas.line(bins["probability"], bins["member_share"], access, **query_style(access))
        canvas.label("probability given", "share of members")

    title = f"{split_name(first)}\n{model_name(first)}, attack: {shortened(first['attack'])}"
    return sheet([Panel(with_variant(title, first), draw)])


def plot_risk(results: Results) -> Figure:
    """Which members are exposed, in the cell with the highest AUC. A member's risk is the share
    of non-members that it outscores, and 0.5 is chance. Brackets count the members."""
    results = labelled(results)
    risks = _of_best_cell(results, table_with(results, "risk_groups", "risk"))
    classes = results.tables.get("class_coverage", pd.DataFrame(columns=["class", "class_name"]))
    class_names = dict(zip(classes["class"].astype(str), classes["class_name"], strict=True))

    is_class = risks["by"] == "class"
    names = risks["group"].mask(is_class, risks["group"].replace(class_names))
    risks = risks.assign(name=names + risks["nodes"].map(" ({:,})".format))

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        rows = rows.loc[rows["nodes"].nlargest(MOST_ROWS).index.sort_values()]
        access, places = rows["edge_access"].iloc[0], canvas.named_rows(list(rows["name"]))
        canvas.line([0.5, 0.5], [-1, len(rows)], "chance", color=GREY, linewidth=1)
        canvas.dots(rows["risk"], places, access, **query_style(access))
        canvas.axes.set_xlim(-0.03, 1.03)
        canvas.label("mean risk")

    def title(row: Any) -> str:
        detail = f"{model_name(row)}, {shortened(row['attack'])}: by {row['by']}"
        return with_variant(f"{split_name(row)}\n{detail}", row)

    panels = one_each(groups(risks, ["by"]), title, draw, lambda rows: len(rows) < 2)
    return sheet_of_names(panels, risks["name"], risks["by"].value_counts().max())
