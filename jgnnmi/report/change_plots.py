"""What accuracy buys, and what a change changed."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from jgnnmi.report.labels import (
    NothingToDrawError,
    groups,
    model_name,
    real_attacks,
    shortened,
    table_with,
    with_variant,
)
from jgnnmi.report.palette import GREY, INK, model_style, nth_style
from jgnnmi.report.sheet import MOST_ROWS, Canvas, Panel, sheet, sheet_of_names
from jgnnmi.results.tables import TARGET, Results

_MOST_NAMED = 8


def plot_tradeoff(results: Results) -> Figure:
    """Accuracy against leakage, under each model's strongest attack. Lower right is better."""
    cells = table_with(results, "summary", "auc", "test_acc", "test_acc_low", "attack")
    cells = real_attacks(cells).dropna(subset=["auc", "test_acc"])
    if cells.empty:
        raise NothingToDrawError("no attack on a model has a result")

    def draw(canvas: Canvas) -> None:
        (_candidates if "recommended" in cells else _targets)(canvas, cells)
        left, right = canvas.axes.get_xlim()
        middle, half = (left + right) / 2, max((right - left) / 2, 2.5)
        ends = max(middle - half, 0), min(middle + half, 100.5)
        canvas.line(ends, [0.5, 0.5], "an attack that guesses", color=GREY, linewidth=1)
        canvas.axes.set(xlim=ends, ylim=(min(0.47, cells["auc"].min() - 0.03), 1.02))
        canvas.label("accuracy on outsiders, %", "leakage (AUC)")

    names = ", ".join(dict.fromkeys(cells["dataset"]))
    return sheet([Panel(f"{shortened(names, 40)}\naccuracy against leakage", draw)])


def _targets(canvas: Canvas, cells: pd.DataFrame) -> None:
    best = cells.loc[cells.groupby(list(TARGET), sort=False)["auc"].idxmax()]
    models = list(groups(best, ["model", "epsilon", "variant"]))
    canvas.spans(best["auc_low"], best["auc_high"], 100 * best["test_acc"], GREY, upright=True)
    for place, (first, rows) in enumerate(models):
        style = model_style(first["model"]) | {"marker": nth_style(place)["marker"]}
        name = with_variant(model_name(first), first, ", ")
        if len(models) > _MOST_NAMED:
            name, style = shortened(first["model"]), model_style(first["model"])
        canvas.dots(100 * rows["test_acc"], rows["auc"], name, **style)


def _candidates(canvas: Canvas, cells: pd.DataFrame) -> None:
    baseline, is_private = cells.iloc[:1], cells["unit"] != "none"
    chosen = cells[cells["recommended"] & (cells["defence"] != "none")]
    kinds: list[tuple[str, pd.DataFrame, dict[str, Any]]] = [
        ("a defence", cells[~is_private], {"color": GREY, "marker": "o", "markersize": 3.5}),
        ("a private model", cells[is_private], model_style("votes_ndp")),
        ("the model as it is", baseline, {"color": INK, "marker": "X", "markersize": 7}),
        ("recommended", chosen, {"color": INK, "marker": "*", "markersize": 10}),
    ]
    for name, rows, style in kinds:
        if len(rows):
            canvas.dots(100 * rows["search_test_acc"], rows["search_auc"], name, **style)
    for row in cells[cells["stage"] == "confirmed"].itertuples():
        path = [100 * row.search_test_acc, 100 * row.test_acc], [row.search_auc, row.auc]
        hollow = {"marker": "o", "fillstyle": "none", "markevery": [1], "linewidth": 0.7}
        canvas.line(*path, "on fresh splits, attacked harder", color=INK, **hollow)
    least = 100 * (baseline["search_test_acc"] - baseline["max_accuracy_loss"]).iloc[0]
    canvas.line([least] * 2, [0, 1.1], "the least accuracy allowed", color=GREY, linestyle=":")


def plot_changes(results: Results) -> Figure:
    """How each change moves the AUC, with 95% intervals. Left of the line it leaks less."""
    cells = table_with(results, "summary", "auc_change", "effect").dropna(subset="auc_change")
    if "recommended" in cells:
        cells = cells[cells["defence"] != "none"]
        names = cells["defence"] + cells["within_loss"].map({True: "", False: " (too inaccurate)"})
    else:
        parts = [
            "results",
            "model",
            "attack",
            "sampler",
            "train_fraction",
            "setting",
            "edge_access",
        ]
        varied = [part for part in parts if cells[part].nunique() > 1] or ["attack"]
        names = pd.Series(
            [", ".join(map(str, row)) for row in cells[varied].to_numpy()], cells.index
        )
    if cells.empty:
        raise NothingToDrawError("no change has a result")
    cells = cells.assign(name=names).sort_values("auc_change")
    size = -(-len(cells) // -(-len(cells) // (MOST_ROWS // 2)))
    reach = 1.1 * max(cells.filter(like="auc_change").abs().max().max(), 0.01)

    def panel(start: int) -> Panel:
        rows = cells.iloc[start : start + size]

        def draw(canvas: Canvas) -> None:
            places = canvas.named_rows(list(rows["name"]), size)
            canvas.line([0, 0], [-1, size], "no change", color=GREY, linewidth=1)
            canvas.spans(rows["auc_change_low"], rows["auc_change_high"], places, INK)
            canvas.dots(rows["auc_change"], places, color=INK, marker="o")
            canvas.axes.set_xlim(-reach, reach)
            canvas.label("change in the AUC")

        return Panel(f"{shortened(rows['dataset'].iloc[0], 40)}\nfrom the least leak on", draw)

    return sheet_of_names(list(map(panel, range(0, len(cells), size))), list(cells["name"]), size)
