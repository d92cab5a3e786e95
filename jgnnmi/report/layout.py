"""A figure as a grid of panels that each stand alone, so that a page can reflow them on a phone.

The layout is fixed, in inches. matplotlib's own would draw everything twice more.
"""

import dataclasses
import functools
import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import imsave
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from jgnnmi.report.palette import GREY, INK
from jgnnmi.report.selection import NothingToDrawError, groups
from jgnnmi.report.wording import shortened

MOST_PANELS, MOST_ROWS = 48, 24
WIDTH, LINE = 3.4, 0.16

_DPI, _NOTEBOOK_DPI, _LONGEST_NAME = 150, 110, 160
_TOP, _BOTTOM, _RIGHT, _LEGEND_LINE = 0.5, 0.52, 0.2, 0.18
_STYLE: Any = {
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.titlepad": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "text.color": INK,
    "text.hinting": "no_hinting",  # hinting is slow, and of no use at this resolution
    # Users' names are text, never formulas.
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
}


class Panel(NamedTuple):
    """A `blank` panel has nothing to show. It is drawn only if all are, and never on a page."""

    title: str
    draw: Callable[["Canvas"], None]
    blank: bool = False


@dataclasses.dataclass
class Canvas:
    """A panel's axes, and the legend that all panels share."""

    axes: Axes
    legend: dict[str, dict[str, Any]]

    def line(self, x: Any, y: Any, label: str | None = None, **style: Any) -> None:
        self.axes.plot(np.asarray(x, float), np.asarray(y, float), **style)
        if label:
            self.name(label, style)

    def name(self, label: str, style: dict[str, Any]) -> None:
        """Adds to the legend. Two names that were shortened to the same are numbered."""
        labels = (label if count == 1 else f"{label} ({count})" for count in itertools.count(1))
        next(each for each in labels if self.legend.setdefault(each, style) == style)

    def dots(self, x: Any, y: Any, label: str | None = None, **style: Any) -> None:
        self.line(x, y, label, linestyle="none", **style)

    def guide(self, x: Any, y: Any, label: str, **style: Any) -> None:
        """A grey line to compare with, such as that of chance."""
        self.line(x, y, label, color=GREY, linewidth=1, **style)

    def intervals(
        self, rows: pd.DataFrame, figure: str, places: Any, color: str, upright: bool = False
    ) -> None:
        """Each row's 95% interval of that figure. One line with gaps is quicker than many."""
        ends = rows[[f"{figure}_low", f"{figure}_high"]].assign(gap=np.nan).to_numpy(float)
        whole: Any = self.axes.figure
        whole.has_intervals |= bool(np.isfinite(ends).any())
        x, y = (ends.ravel(), np.repeat(places, 3))[:: -1 if upright else 1]
        self.line(x, y, color=color, linewidth=1)

    def label(self, x: str, y: str = "", **limits: Any) -> None:
        self.axes.set(xlabel=x, ylabel=y, **limits)

    def rows(self, names: Sequence[object]) -> None:
        """Names down the side, the first at the top."""
        room = self.axes.get_position().width * self.axes.figure.bbox.width / _DPI
        inches = WIDTH - _RIGHT - room - 0.18
        labels = [_fitted_lines(str(name), 1, inches, 8.5) for name in names]
        self.axes.set_yticks(range(len(names)), labels)
        self.axes.set_ylim(len(names) - 0.5, -0.5)
        self.axes.tick_params(axis="y", length=0)
        between = np.arange(len(names) - 1) + 0.5
        self.axes.hlines(
            between, 0, 1, "#e4e4e4", lw=0.6, transform=self.axes.get_yaxis_transform()
        )

    def dot_rows(
        self, rows: pd.DataFrame, figure: str, by: str, style: Callable[[str], dict[str, Any]]
    ) -> pd.DataFrame:
        """A row for each `name`, with a dot for each value of `by`. Adds each dot's `place`."""
        (codes, names), (offsets, values) = pd.factorize(rows["name"]), pd.factorize(rows[by])
        step = min(0.27, 0.8 / len(values))
        rows = rows.assign(place=codes + step * (offsets - offsets.max() / 2))[codes < MOST_ROWS]
        for first, part in groups(rows, [by]):
            self.intervals(part, figure, part["place"], style(first[by])["color"])
            self.dots(part[figure], part["place"], first[by], **style(first[by]))
        self.rows(names[:MOST_ROWS].tolist())
        return rows

    def named_rows(self, names: Sequence[str], room: int = 0) -> np.ndarray:
        """Writes each name in full above its row, for a `sheet_of_names`. Returns their places."""
        self.axes.set(yticks=[], ylim=(max(room, len(names)) - 0.5, -0.5))
        self.axes.spines["left"].set_visible(False)
        along, backing = self.axes.get_yaxis_transform(), {"color": "white", "pad": 0}
        for place, name in enumerate(names):
            self.axes.text(
                0, place + 0.1, _broken(name), transform=along, va="bottom", size=8, bbox=backing
            )
        places = np.arange(len(names)) + 0.3
        self.axes.hlines(places, 0, 1, "#e4e4e4", lw=0.6, transform=along, zorder=0)
        return places

    def logarithmic(self, which: str, low: float, high: float) -> None:
        for name in which:
            self.axes.set(**{f"{name}scale": "log", f"{name}lim": (low, high)})
            axis = getattr(self.axes, f"{name}axis")
            axis.set_major_locator(LogLocator(numticks=6))
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(lambda value, _: f"{value:g}".replace("e-0", "e-"))


class Sheet(Figure):
    """A figure with its `tiles`: the title, left, top and height of each legend and panel."""

    tiles: list[tuple[str, float, float, float]]
    left_out: int = 0
    has_intervals: bool = False
    blank: bool = False

    def _repr_png_(self) -> bytes:
        """A notebook shows matplotlib's own figures only once pyplot has been used."""
        with matplotlib.rc_context(_STYLE), _without_glyph_warnings():
            self.savefig(png := io.BytesIO(), format="png", dpi=_NOTEBOOK_DPI)
        return png.getvalue()


def one_each(
    table: pd.DataFrame,
    keys: Sequence[str],
    title: Callable[[Any], str],
    draw: Callable[..., None],
    is_blank: Callable[[pd.DataFrame], Any] = lambda _: False,
) -> list[Panel]:
    """A panel for each group: `title(first_row)` names it, and `draw(canvas, rows)` fills it."""
    return [
        Panel(title(first), functools.partial(draw, rows=rows), is_blank(rows))
        for first, rows in groups(table, keys)
    ]


def sheet(
    panels: Sequence[Panel], left: float = 0.68, rows: int = 0, row_height: float = 0.3
) -> Sheet:
    """`left` is the margin for labels, and `rows` how many names the fullest panel lists."""
    if not panels:
        raise NothingToDrawError("these results have nothing for this figure")
    panels = [panel for panel in panels if not panel.blank] or panels
    shown, legend = panels[:MOST_PANELS], dict[str, dict[str, Any]]()
    columns = 2 if len(shown) == 4 else min(3, len(shown))
    height = max(1.9, _TOP + _BOTTOM + min(rows, MOST_ROWS) * row_height) if rows else 2.7
    more_title = LINE * max(0, *(panel.title.count("\n") - 1 for panel in shown))
    height += more_title
    places = [(at % columns * WIDTH, at // columns * height) for at in range(len(shown))]

    def arrange(top: float) -> float:
        size = np.array([columns * WIDTH, top + places[-1][1] + height])
        figure.set_size_inches(*size)
        for axes, (x, y) in zip(figure.axes, places, strict=True):
            box = (
                x + left,
                size[1] - top - y - height + _BOTTOM,
                WIDTH - left - _RIGHT,
                height - more_title - _TOP - _BOTTOM,
            )
            axes.set_position(tuple(box / np.tile(size, 2)))
        return size[1]

    with matplotlib.rc_context(_STYLE), _without_glyph_warnings():
        figure = Sheet(dpi=_DPI, facecolor="white")
        for _ in shown:
            figure.add_axes((0, 0, 1, 1))
        arrange(0)
        for axes, panel in zip(figure.axes, shown, strict=True):
            title = _fitted_lines(panel.title, 2, WIDTH - 0.2, 9)
            axes.set_title(title, loc="left", x=(0.1 - left) / (WIDTH - left - _RIGHT))
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
            # With fixed places, matplotlib need not measure every tick label.
            axes.xaxis.set_label_coords(0.5, -0.29 / (height - more_title - _TOP - _BOTTOM))
            axes.yaxis.set_label_coords((0.22 - left) / (WIDTH - left - _RIGHT), 0.5)
            panel.draw(Canvas(axes, legend))

        entries = [(_wrapped(name, WIDTH - 0.75, 8.5), style) for name, style in legend.items()]
        each = math.ceil(len(entries) / columns)
        parts = [dict(entries[at : at + each]) for at in range(0, len(entries), max(each, 1))]
        top = each and 0.1 + _LEGEND_LINE * max(len("\n".join(part).splitlines()) for part in parts)
        whole, figure.tiles = arrange(top), []
        for column, part in enumerate(parts):
            figure.legend(
                [Line2D([], [], **style) for style in part.values()],
                list(part),
                loc="upper left",
                bbox_to_anchor=(column / columns, 1 - 0.02 / whole),
                frameon=False,
                borderaxespad=0.2,
                labelspacing=0.3,
                handlelength=2.8,
            )
            figure.tiles.append(("Legend: " + "; ".join(part), column * WIDTH, 0, top))
    figure.tiles += [(p.title, x, top + y, height) for p, (x, y) in zip(shown, places, strict=True)]
    figure.left_out, figure.blank = len(panels) - len(shown), panels[0].blank
    return figure


def sheet_of_names(panels: Sequence[Panel], names: Iterable[str], rows: int) -> Sheet:
    """For panels that write these names above their rows."""
    lines = max((_broken(name).count("\n") + 1 for name in names), default=1)
    return sheet(panels, left=_RIGHT, rows=rows, row_height=0.08 + 0.23 * lines)


def _broken(name: str) -> str:
    """Wraps a name to the width of a panel. Only a very long one is shortened."""
    text = shortened(name, _LONGEST_NAME)
    letters = int(len(text) * (WIDTH - 2 * _RIGHT) / max(_width(text, 8), 0.01) * 0.92)
    return "\n".join(textwrap.wrap(text.replace("+", " + "), max(letters, 1))) or " "


def sheet_of_rows(panels: Sequence[Panel], names: set[str], least_height: float) -> Sheet:
    """For panels that list these names down the side."""
    widest = max((_width(line, 8.5) for name in names for line in name.splitlines()), default=0)
    height = max([least_height, *(LINE * (name.count("\n") + 1.3) for name in names)])
    return sheet(panels, left=min(0.3 + widest, 1.35), rows=len(names), row_height=height)


class Rendered(NamedTuple):
    png: bytes
    pdf: bytes
    tiles: list[tuple[str, bytes]]


def render(figure: Sheet) -> Rendered:
    def encoded(pixels: np.ndarray) -> bytes:
        imsave(
            file := io.BytesIO(), pixels, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3}
        )
        return file.getvalue()

    def tile(x: float, y: float, height: float) -> np.ndarray:
        top, bottom, left, right = (round(edge * _DPI) for edge in (y, y + height, x, x + WIDTH))
        return pixels[top:bottom, left:right]

    with matplotlib.rc_context(_STYLE), _without_glyph_warnings(), ThreadPoolExecutor(1) as pool:
        (canvas := FigureCanvasAgg(figure)).draw()
        pixels = np.array(canvas.buffer_rgba())
        # PNG compression releases the GIL, so it runs while the PDF is drawn.
        pngs = pool.map(encoded, [pixels, *(tile(*place) for _, *place in figure.tiles)])
        figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        whole, *tiles = pngs
    titles = (title for title, *_ in figure.tiles)
    return Rendered(whole, pdf.getvalue(), list(zip(titles, tiles, strict=True)))


def _fitted(text: str, inches: float, points: float) -> str:
    while len(text) > 1 and _width(text, points) > inches:
        text = text.removesuffix("…")[:-1] + "…"
    return text


def _fitted_lines(text: str, plain: int, inches: float, points: float) -> str:
    """Cuts each line to fit. Those after the first `plain` are settings, and keep their values."""
    lines = []
    for place, line in enumerate(text.split("\n")):
        name, _, value = line.rpartition(" ") if place >= plain else ("", "", line)
        room = inches - _width(f"{value}__", points)
        if name and room > 0.15 and _width(line, points) > inches:
            line = f"{_fitted(name, room, points)} {value}"
        lines.append(_fitted(shortened(line, 80), inches, points))
    return "\n".join(lines)


def _wrapped(text: str, inches: float, points: float) -> str:
    """Names in a legend often differ only at their ends, which must not be cut off."""
    first, *rest = text.split(", ")
    lines = [first]
    for part in rest:
        longer = f"{lines[-1]}, {part}"
        lines[-1:] = [longer] if _width(f"{longer},", points) <= inches else [f"{lines[-1]},", part]
    return "\n".join(_fitted(line, inches, points) for line in lines)


@functools.lru_cache(4096)
def _width(text: str, points: float) -> float:
    font = FontProperties(size=points)
    with _without_glyph_warnings():
        return text_to_path.get_text_width_height_descent(text, font, False)[0] / 72


def _without_glyph_warnings() -> Any:
    """A letter that the font lacks is drawn as a box. The page's own text has it."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)
