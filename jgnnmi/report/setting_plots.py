"""Any figure against any setting."""

import math
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from jgnnmi.errors import InputError
from jgnnmi.report.layout import Canvas, Panel, sheet
from jgnnmi.report.palette import INK, model_color, nth_style, query_style
from jgnnmi.report.selection import groups, in_percent, table_with
from jgnnmi.report.wording import column_name, shortened
from jgnnmi.results.tables import CELL, Results
from jgnnmi.results.variants import SOURCE, setting_columns

_MOST_TICKS, _LETTERS_A_LINE = 8, 40


def plot_against(results: Results, setting: str, figure: str | None = None) -> Figure:
    """A figure against a setting, with 95% intervals. The values are evenly spaced, in order.

    There is a line for each attack, or else for each budget, and a panel for each choice of
    whatever else varies. So every row of `summary` that has the setting is drawn.

    Args:
        results: Of any command with a `summary`.
        setting: A column that names the cells, such as `weight_decay`, `train_fraction` or `model`.
        figure: A column of numbers; by default `auc`, or `test_acc` where no attack was run.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> config = jgnnmi.TrainConfig(models="gcn", weight_decay=(0, 0.1), repeats=2)
        >>> plot_against(jgnnmi.train(graph, config), "weight_decay").axes[0].get_xlabel()
        'weight decay'
    """
    cells, names = table_with(results, "summary"), _names(results)
    figure = figure or ("auc" if "auc" in cells else "test_acc")
    if setting not in names:
        raise InputError(f"{setting} names no cells here; these do: {', '.join(names)}")
    if figure not in cells.select_dtypes("number"):
        raise InputError(f"the summary has no column of numbers named {figure}")
    return sheet(_panels(cells, names, setting, figure))


def plot_ablations(results: Results) -> Figure:
    """Test accuracy against each setting that the grid varies, with a line for each budget."""
    cells, names = table_with(results, "summary", "test_acc_low", "saved_model"), _names(results)
    return sheet(
        [
            panel
            for setting in setting_columns(results)
            for _, own in groups(cells, ["dataset", "model"])
            if own[setting].nunique() > 1
            for panel in _panels(own, names, setting, "test_acc", sorted(set(cells["epsilon"])))
        ]
    )


def _names(results: Results) -> list[str]:
    names = (SOURCE, "results", *CELL, "blind_of", "check", "stage", *setting_columns(results))
    return [name for name in dict.fromkeys(names) if name in results.summary and name != "variant"]


def _panels(
    cells: pd.DataFrame, names: list[str], setting: str, figure: str, order: Any = None
) -> list[Panel]:
    """`order` lists the lines' values, so that each has one style in all the panels."""
    cells = in_percent(cells[cells[setting].notna() & (cells[setting] != "")])
    others = [name for name in names if name != setting]
    if not cells.duplicated([name for name in names if name != SOURCE]).any():
        others = [name for name in others if name != SOURCE]  # merged results that continue a line
    by = next((name for name in ("attack", "epsilon") if name in others), "dataset")
    order = order or list(dict.fromkeys(cells[by]))
    varying = [n for n in others if n != by and cells[n].nunique(dropna=False) > 1]

    def panel(first: Any, rows: pd.DataFrame) -> Panel:
        values, color = (
            sorted(set(rows[setting])),
            INK if setting == "model" else model_color(first["model"]),
        )
        if "edge_access" in others:
            color = query_style(first["edge_access"])["color"]

        def draw(canvas: Canvas) -> None:
            for line, part in groups(rows.sort_values(setting), [by]):
                own, places = nth_style(order.index(line[by])), [*map(values.index, part[setting])]
                if f"{figure}_low" in part:
                    canvas.intervals(part, figure, places, color, upright=True)
                canvas.line(places, part[figure], color=color, **own)
                canvas.name(_label(by, line[by]), own | {"color": INK})
            step = math.ceil(len(values) / _MOST_TICKS)
            ticks = [
                shortened(_text(each), _LETTERS_A_LINE * step // len(values) + 2) for each in values
            ]
            canvas.axes.set_xticks(range(len(values))[::step], ticks[::step])
            unit = ", %" if figure == "test_acc" else ""
            canvas.label(
                column_name(setting), column_name(figure) + unit, xlim=(-0.3, len(values) - 0.7)
            )

        named = [first[name] for name in ("dataset", "model") if name in others]
        rest = [n for n in varying if n not in ("dataset", "model") and _text(first[n])]
        lines = [", ".join(shortened(each, 22) for each in named)]
        return Panel("\n".join([*lines, *(_label(name, first[name]) for name in rest)]), draw)

    return [panel(*group) for group in groups(cells.assign(whole=0), ["whole", *varying])]


def _label(name: str, value: Any) -> str:
    if name == "epsilon":
        return f"ε={value:g}" if value < math.inf else "no privacy"
    return shortened(f"{column_name(name)} {_text(value)}", 60)


def _text(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)
