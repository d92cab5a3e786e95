"""Which class each column of a model's outputs is, and which node each row."""

import math
import os
import re
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jgnnmi.data.graph import UNLABELLED, Graph, class_names
from jgnnmi.errors import InputError

ROW_ORDERS = ("table", "id")

_CLEARLY = 3  # standard errors


class Order(NamedTuple):
    """What the user has said of inputs that name neither their classes nor their nodes."""

    classes: Sequence[str] | None = None
    rows: str | None = None
    warn: Callable[[str], None] = warnings.warn
    outputs: str | None = None
    encoding: str | None = None


def columns_by_class(
    graph: Graph, header: Sequence[str] | None, order: Order, what: str
) -> list[int]:
    """Returns each class's column. A header such as 0, 1, 2 or V1, V2, V3 names no class."""
    names = class_names(graph)
    said = order.classes and matched(order.classes, names)
    if order.classes and not said:
        raise InputError(f"class_order must list each of these once: {', '.join(names)}")
    in_order = said or list(range(len(names)))
    if header is None or list(header) == list(map(str, range(len(names)))):
        return in_order
    if found := matched(header, names):
        if said and said != found:
            raise InputError(f"the header of {what} has another order than class_order")
        return found
    words = {word for cell in header for word in (cell, *re.split(r"[\W_]+", cell)[-2:])}
    named = {word.casefold() for word in words} & {name.casefold() for name in names}
    if named and not (said or _counts(header)):
        raise InputError(
            f"the columns of {what} are {', '.join(header)}, and the classes {', '.join(names)}; "
            "head each column with its class, or give class_order"
        )
    return in_order


def matched(header: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Returns each name's position in the header, or None unless they match one to one.

    Letter case is ignored, and so is text that all columns share, as in logit_VIP or P(VIP).
    """
    spellings: list[Callable[[Sequence[str]], list[str]]] = [list, _folded, _distinctive]
    for spelled in spellings:
        cells, wanted = spelled(header), spelled(names)
        if len(set(cells)) == len(cells) and sorted(cells) == sorted(wanted):
            return [cells.index(name) for name in wanted]
    return None


def _folded(texts: Sequence[str]) -> list[str]:
    return [re.sub(r"\.0$|[\s_.-]+", "", text).casefold() for text in texts]


def _distinctive(texts: Sequence[str]) -> list[str]:
    """Returns the texts without the prefix and the suffix that they all share."""
    cut = _folded(texts)
    for _ in ("start", "end"):
        shared = len(os.path.commonprefix(cut))  # noqa: RUF071 (they are no paths)
        cut = [text[shared:][::-1] for text in cut]
    return cut


def _counts(header: Sequence[str]) -> bool:
    """Whether the header only numbers the columns, from 0 or from 1."""
    counts = ([str(start + at) for at in range(len(header))] for start in (0, 1))
    return _distinctive(header) in counts


def ranks_by_id(graph: Graph) -> np.ndarray:
    """Each node's place once the ids are sorted: as numbers if they are, and else as text."""
    if graph.ids is None:
        return np.arange(graph.num_nodes)
    numbers = pd.to_numeric(graph.ids, errors="coerce")
    return np.argsort(np.argsort(graph.ids if np.isnan(numbers).any() else numbers, kind="stable"))


def ids_are_shuffled_rows(graph: Graph) -> bool:
    """Whether the ids are 0 to n - 1 out of order, so that "row i" has two meanings."""
    ranks = ranks_by_id(graph)
    return bool((np.diff(ranks) < 0).any() and np.array_equal(ranks.astype(str), graph.ids))  # type: ignore[arg-type]


def rows_by_node(
    graph: Graph, outputs: np.ndarray, usual: str, order: Order, what: str
) -> np.ndarray:
    """Puts outputs that have no ids in the graph's order of nodes.

    Without `order.rows` they follow the `usual` order, `table` or `id`. That is refused if the
    other order is clearly more accurate, or if both are plausible and accuracy cannot tell them
    apart.
    """
    readings = {"table": outputs, "id": outputs[ranks_by_id(graph)]}
    if order.rows:
        return readings[order.rows]
    labelled = graph.labels != UNLABELLED
    right = {
        name: (rows.argmax(axis=1) == graph.labels)[labelled] for name, rows in readings.items()
    }
    gains = (right["table"].astype(float) - right["id"]) * (1 if usual == "table" else -1)
    margin, shuffled = _CLEARLY * gains.std() / math.sqrt(len(gains)), ids_are_shuffled_rows(graph)
    doubt = (
        f"the node table lists the ids out of order, so the rows of {what} may follow the table or "
        f"the sorted ids (an accuracy of {right['table'].mean():.2f} or {right['id'].mean():.2f})"
    )
    if gains.mean() < -margin or (shuffled and gains.mean() <= margin and np.ptp(outputs, 0).any()):
        raise InputError(f"{doubt}; give row_order, as table or id")
    if shuffled:
        order.warn(
            f"the node table lists the ids out of order, and rows without ids were read in {usual} "
            "order, which fits the labels; give row_order, as table or id"
        )
    return readings[usual]
