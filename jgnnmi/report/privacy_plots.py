"""What a privacy budget costs, and what it stops."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from jgnnmi.report.labels import (
    SPLIT,
    groups,
    model_name,
    real_attacks,
    shortened,
    split_name,
    table_with,
    with_variant,
)
from jgnnmi.report.palette import GREY, INK, model_style, nth_style, query_style
from jgnnmi.report.sheet import MOST_ROWS, Canvas, Panel, one_each, sheet, sheet_of_names
from jgnnmi.results.tables import VIOLATED, Results
from jgnnmi.results.variants import labelled, setting_columns

_BOUNDS = {"yeom": (":", "3"), "humphries": ("-", "_"), "gaussian": ("--", "x")}


class _EpsilonAxis:
    """A logarithmic axis with a last place for no privacy at all."""

    def __init__(self, epsilons: Iterable[float]) -> None:
        values = set(epsilons)
        self._finite = sorted(values - {math.inf})
        span = max(self._finite, default=1) / min(self._finite, default=1)
        self._step = max(2, span**0.2)
        self._infinite = [max(self._finite, default=1) * self._step] * (math.inf in values)

    def series(
        self,
        canvas: Canvas,
        rows: pd.DataFrame,
        figure: str,
        label: str | None,
        scale: float = 1,
        **style: Any,
    ) -> None:
        """A method without noise is a level line, where others have a range of budgets."""
        rows = rows.sort_values("epsilon")
        places = rows["epsilon"].clip(upper=max(self._finite + self._infinite)).to_numpy()
        low, mean, high = (scale * rows[figure + end] for end in ("_low", "", "_high"))
        canvas.spans(low, high, places, style["color"], upright=True)
        canvas.line(places, mean, label, **style)
        if self._finite and (rows["epsilon"] == math.inf).all():
            level = [self._finite[0], places[0]], [mean.iloc[0]] * 2
            canvas.line(*level, color=style["color"], linewidth=0.7, linestyle=":")

    def finish(self, canvas: Canvas, y: str) -> None:
        ticks: list[float] = []
        for epsilon in self._finite:  # as many as have room for their labels
            ticks += [epsilon] * (not ticks or epsilon / ticks[-1] > self._step**0.7)
        ends = self._finite + self._infinite
        canvas.logarithmic("x", ends[0] / self._step**0.3, ends[-1] * self._step**0.3)
        labels = [f"{tick:.3g}" for tick in ticks] + ["∞"] * len(self._infinite)
        canvas.axes.set_xticks(ticks + self._infinite, labels)
        canvas.label("epsilon", y)


def _method_series(
    canvas: Canvas, rows: pd.DataFrame, figure: str, y: str, scale: float = 1
) -> None:
    axis, seen = _EpsilonAxis(rows["epsilon"]), list[dict[str, Any]]()
    for first, part in groups(rows, ["model", "variant"]):
        style = model_style(first["model"])
        again = nth_style(seen.count(style) + 2) if style in seen else {}
        seen.append(style)
        axis.series(
            canvas,
            part,
            figure,
            with_variant(shortened(first["model"]), first, ", "),
            scale,
            **style | again,
        )
    axis.finish(canvas, y)


def plot_accuracy(results: Results) -> Figure:
    """Test accuracy against the budget, with 95% intervals over repeats on one split."""
    cells = table_with(results, "summary", "test_acc_low", "saved_model")

    def units(cells: pd.DataFrame) -> list[str]:
        return [unit for unit in dict.fromkeys(cells["unit"]) if unit != "none"] or ["none"]

    def panel(cells: pd.DataFrame, unit: str) -> Panel:
        rows = cells[cells["unit"].isin([unit, "none"])]
        level = "no privacy" if unit == "none" else f"{unit.replace('_', ' ')} level"
        return Panel(
            f"{shortened(cells['dataset'].iloc[0], 30)}\n{level}",
            lambda canvas: _method_series(canvas, rows, "test_acc", "test accuracy, %", 100),
        )

    return sheet([panel(own, unit) for _, own in groups(cells, ["dataset"]) for unit in units(own)])


def plot_ablations(results: Results) -> Figure:
    """Test accuracy against each setting that the grid varies, with a line for each budget. Other
    settings that vary stay at their first value."""
    cells = table_with(results, "summary", "test_acc_low", "saved_model")
    epsilons, settings = sorted(set(cells["epsilon"])), setting_columns(results)

    def panel(rows: pd.DataFrame, setting: str) -> Panel:
        for other in (name for name in settings if name != setting):
            rows = next(groups(rows, [other]))[1]
        rows = rows.drop_duplicates([setting, "epsilon"])  # of merged results, the first
        values, model = sorted(set(rows[setting])), rows["model"].iloc[0]

        def draw(canvas: Canvas) -> None:
            for first, part in groups(rows.sort_values(["epsilon", setting]), ["epsilon"]):
                own, color = (
                    nth_style(epsilons.index(first["epsilon"])),
                    model_style(model)["color"],
                )
                places = list(map(values.index, part[setting]))
                low, mean, high = (100 * part[f"test_acc{end}"] for end in ("_low", "", "_high"))
                canvas.spans(low, high, places, color, upright=True)
                canvas.line(places, mean, color=color, **own)
                canvas.legend.setdefault(f"ε={first['epsilon']:g}", own | {"color": INK})
            step = math.ceil(len(values) / 8)
            canvas.axes.set_xticks(range(len(values))[::step], list(map(str, values))[::step])
            canvas.axes.set_xlim(-0.3, len(values) - 0.7)
            canvas.label(setting.replace("_", " "), "test accuracy, %")

        return Panel(f"{shortened(rows['dataset'].iloc[0], 30)}\n{shortened(model)}", draw)

    return sheet(
        [
            panel(rows, setting)
            for setting in settings
            for _, rows in groups(cells, ["dataset", "model"])
            if rows[setting].nunique() > 1
        ]
    )


def plot_attack_against_epsilon(results: Results) -> Figure:
    """The advantage at a held-out threshold against the budget, with 95% intervals. A bound is
    drawn only where it applies: at node level, on an exchangeable split."""
    results = labelled(results)
    cells = real_attacks(table_with(results, "summary", "heldout_advantage", "unit"))
    cells = cells[cells["unit"] != "none"]
    attacks, bounds = list(dict.fromkeys(cells["attack"])), results.tables.get("bounds")

    def applying(rows: pd.DataFrame) -> pd.DataFrame:
        if bounds is None:
            return pd.DataFrame(columns=["bound", "epsilon"])
        found = bounds[bounds["applies"]].merge(rows[keys].drop_duplicates(), on=keys)
        return found.drop_duplicates(["bound", "epsilon"]).sort_values("epsilon")

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        axis = _EpsilonAxis(rows["epsilon"])
        for first, part in groups(applying(rows), ["bound"]):
            dashes, marker = _BOUNDS[first["bound"]]
            style = {"color": GREY, "linestyle": dashes, "marker": marker, "markersize": 7}
            canvas.line(part["epsilon"], part["value"], f"{first['bound'].title()} bound", **style)
        for first, part in groups(rows, ["attack"]):
            own = nth_style(attacks.index(first["attack"]))
            color = query_style(first["edge_access"])["color"]
            axis.series(canvas, part, "heldout_advantage", None, color=color, **own)
            canvas.legend.setdefault(shortened(first["attack"]), own | {"color": INK})
        canvas.axes.set_ylim(min(-0.05, rows["heldout_advantage_low"].min() - 0.02), 1.05)
        axis.finish(canvas, "held-out advantage")

    def title(row: Any) -> str:
        none = ", no bound applies" * applying(row.to_frame().T.infer_objects()).empty
        return with_variant(
            f"{split_name(row)}\n{shortened(row['model'])}, {row['edge_access']}{none}", row
        )

    keys = [*SPLIT, "model", "variant", "edge_access"]
    return sheet(one_each(groups(cells, keys), title, draw))


def plot_links(results: Results) -> Figure:
    """How well each attack finds the edges, with 95% intervals. The control reads only the
    features: nodes that are alike tend to be linked, whatever the model."""
    cells = table_with(results, "summary", "chance_precision")
    control, attacks = cells[cells["attack"] == "features"], cells[cells["attack"] != "features"]

    def panel(rows: pd.DataFrame, figure: str, name: str) -> Panel:
        own = control[control["dataset"] == rows["dataset"].iloc[0]]
        chance = 0.5 if figure == "auc" else rows["chance_precision"].mean()

        def draw(canvas: Canvas) -> None:
            levels = {"control: features": (own[figure].mean(), "--"), "chance": (chance, "-")}
            for label, (level, dashes) in levels.items():
                canvas.axes.axhline(level, color=GREY, linewidth=1, linestyle=dashes)
                canvas.legend[label] = {"color": GREY, "linewidth": 1, "linestyle": dashes}
            _method_series(canvas, rows, figure, name)
            canvas.axes.set_ylim(
                min(chance, rows[f"{figure}_low"].min(), rows[figure].min()) - 0.04, 1.03
            )

        return Panel(
            f"{shortened(rows['dataset'].iloc[0], 30)}\n{shortened(rows['attack'].iloc[0])}", draw
        )

    figures = ("auc", "AUC"), ("precision", "precision")
    parts = [
        rows for _, rows in groups(attacks if len(attacks) else control, ["dataset", "attack"])
    ]
    return sheet([panel(rows, *figure) for figure in figures for rows in parts])


def plot_verification(results: Results) -> Figure:
    """Each check's lower bound on epsilon, beside what is claimed for that part. A check can
    violate the claimed trade-off curve while its bound is still below the claim."""
    checks = table_with(results, "runs", "epsilon_lower")

    def draw(canvas: Canvas, rows: pd.DataFrame) -> None:
        rows = rows.assign(place=range(len(rows)))
        canvas.spans(0 * rows["place"], rows["epsilon_lower"], rows["place"], INK)
        claimed = {"color": GREY, "marker": "|", "markersize": 12, "markeredgewidth": 2}
        canvas.dots(rows["claimed_epsilon"], rows["place"], "claimed", **claimed)
        for first, part in groups(rows, ["verdict"]):
            style = (
                {"marker": "X", "markersize": 9}
                if first["verdict"] == VIOLATED
                else {"marker": "o"}
            )
            label = f"lower bound, {first['verdict']}"
            canvas.dots(
                part["epsilon_lower"], part["place"], label, color=INK, clip_on=False, **style
            )
        canvas.rows(rows["check"].tolist())
        canvas.axes.set_xlim(
            0, 1.1 * max(rows["claimed_epsilon"].max(), rows["epsilon_lower"].max(), 0.1)
        )
        canvas.label("epsilon")

    def title(row: Any) -> str:
        return with_variant(model_name(row), row)

    panels = one_each(groups(checks, ["model", "epsilon", "variant"]), title, draw)
    return sheet(panels, left=1.05, rows=checks["check"].nunique())


def plot_predictions(results: Results) -> Figure:
    """How many nodes each class is predicted for, for up to 24 of the commonest."""
    table = table_with(results, "predictions", "prediction")
    labels = table.get("label", table["prediction"].astype(str)).where(
        table["prediction"] >= 0, "none"
    )
    counts = labels.value_counts().head(MOST_ROWS)
    names = [f"class {name}" if name.isdecimal() else name for name in counts.index]

    def draw(canvas: Canvas) -> None:
        canvas.axes.barh(canvas.named_rows(names), counts, color=GREY, height=0.3)
        canvas.label("nodes")

    first = labelled(results).summary.iloc[0]
    panel = Panel(f"{shortened(first['dataset'], 30)}\n{model_name(first)}", draw)
    return sheet_of_names([panel], names, len(names))
