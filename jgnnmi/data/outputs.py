"""The outputs of a model trained elsewhere, as an array, a .npy file or a table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.alignment import (
    Order,
    columns_by_class,
    ids_are_shuffled_rows,
    matched,
    rows_by_node,
)
from jgnnmi.data.cells import Row, read_cells
from jgnnmi.data.graph import Graph, class_names, is_path, node_ids
from jgnnmi.data.members import (
    ID_HEADER,
    has_index,
    in_graph_order,
    names_ids,
    nodes_named,
    own_ids,
)
from jgnnmi.errors import InputError

_ROUNDING = 0.006  # of each probability, as saved with two decimals
_SMALLEST_PROBABILITY = 1e-45  # the least that float32 holds


def as_logits(
    graph: Graph, given: Any, what: str, order: Order | None = None
) -> tuple[np.ndarray, bool]:
    """A row a node and a column a class, and whether they were probabilities."""
    order, usual = order or Order(), None if has_index(graph, given) else "table"
    header = list(map(str, given.columns)) if isinstance(given, pd.DataFrame) else None
    if is_path(given) and Path(given).suffix.lower() != ".npy":
        what = str(given)
        given, header, usual = _read_table(graph, Path(given).expanduser(), order)
    values = as_numbers(given, what).astype(np.float64)
    if values.shape != (graph.num_nodes, graph.num_classes):
        raise InputError(
            f"{what} has shape {values.shape}, not {(graph.num_nodes, graph.num_classes)}: a row "
            f"for every node of {graph.name}, members or not, and a column for each class"
        )
    if len(wrong := np.argwhere(~np.isfinite(values))):
        node, column = wrong[0]
        raise InputError(f"{what} holds {values[node, column]} in row {node}, column {column}")
    values = in_graph_order(graph, values, given, what)
    values = values[:, columns_by_class(graph, header, order, what)]
    if usual:
        values = rows_by_node(graph, values, usual, order, what)
    rounding, sums = min(_ROUNDING * graph.num_classes, 0.1), values.sum(axis=1)
    for whole in (1, 100) if values.min() >= 0 else ():
        is_whole = np.abs(sums / whole - 1) <= rounding
        if is_whole.all():
            return np.log(np.maximum(values / whole, _SMALLEST_PROBABILITY)), True
        if is_whole.mean() > 0.5:
            node = np.argmin(is_whole)
            raise InputError(
                f"{what} looks like probabilities, but row {node} sums to {sums[node]:g}"
            )
    return values, False


def as_numbers(given: Any, what: str) -> np.ndarray:
    """An array, or the path of a .npy file."""
    try:
        if is_path(given):
            what = str(given)
            # Mapped, so that a header which claims a huge size allocates nothing.
            given = np.lib.format.open_memmap(Path(given).expanduser(), mode="r")
        values = np.asarray(given)
    except Exception as error:  # a damaged header can raise nearly anything
        raise InputError(f"cannot read {what} as an array of numbers: {error}") from error
    if values.dtype.kind not in "biuf":
        raise InputError(f"{what} must be an array of numbers, not of {values.dtype}")
    return values


def _read_table(
    graph: Graph, path: Path, order: Order
) -> tuple[np.ndarray, list[str] | None, str | None]:
    """The values, the header above them, and the rows' usual order unless ids have settled it."""
    rows, classes = read_cells(path, own_ids(graph)), graph.num_classes
    if len(rows[-1][1]) == 1:
        rows = [(number, " ".join(cells).split()) for number, cells in rows]
    header, rows = _below_header(rows, graph)
    width = len(rows[0][1]) if rows else 0
    for number, cells in rows:
        if len(cells) != width:
            raise InputError(f"{path}, line {number}: {len(cells)} cells, after rows of {width}")
    first = [cells[0] for _, cells in rows]
    has_ids = bool(header and len(header) >= width and ID_HEADER.fullmatch(header[0]))
    has_ids |= len(rows) > 2 and set(first) == set(map(str, node_ids(graph)))
    named = width == classes + 1 and len(rows) == graph.num_nodes
    if not named and (has_ids or not rows):
        raise InputError(
            f"{path} has {len(rows)} rows of an id and {max(width - 1, 0)} values; {graph.name} "
            f"needs {graph.num_nodes} rows of {classes}, a number for each class"
        )
    values = np.empty((len(rows), width - named))
    for at, (number, cells) in enumerate(rows):
        try:
            values[at] = [_number(cell) for cell in cells[named:]]
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    above = header[-classes:] if classes <= len(header) <= width else None
    if not named:
        return values, above, "table"
    counts = first == list(map(str, range(len(rows))))  # as pandas' default index does
    headed = len(header) == width and names_ids(header[0])
    if counts and not headed and (order.rows or ids_are_shuffled_rows(graph)):
        return values, above, "id"
    places = (f"{path}, line {number}, first column" for number, _ in rows)
    values[nodes_named(graph, places, first)] = values.copy()
    return values, above, None


def _below_header(rows: list[Row], graph: Graph) -> tuple[list[str], list[Row]]:
    def is_data(cells: list[str]) -> bool:
        """One number is enough, so that a bad cell is reported and not skipped as a title."""
        return len(cells) > 1 and any(map(_is_number, cells))

    def names_classes(cells: list[str]) -> bool:
        return bool(matched(cells[-graph.num_classes :], class_names(graph)))

    start = next((at for at, (_, cells) in enumerate(rows) if is_data(cells)), len(rows))
    # Classes may be named by numbers, and pandas heads unnamed columns with theirs.
    if len(rows) - start == graph.num_nodes + 1:
        cells = rows[start][1]
        counts = cells[-graph.num_classes :] == list(map(str, range(graph.num_classes)))
        start += counts or names_classes(cells)
    # The nearest line above is the header, unless it gives units below one that names the classes.
    above = [cells for _, cells in reversed(rows[:start])]
    return max(above, key=names_classes, default=[]), rows[start:]


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))
