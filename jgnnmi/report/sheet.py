"""A figure as a grid of panels that each stand alone, so that a page can reflow them on a phone.

The layout is fixed, in inches. matplotlib's own would draw everything twice more.
"""

import dataclasses
import functools
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import imsave
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from jgnnmi.report.labels import NothingToDrawError, shortened
from jgnnmi.report.palette import GREY, INK

MOST_PANELS, MOST_ROWS = 48, 24
WIDTH, LINE = 3.4, 0.16

_DPI, _LONGEST_NAME = 150, 160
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
    "text.hinting": "no_hinting",  # a tenth of the drawing, and of no use at this resolution
    # Users' names are text, never formulas.
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
}


class Panel(NamedTuple):
    """A `blank` one has nothing to show. It is drawn only for want of others, and on no page."""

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
            self.legend.setdefault(label, style)

    def dots(self, x: Any, y: Any, label: str | None = None, **style: Any) -> None:
        self.line(x, y, label, linestyle="none", **style)

    def spans(self, lows: Any, highs: Any, places: Any, color: str, upright: bool = False) -> None:
        """Intervals, as one line with gaps."""
        ends = np.c_[lows, highs, np.full(len(places), np.nan)].ravel(), np.repeat(places, 3)
        figure: Any = self.axes.figure
        figure.has_intervals |= bool(np.isfinite(np.asarray(lows, float)).any())
        x, y = ends[:: -1 if upright else 1]
        self.line(x, y, color=color, linewidth=1)

    def label(self, x: str, y: str = "") -> None:
        self.axes.set(xlabel=x, ylabel=y)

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

    def named_rows(self, names: Sequence[str], room: int = 0) -> np.ndarray:
        """Each name whole, above its row, for a `sheet_of_names`. Returns the rows' places."""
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

    def logarithmic(self, which: str, low: float, high: float, ticks: Sequence[float] = ()) -> None:
        for name in which:
            self.axes.set(**{f"{name}scale": "log", f"{name}lim": (low, high)})
            axis = getattr(self.axes, f"{name}axis")
            axis.set_major_locator(LogLocator(numticks=6))
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(
                FuncFormatter(lambda value, _: f"{value:g}".replace("e-0", "e-"))
            )
            if ticks:
                axis.set_ticks(ticks[:: math.ceil(len(ticks) / 7)])


class Sheet(Figure):
    """`tiles` are the legend's parts and the panels: a title, and a left, top and height."""

    tiles: list[tuple[str, float, float, float]]
    left_out: int = 0
    has_intervals: bool = False
    blank: bool = False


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
            # Fixed places spare the measuring of every tick label.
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
    lines = max((_broken(name).count("\n") + 1 for name in names), default=1)
    return sheet(panels, left=_RIGHT, rows=rows, row_height=0.08 + 0.23 * lines)


def _broken(name: str) -> str:
    """On lines as wide as a panel. Only a name of some hundred letters is shortened."""
    text = shortened(name, _LONGEST_NAME)
    letters = int(len(text) * (WIDTH - 2 * _RIGHT) / max(_width(text, 8), 0.01) * 0.92)
    return "\n".join(textwrap.wrap(text.replace("+", " + "), max(letters, 1))) or " "


def margin_for(names: Iterable[str]) -> float:
    """A `left` with room for these names down the side, or for their beginnings."""
    lines = (line for name in names for line in name.splitlines())
    return min(0.3 + max((_width(line, 8.5) for line in lines), default=0), 1.35)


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
        # Compression frees the interpreter, so it goes on while the PDF is drawn.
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
    """After the `plain` lines come settings, whose names are cut short, never their values."""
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


def _width(text: str, points: float) -> float:
    font = FontProperties(size=points)
    with _without_glyph_warnings():
        return text_to_path.get_text_width_height_descent(text, font, False)[0] / 72


def _without_glyph_warnings() -> Any:
    """A letter that the font lacks is drawn as a box. The page's own text has it."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)


def one_each(
    table: Iterator[tuple[Any, Any]],
    title: Callable[[Any], str],
    draw: Callable[[Canvas, Any], None],
    is_blank: Callable[[Any], bool] = lambda _: False,
) -> list[Panel]:
    """A panel for each group of rows."""
    return [
        Panel(title(first), functools.partial(_draw_rows, draw, rows), is_blank(rows))
        for first, rows in table
    ]


def _draw_rows(draw: Callable[[Canvas, Any], None], rows: Any, canvas: Canvas) -> None:
    draw(canvas, rows)
