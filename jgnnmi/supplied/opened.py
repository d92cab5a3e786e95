"""Whatever data `audit` or `harden` is given, as a task."""

from typing import Any, NamedTuple

from jgnnmi.adapters.hetero import HeteroEdges, HeteroNodes, member_type
from jgnnmi.adapters.holders import EdgesHolder, GraphsHolder, Holder
from jgnnmi.data.libraries import is_graph_list, is_hetero, is_pyg_data
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.members import member_mask
from jgnnmi.errors import InputError
from jgnnmi.supplied.members import graph_of_data
from jgnnmi.tasks import LinkPrediction, NodeClassification, Task
from jgnnmi.tasks.node_classification import OneKindOfNode
from jgnnmi.tasks.protocol import anonymous_examples
from jgnnmi.tasks.registry import unchecked_task


class Opened(NamedTuple):
    """The task; the user's own data, if it is PyTorch Geometric's; and the other arguments."""

    task: Task
    holder: Holder
    members: Any
    validation: Any
    label_sets: Any = None


def opened(
    given: Any, members: Any, validation: Any, name: str | None, kind: str | None, order: Order
) -> Opened:
    """`name` is the config's `task`, and `kind` its `member_type`."""
    if is_hetero(given):
        return _hetero(given, members, validation, name, kind, order)
    if kind is not None:
        raise InputError("member_type is for a HeteroData")
    # Anything with the same fields is read as a `Data`, but only a real one can be copied.
    data = given if hasattr(given, "is_node_attr") else None
    if is_graph_list(given):
        return Opened(unchecked_task(given, name), GraphsHolder(given), members, validation)
    if is_pyg_data(given) and name in (None, NodeClassification.name):
        graph, label_sets = graph_of_data(given, members, validation, order)
        return Opened(NodeClassification(graph), Holder(data), members, validation, label_sets)
    task: Any = unchecked_task(given, name)
    holder = Holder(data) if data is None or task.has_labels else EdgesHolder(data, task.pairs)
    return Opened(task, holder, members, validation)


def _hetero(
    data: Any, members: Any, validation: Any, name: str | None, asked: str | None, order: Order
) -> Opened:
    kind = member_type(data, asked, name == LinkPrediction.name)
    fitting = NodeClassification.name if isinstance(kind, str) else LinkPrediction.name
    if name not in (None, fitting):
        raise InputError(f"in a HeteroData, members of type {kind} are for {fitting}, not {name}")
    if not isinstance(kind, str):
        links = LinkPrediction(HeteroEdges.graph_of(data, kind))
        return Opened(links, HeteroEdges(data, kind, links.pairs), members, validation)
    holder = HeteroNodes(data, kind)
    own = anonymous_examples(None, holder.count)
    masks = (
        None if part is None else holder.padded(member_mask(own, part, order.rows, order.encoding))
        for part in (members, validation)
    )
    return Opened(OneKindOfNode(holder.graph(), holder.count), holder, *masks)
