"""The outputs of a model trained elsewhere, as an array, a .npy file or a table."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.answers import LABELS, TOP_CLASS, Form, decoded, form_of
from jgnnmi.data.arrays import as_array, as_numbers, is_array_file
from jgnnmi.data.graph import Graph, class_names, is_path
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.alignment import (
    Order,
    columns_by_class,
    ids_are_shuffled_rows,
    matched,
    ranks_by_id,
    rows_by_node,
)
from jgnnmi.data.tables.members import (
    ID_HEADER,
    has_index,
    in_graph_order,
    names_ids,
    nodes_named,
    own_ids,
    rows_of,
)
from jgnnmi.data.tables.table import Row, Table, counts_up, loosely
from jgnnmi.errors import InputError


def as_logits(
    graph: Graph, given: Any, what: str, order: Order | None = None, form: Form | None = None
) -> tuple[np.ndarray, Form]:
    """Returns logits with a row a node and a column a class, and the form of the given outputs.

    The form is detected, unless `form` is given.
    """
    order, names = order or Order(), class_names(graph)
    what = str(given) if is_path(given) else what
    cells, header, usual = _cells_of(graph, given, what, order)
    values = _as_values(cells, names, order, what)
    form = form or form_of(values, names, order.outputs, what)
    logits = decoded(values, len(names), form)
    if logits.shape[1] != len(names):
        raise InputError(f"{what} has shape {values.shape}, unlike its first answer")
    if values.shape[1] == 1 and form.kind != LABELS:
        header = _both_classes(header, names)
    if form.kind not in (LABELS, TOP_CLASS) or values.shape[1] == len(names) > 1 + form.told:
        logits = logits[:, columns_by_class(graph, header, order, what)]
    return rows_by_node(graph, logits, usual, order, what) if usual else logits, form


def as_node_rows(
    graph: Graph, given: Any, what: str, order: Order, columns: Sequence[str] | None = None
) -> tuple[np.ndarray, list[str] | None]:
    """Returns a matrix with a row a node, and its header. Its columns are ordered as `columns`.

    Accuracy cannot confirm the order of the rows here, so an ambiguous order is refused.
    """
    cells, header, usual = _cells_of(graph, given, what, order)
    if usual and not order.rows and ids_are_shuffled_rows(graph):
        raise InputError(f"the node table lists the ids out of order; give row_order for {what}")
    values = _as_values(cells, (), order, what)
    header = None if header is None or counts_up(header) else header
    if header and columns:
        if not (places := matched(header, columns)):
            raise InputError(
                f"the columns of {what} are {', '.join(header)}, and those of label_sets "
                f"{', '.join(columns)}"
            )
        values = values[:, places]
    return values[ranks_by_id(graph)] if usual and order.rows == "id" else values, header


def _cells_of(
    graph: Graph, given: Any, what: str, order: Order
) -> tuple[np.ndarray, list[str] | None, str | None]:
    """Returns the cells, their header, and the rows' default order, or None if ids fixed it."""
    if is_path(given) and not is_array_file(given):
        return _read_table(graph, given, order)
    named = [c for c in given if names_ids(str(c))] if isinstance(given, pd.DataFrame) else []
    if len(named) == 1 and named[0] not in class_names(graph):
        given = given.set_index(named[0])
    cells = as_array(given, what)
    if cells.dtype.kind not in "OU" or cells.size == 1:
        cells = as_numbers(given, what)
    if cells.ndim not in (1, 2) or len(cells) != graph.num_nodes or not cells.size:
        raise InputError(
            f"{what} has shape {cells.shape}, not {(graph.num_nodes, graph.num_classes)}: a row "
            f"for every node of {graph.name}, members or not, and a column for each class"
        )
    header = list(map(str, given.columns)) if isinstance(given, pd.DataFrame) else None
    rows = in_graph_order(graph, cells.reshape(len(cells), -1), given, what)
    return rows, header, None if has_index(graph, given) else "table"


def _as_values(cells: np.ndarray, names: Any, order: Order, what: str) -> np.ndarray:
    """Returns the cells as finite numbers, with any first column of classes as class numbers."""
    if cells.shape[1] < max(len(names), 3) and names and order.outputs in (None, LABELS, TOP_CLASS):
        cells = _with_class_numbers(cells, names, order, what)
    if cells.dtype.kind == "U":
        cells = np.char.replace(cells, ",", ".")
    try:
        values = cells.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from error
    if len(wrong := np.argwhere(~np.isfinite(values))):
        node, column = wrong[0]
        raise InputError(f"{what} holds {values[node, column]} in row {node}, column {column}")
    return values


def _with_class_numbers(cells: np.ndarray, names: Any, order: Order, what: str) -> np.ndarray:
    """If the first column holds predicted classes, replaces them by the graph's numbers for them.

    A cell such as 1 is taken for a class's name first, and only then for a place in `class_order`.
    """
    codes, texts = pd.factorize(cells[:, 0], use_na_sentinel=False)
    exact = {name: at for at, name in enumerate(names)}
    loose = {loosely(name): at for name, at in exact.items()}
    found = [exact.get(str(text), loose.get(loosely(str(text)), -1)) for text in texts]
    are_words = not all(map(_is_number, map(str, texts)))
    may_be_logits = cells.shape[1] >= len(names)
    if min(found) >= 0 and (are_words or not may_be_logits):
        return np.c_[np.array(found, object)[codes], cells[:, 1:]]
    if may_be_logits:
        return cells
    if are_words:
        wrong = str(texts[np.argmin(found)])
        raise InputError(f"{what} has {wrong[:40]!r}, and the classes are {', '.join(names)}")
    if order.classes and (said := matched(order.classes, names)):
        numbers = pd.Series(np.arange(len(said)), said)
        if (known := numbers.reindex(pd.to_numeric(cells[:, 0]))).notna().all():
            return np.c_[known, cells[:, 1:]]
    return cells


def _both_classes(header: list[str] | None, names: list[str]) -> list[str] | None:
    """Returns a header for the two classes of a one-column output, or None for the usual order.

    The column scores the second class, unless its heading, such as p_spam, names the first.
    """
    words = re.split(r"[\W_]+", header[0].casefold()) if header else []
    named = [name for name in names if name.casefold() in (*words, header and header[0].casefold())]
    is_named = len(named) == 1 and header != ["0"]
    return sorted(names, key=named.__contains__) if is_named else None


def _read_table(
    graph: Graph, path: Any, order: Order
) -> tuple[np.ndarray, list[str] | None, str | None]:
    names, nodes = class_names(graph), graph.num_nodes
    rows = Table.read(path, "logits", None, LoadingNotes(), order.encoding).rows(own_ids(graph))
    if rows and " ".join(rows[-1][1]) in names:
        rows = [(number, [" ".join(cells)]) for number, cells in rows]
    header, rows = _below_header(rows, graph)
    width = len(rows[0][1]) if rows else 0
    for number, cells in rows:
        if len(cells) != width:
            raise InputError(f"{path}, line {number}: {len(cells)} cells, after rows of {width}")
    if len(rows) != nodes or (len(header) > width and ID_HEADER.fullmatch(header[0])):
        raise InputError(
            f"{path} has {len(rows)} rows of {width} cells; {graph.name} needs {nodes} rows, each "
            f"with a number for each of {len(names)} classes"
        )
    table = np.array([cells for _, cells in rows], object)
    heads = [""] * (width - len(header)) + header if len(header) <= width else [""] * width
    others, ids = _id_columns(graph, table, heads)
    kept = [c for c in range(width) if c not in others]
    if len(kept) > len(names):  # beside them may stand a label or a prediction
        runs = (kept[at : at + len(names)] for at in range(1 + len(kept) - len(names)))
        kept = next((run for run in runs if matched([heads[c] for c in run], names)), kept)
    for (number, _), cells in zip(rows, table[:, kept], strict=True):
        starts_with_class = len(kept) < len(names) or cells[0] in names
        for cell in cells[1:] if starts_with_class else cells:
            if not _is_number(cell):
                raise InputError(f"{path}, line {number}: {cell[:40]!r} is no number")
    if len(kept) == 2 and any(re.fullmatch(r"0\d+", cell) for cell in table[:, kept[1]]):
        raise InputError(f"{path} seems to have decimal commas between commas; use decimal points")
    values = table[:, kept].astype(str)
    above = [heads[c] for c in kept] if all(heads[c] for c in kept) else None
    if ids is None:
        return values, above, "table"
    counts = counts_up(table[:, ids].tolist())  # as pandas' default index does
    if counts and not names_ids(heads[ids]) and (order.rows or ids_are_shuffled_rows(graph)):
        return values, above, "id"
    places = (f"{path}, line {number}, column {ids + 1}" for number, _ in rows)
    values[nodes_named(graph, places, table[:, ids])] = values.copy()
    return values, above, None


def _id_columns(graph: Graph, table: np.ndarray, heads: list[str]) -> tuple[list[int], int | None]:
    """The columns that hold no output, and the one of those that names the nodes, if any does."""
    width, classes = table.shape[1], class_names(graph)

    def is_key(column: int) -> bool:
        return len(table) > 2 and len(set(rows_of(graph, table[:, column])) - {-1}) == len(table)

    named = [c for c in range(width) if names_ids(heads[c]) and heads[c] not in classes]
    keys = named or [c for c in dict.fromkeys((0, 1, width - 1)) if c < width > 1 and is_key(c)]
    first = table[:, 0].tolist()
    counted = width > 1 and len(first) > 2 and (counts_up(first) or counts_up(first, 1))
    is_index = counted or (
        any(heads) and width > 1 and heads[0].lower() in ("", "index", "unnamed: 0")
    )
    if not keys and not counted and (is_index or width == len(classes) + 1):
        ends_in_extra = any(heads) and _is_number(first[0]) and matched(heads[:-1], classes)
        keys = [0] if is_index or not ends_in_extra else []
    later = [c for c in keys if c or not is_index]
    if len(later) > 1:
        raise InputError(
            f"columns {later[0] + 1} and {later[1] + 1} may each hold the ids; head one id"
        )
    return [0, *later] if is_index else keys, next(iter(later or keys), None)


def _below_header(rows: list[Row], graph: Graph) -> tuple[list[str], list[Row]]:
    """Splits the rows into the header, which may be empty, and the data. Titles are dropped."""
    names, last = class_names(graph), rows[-1][1] if rows else []
    is_value = (
        _is_number if any(map(_is_number, last)) else {*map(str.casefold, names)}.__contains__
    )

    def is_data(cells: list[str]) -> bool:
        """One value is enough, so that a bad cell is reported and not skipped as a title."""
        return len(cells) >= min(2, len(last)) and any(is_value(c.casefold()) for c in cells)

    def names_classes(cells: list[str]) -> bool:
        return any(matched(cells[at : at + len(names)], names) for at in range(min(len(cells), 4)))

    start = next((at for at, (_, cells) in enumerate(rows) if is_data(cells)), len(rows))
    # Classes may be named by numbers, and pandas heads unnamed columns with theirs.
    if len(rows) - start == graph.num_nodes + 1:
        cells = rows[start][1]
        if counts_up(list(filter(_is_number, cells))) or names_classes(cells):
            start += 1
    # The nearest line above is the header, unless it gives units below one that names the classes.
    above = [cells for _, cells in reversed(rows[:start])]
    return max(above, key=names_classes, default=[]), rows[start:]


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
