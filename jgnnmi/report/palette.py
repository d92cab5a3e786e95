"""What colours and markers mean, in every figure. The colours are Okabe and Ito's, and Tol's.

A colour is a query graph, or a family of private methods. All else is black or grey.
"""

from collections.abc import Iterable
from typing import Any

INK, GREY = "#222222", "#8c8c8c"

QUERY_GRAPHS = {"orig": "#D55E00", "all_edges": "#0072B2", "no_graph": "#009E73"}

_FAMILIES = {
    "gap": "#CC79A7",
    "sage": "#E69F00",
    "mlp": "#56B4E9",
    "progap": "#882255",
    "votes": "#332288",
}
_QUERY_MARKERS = {"orig": "o", "all_edges": "s", "no_graph": "^"}
_MODEL_MARKERS = {"edp": "o", "ndp": "s", "dp": "s"}
_DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (6, 3)), (0, (1, 3)))
_MARKERS = "osD^vP*X<>hp"


def query_style(edge_access: str) -> dict[str, Any]:
    """With a marker of its own, so that it can be told apart in greyscale too."""
    marker = _QUERY_MARKERS.get(edge_access, "o")
    return {"color": QUERY_GRAPHS.get(edge_access, INK), "marker": marker}


def model_color(model: str) -> str:
    return _FAMILIES.get(model.partition("_")[0], INK)


def model_style(model: str) -> dict[str, Any]:
    return {"color": model_color(model), "marker": _MODEL_MARKERS.get(model.partition("_")[2], "D")}


def line_styles(lines: Iterable[tuple[str, str]]) -> dict[tuple[str, str], dict[str, Any]]:
    """For each model and variant. Lines of one colour differ in their dashes and markers."""
    styles: dict[tuple[str, str], dict[str, Any]] = {}
    for line in dict.fromkeys(lines):
        color = model_color(line[0])
        alike = sum(style["color"] == color for style in styles.values())
        styles[line] = {"color": color, **nth_style(alike)}
    return styles


def nth_style(place: int) -> dict[str, Any]:
    """For series that share a colour. The legend names them."""
    return {"linestyle": _DASHES[place % len(_DASHES)], "marker": _MARKERS[place % len(_MARKERS)]}
