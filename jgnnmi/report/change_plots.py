"""Leakage against accuracy, and how a change to a model moves its leakage."""

import math
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from jgnnmi.report.layout import MOST_ROWS, Canvas, Panel, one_each, sheet, sheet_of_names
from jgnnmi.report.palette import GREY, INK, model_style, nth_style
from jgnnmi.report.selection import NothingToDrawError, groups, in_percent, real_attacks, table_with
from jgnnmi.report.wording import dataset_title, model_name, shortened, with_variant
from jgnnmi.results.tables import TARGET, Results

_MOST_NAMED = 8
_COMPARED = ("results", "model", "attack", "sampler", "train_fraction", "setting", "edge_access")


def plot_tradeoff(results: Results) -> Figure:
    """Each model's AUC under its strongest attack, against how well it does on non-members. Lower
    right is better."""
    cells = table_with(results, "summary", "auc", "test_acc", "test_acc_low", "attack")
    # A task without classes has a utility, and no accuracy.
    x = "utility" if "utility" in cells and cells["test_acc"].isna().all() else "test_acc"
    cells = in_percent(real_attacks(cells)).dropna(subset=["auc", x])
    if cells.empty:
        raise NothingToDrawError("no attack on a model has a result")

    def draw(canvas: Canvas) -> None:
        if "recommended" in cells:
            _candidates(canvas, cells.assign(x=cells[x], search_x=cells[f"search_{x}"]), x)
        else:
            _targets(canvas, cells.assign(x=cells[x]))
        label, ends = "utility on non-members", canvas.axes.get_xlim()
        if x == "test_acc":
            middle, half = sum(ends) / 2, max((ends[1] - ends[0]) / 2, 2.5)
            label = "accuracy on non-members, %"
            ends = max(middle - half, 0), min(middle + half, 100.5)
        canvas.guide(ends, [0.5, 0.5], "an attack that guesses")
        canvas.label(label, "AUC", xlim=ends, ylim=(min(0.47, cells["auc"].min() - 0.03), 1.02))

    names = ", ".join(dict.fromkeys(cells["dataset"]))
    return sheet([Panel(f"{shortened(names, 40)}\nthe strongest attack on each model", draw)])


def _targets(canvas: Canvas, cells: pd.DataFrame) -> None:
    best = cells.loc[cells.groupby(list(TARGET), sort=False)["auc"].idxmax()]
    models = list(groups(best, ["model", "epsilon", "variant"]))
    canvas.intervals(best, "auc", best["x"], GREY, upright=True)
    for place, (first, rows) in enumerate(models):
        style = model_style(first["model"]) | {"marker": nth_style(place)["marker"]}
        name = with_variant(model_name(first), first, ", ")
        if len(models) > _MOST_NAMED:
            name, style = shortened(first["model"]), model_style(first["model"])
        canvas.dots(rows["x"], rows["auc"], name, **style)


def _candidates(canvas: Canvas, cells: pd.DataFrame, figure: str) -> None:
    baseline, is_private = cells.iloc[:1], cells["unit"] != "none"
    chosen = cells[cells["recommended"] & (cells["defence"] != "none")]
    kinds: list[tuple[str, pd.DataFrame, dict[str, Any]]] = [
        ("a defence", cells[~is_private], {"color": GREY, "marker": "o", "markersize": 3.5}),
        ("a private model", cells[is_private], model_style("votes_ndp")),
        ("no defence", baseline, {"color": INK, "marker": "X", "markersize": 7}),
        ("recommended", chosen, {"color": INK, "marker": "*", "markersize": 10}),
    ]
    for name, rows, style in kinds:
        if len(rows):
            canvas.dots(rows["search_x"], rows["search_auc"], name, **style)
    for row in cells[cells["stage"] == "confirmed"].itertuples():
        path = [row.search_x, row.x], [row.search_auc, row.auc]
        hollow = {"marker": "o", "fillstyle": "none", "markevery": [1], "linewidth": 0.7}
        canvas.line(*path, "on fresh splits, stronger attacks", color=INK, **hollow)
    unit, name = (100, "accuracy") if figure == "test_acc" else (1, figure)
    least = (baseline["search_x"] - unit * baseline["max_accuracy_loss"]).iloc[0]
    canvas.guide([least] * 2, [0, 1.1], f"the least {name} allowed", linestyle=":")


def plot_changes(results: Results) -> Figure:
    """How each change moves the AUC, with 95% intervals. Left of the line it leaks less."""
    cells = table_with(results, "summary", "auc_change", "effect").dropna(subset="auc_change")
    if "recommended" in cells:
        cells = cells[cells["defence"] != "none"]
        names = cells["defence"] + cells["within_loss"].map({True: "", False: " (too inaccurate)"})
    else:
        varied = [column for column in _COMPARED if cells[column].nunique() > 1] or ["attack"]
        names = cells[varied].astype(str).agg(", ".join, axis=1)
    if cells.empty:
        raise NothingToDrawError("no change has a result")
    size = math.ceil(len(cells) / math.ceil(len(cells) / (MOST_ROWS // 2)))  # rows in a panel
    cells = cells.assign(name=names).sort_values("auc_change", ignore_index=True)
    reach = 1.1 * max(cells.filter(like="auc_change").abs().max().max(), 0.01)

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        places = canvas.named_rows(list(rows["name"]), size)
        canvas.guide([0, 0], [-1, size], "no change")
        canvas.intervals(rows, "auc_change", places, INK)
        canvas.dots(rows["auc_change"], places, color=INK, marker="o")
        canvas.label("change in the AUC", xlim=(-reach, reach))

    cells = cells.assign(panel=cells.index // size)
    panels = one_each(cells, ["panel"], lambda row: dataset_title(row, "least leakage first"), draw)
    return sheet_of_names(panels, cells["name"], size)
