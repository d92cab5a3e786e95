"""Which nodes an audited model was trained on, which it was validated on, and which are unknown."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import UNLABELLED, Graph, class_names, is_published
from jgnnmi.data.libraries import from_pyg, splits_of, with_labels
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.members import member_mask, validation_mask
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError


class Groups(NamedTuple):
    """Masks of the nodes. Validation nodes are neither members nor non-members."""

    members: np.ndarray
    validation: np.ndarray | None

    @property
    def non_members(self) -> np.ndarray:
        return ~self.members if self.validation is None else ~(self.members | self.validation)


def groups_of(graph: Graph, members: Any, validation: Any, order: Order) -> Groups:
    """The graph's own validation nodes count where its own training nodes are the members."""
    if members is not None:
        mask = member_mask(graph, members, order.rows, order.encoding)
    elif graph.parts:
        mask = graph.parts.train
    else:
        raise InputError("give the members, since this graph has no training mask of its own")
    if mask.all() or not mask.any():
        raise InputError(
            f"there are no {'non-members' if mask.any() else 'members'}; the graph must hold "
            "both the nodes that the model was trained on and some that it was not"
        )
    held_out = validation_mask(graph, members, validation, order.rows, order.encoding)
    own = graph.parts and np.array_equal(mask, graph.parts.train)
    if graph.parts and own and held_out is None and (members is None or not is_published(graph)):
        held_out = graph.parts.validation
    if held_out is not None and (both := np.sum(held_out & mask)):
        raise InputError(f"{both:,} nodes are both members and validation nodes")
    return Groups(mask, held_out if held_out is not None and held_out.any() else None)


def graph_of_data(data: Any, members: Any, validation: Any, order: Order) -> tuple[Graph, Any]:
    """A PyTorch Geometric `Data` as a graph, and its `y` if that has several labels a node.

    Of several splits, the graph keeps the one whose training nodes are the members.
    """
    labels = as_numbers(data.y, "y") if getattr(data, "y", None) is not None else np.empty(0)
    label_sets = labels if labels.shape[1:] > (1,) else None
    graph = from_pyg(data) if label_sets is None else with_labels(data, np.zeros(len(labels)))
    if len(splits := splits_of(data)) < 2:
        return graph, label_sets
    if members is None:
        raise InputError(
            f"the masks hold {len(splits)} splits; give the model's own as the members, as in "
            "data.train_mask[:, 0]"
        )
    mask = member_mask(graph, members, order.rows, order.encoding)
    own = [split for split in splits if np.array_equal(split.train, mask)]
    if validation is None and any((split.validation != own[0].validation).any() for split in own):
        raise InputError(
            "several splits have these members; give the model's own validation, as in "
            "data.val_mask[:, 0]"
        )
    return dataclasses.replace(graph, parts=own[0] if own else None), label_sets


def of_unknown_class(graph: Graph, groups: Groups, notes: Notes) -> np.ndarray:
    """The nodes of a class that the graph's own split leaves out whole: it means "no label"."""
    if graph.parts is None:
        return np.zeros_like(groups.members)
    used = np.any([*graph.parts, ~groups.non_members], axis=0)
    unknown = ~np.isin(graph.labels, [*np.unique(graph.labels[used]), UNLABELLED])
    if unknown.any():
        names = np.array(class_names(graph))[np.unique(graph.labels[unknown])]
        notes.warn(
            f"no mask has a node of class {', '.join(names)}, so its {unknown.sum():,} nodes are "
            "taken to have no label, and are not scored"
        )
    return unknown
