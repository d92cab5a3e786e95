"""The figures of private models, link inference, verification and prediction."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from jgnnmi.report import layout, selection
from jgnnmi.report.layout import MOST_ROWS, Canvas, Panel, one_each, sheet
from jgnnmi.report.palette import GREY, INK, line_styles, nth_style, query_style
from jgnnmi.report.selection import SPLIT, groups, in_percent, matching, real_attacks, table_with
from jgnnmi.report.wording import (
    cell_name,
    column_name,
    dataset_title,
    model_name,
    shortened,
    split_name,
    with_variant,
)
from jgnnmi.results.tables import VIOLATED, Results
from jgnnmi.results.variants import labelled

_BOUNDS = {"yeom": (":", "3"), "humphries": ("-", "_"), "gaussian": ("--", "x")}
_PUBLISHED: dict[str, Any] = {"marker": "x", "markersize": 7}
_LINK_FIGURES = ("auc", "tpr_at_1pct", "precision", "same_class_auc", "same_class_tpr_at_1pct")


class _EpsilonAxis:
    """A logarithmic axis with a last place for no privacy at all."""

    def __init__(self, canvas: Canvas, epsilons: Iterable[float]) -> None:
        self._canvas, values = canvas, set(epsilons)
        self._finite = sorted(values - {math.inf})
        span = max(self._finite, default=1) / min(self._finite, default=1)
        self._step = max(2, span**0.2)
        self._infinite = [max(self._finite, default=1) * self._step] if math.inf in values else []

    def places(self, rows: pd.DataFrame) -> Any:
        return rows["epsilon"].clip(upper=max(self._finite + self._infinite)).to_numpy()

    def series(self, rows: pd.DataFrame, figure: str, label: str | None, **style: Any) -> None:
        """A method without noise is drawn as a level line across the others' budgets."""
        rows = rows.sort_values("epsilon")
        places = self.places(rows)
        self._canvas.intervals(rows, figure, places, style["color"], upright=True)
        self._canvas.line(places, rows[figure], label, **style)
        if self._finite and (rows["epsilon"] == math.inf).all():
            level = [self._finite[0], places[0]], [rows[figure].iloc[0]] * 2
            self._canvas.line(*level, color=style["color"], linewidth=0.7, linestyle=":")

    def finish(self, y: str, **limits: Any) -> None:
        ticks = self._finite[:1]
        for epsilon in self._finite:
            if epsilon / ticks[-1] > self._step**0.7:  # there is room for its label
                ticks.append(epsilon)
        ends = self._finite + self._infinite
        self._canvas.logarithmic("x", ends[0] / self._step**0.3, ends[-1] * self._step**0.3)
        labels = [f"{tick:.3g}" for tick in ticks] + ["∞" for _ in self._infinite]
        self._canvas.axes.set_xticks(ticks + self._infinite, labels)
        self._canvas.label("epsilon", y, **limits)


def plot_accuracy(results: Results) -> Figure:
    """Test accuracy against the budget, with 95% intervals over repeats on one split."""
    cells = in_percent(table_with(results, "summary", "test_acc_low", "saved_model"))
    plain = cells[cells["unit"] == "none"]  # these are drawn beside each unit's private models
    private = cells[cells["unit"] != "none"]
    alone = plain[~plain["dataset"].isin(private["dataset"])]
    styles = line_styles(zip(cells["model"], cells["variant"], strict=True))

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        rows = cells.loc[rows.index.union(matching(plain, rows.iloc[0], ["dataset"]).index)]
        axis = _EpsilonAxis(canvas, rows["epsilon"])
        for first, part in groups(rows, ["model", "variant"]):
            name = with_variant(shortened(first["model"], 30), first, ", ")
            axis.series(part, "test_acc", name, **styles[first["model"], first["variant"]])
            if "published_test_acc" in part:
                color = styles[first["model"], first["variant"]]["color"]
                canvas.dots(
                    axis.places(part), part["published_test_acc"], color=color, **_PUBLISHED
                )
                where = ", on another graph" if first["stand_in"] else ""
                canvas.name(f"published{where}", _PUBLISHED | {"color": INK, "linestyle": "none"})
        axis.finish("test accuracy, %")

    def title(row: Any) -> str:
        level = "no privacy" if row["unit"] == "none" else f"{column_name(row['unit'])} level"
        return dataset_title(row, level)

    return sheet(one_each(pd.concat([private, alone]), ["dataset", "unit"], title, draw))


def plot_attack_against_epsilon(results: Results) -> Figure:
    """The advantage at a held-out threshold against the budget, with 95% intervals. A bound is
    drawn only where it applies: at node level, on an exchangeable split."""
    results, keys = labelled(results), [*SPLIT, "model", "variant", "edge_access"]
    cells = real_attacks(table_with(results, "summary", "heldout_advantage", "unit"))
    cells = cells[cells["unit"] != "none"]
    attacks = list(dict.fromkeys(cells["attack"]))
    bounds = results.tables.get("bounds", cells.assign(applies=False, bound=""))
    bounds = bounds[bounds["applies"]].drop_duplicates([*keys, "bound", "epsilon"])

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        axis = _EpsilonAxis(canvas, rows["epsilon"])
        applying = matching(bounds, rows.iloc[0], keys).sort_values("epsilon")
        for first, part in groups(applying, ["bound"]):
            dashes, marker = _BOUNDS[first["bound"]]
            style = {"linestyle": dashes, "marker": marker, "markersize": 7}
            canvas.guide(part["epsilon"], part["value"], f"{first['bound'].title()} bound", **style)
        for first, part in groups(rows, ["attack"]):
            own = nth_style(attacks.index(first["attack"]))
            axis.series(part, "heldout_advantage", None, **query_style(first["edge_access"]) | own)
            canvas.name(shortened(first["attack"], 30), own | {"color": INK})
        lowest = min(-0.05, rows["heldout_advantage_low"].min() - 0.02)
        axis.finish("held-out advantage", ylim=(lowest, 1.05))

    def title(row: Any) -> str:
        none = ", no bound applies" if matching(bounds, row, keys).empty else ""
        detail = f"{shortened(row['model'])}, {row['edge_access']}{none}"
        return with_variant(f"{split_name(row)}\n{detail}", row)

    return sheet(one_each(cells, keys, title, draw))


def plot_links(results: Results) -> Figure:
    """How well each attack finds the edges, with 95% intervals. The control reads only the
    features: similar nodes tend to be linked, whatever the model."""
    cells = table_with(results, "summary", "chance_precision")
    cells = cells.assign(name=cells.apply(cell_name, axis=1))
    attacks, control = selection.link_attacks(cells)
    order = list(dict.fromkeys(cells["attack"]))

    def style(attack: str) -> dict[str, Any]:
        return {"color": INK, "marker": nth_style(order.index(attack))["marker"]}

    def panel(first: Any, rows: pd.DataFrame, figure: str) -> Panel:
        chance = {"auc": 0.5, "1pct": 0.01, "precision": rows["chance_precision"].mean()}
        features = matching(control, first, ["dataset"])[figure].mean()

        def draw(canvas: Canvas) -> None:
            canvas.dot_rows(rows, figure, "attack", style)
            canvas.guide([chance[figure.split("_")[-1]]] * 2, [-1, MOST_ROWS], "chance")
            canvas.guide([features] * 2, [-1, MOST_ROWS], "control: features", linestyle="--")
            canvas.label(column_name(figure.removeprefix("same_class_")), xlim=(-0.03, 1.03))

        pairs = "same-class pairs" if figure.startswith("same_class") else "all pairs"
        return Panel(dataset_title(first, pairs), draw, rows[figure].isna().all())

    # Where the rows would not fit one panel, each model gets its own.
    keys = ["dataset"] if cells["name"].nunique() <= MOST_ROWS else ["dataset", "model"]
    parts = groups(attacks if len(attacks) else control, keys)
    panels = [panel(*part, figure) for part in parts for figure in _LINK_FIGURES if figure in cells]
    return layout.sheet_of_rows(panels, set(cells["name"]), 0.36)


def plot_verification(results: Results) -> Figure:
    """Each check's lower bound on epsilon, beside what is claimed for that part. A check can
    violate the claimed trade-off curve while its bound is still below the claim."""
    checks = table_with(results, "runs", "epsilon_lower")

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        rows = rows.assign(place=range(len(rows)))
        canvas.axes.hlines(rows["place"], 0, rows["epsilon_lower"], INK, linewidth=1)
        claimed = {"color": GREY, "marker": "|", "markersize": 12, "markeredgewidth": 2}
        canvas.dots(rows["claimed_epsilon"], rows["place"], "claimed", **claimed)
        for first, part in groups(rows, ["verdict"]):
            style: dict[str, Any] = {"color": INK, "clip_on": False, "marker": "o"}
            if first["verdict"] == VIOLATED:
                style |= {"marker": "X", "markersize": 9}
            label = f"lower bound, {first['verdict']}"
            canvas.dots(part["epsilon_lower"], part["place"], label, **style)
        canvas.rows(rows["check"].tolist())
        reach = max(rows["claimed_epsilon"].max(), rows["epsilon_lower"].max(), 0.1)
        canvas.label("epsilon", xlim=(0, 1.1 * reach))

    panels = one_each(checks, ["model", "epsilon", "variant"], cell_name, draw)
    return sheet(panels, left=1.05, rows=checks["check"].nunique())


def plot_predictions(results: Results) -> Figure:
    """How many nodes each class is predicted for, for up to 24 of the commonest."""
    table, first = table_with(results, "predictions", "prediction"), results.summary.iloc[0]
    labels = table.get("label", table["prediction"].astype(str))
    counts = labels.where(table["prediction"] >= 0, "none").value_counts().head(MOST_ROWS)
    names = [f"class {name}" if name.isdecimal() else name for name in counts.index]

    def draw(canvas: Canvas) -> None:
        canvas.axes.barh(canvas.named_rows(names), counts, color=GREY, height=0.3)
        canvas.label("nodes")

    panel = Panel(dataset_title(first, model_name(first)), draw)
    return layout.sheet_of_names([panel], names, len(names))
