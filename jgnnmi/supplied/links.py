"""A link predictor or a recommender under audit: its training edges, and its outputs."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.adapters.holders import EdgesHolder
from jgnnmi.adapters.pyg_model import as_function
from jgnnmi.data.arrays import as_array, is_array_file
from jgnnmi.data.graph import is_path, node_ids
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.config import TableConfig
from jgnnmi.data.tables.edge_table import read_edges
from jgnnmi.data.tables.interaction_table import InteractionConfig, read_interactions
from jgnnmi.errors import InputError
from jgnnmi.supplied.base import Supplied
from jgnnmi.supplied.members import Groups
from jgnnmi.supplied.opened import Opened


class SuppliedLinks(Supplied):
    def _open(self, data: Opened, model: Any) -> None:
        if data.label_sets is not None or self.config.outputs:
            raise InputError("label_sets and outputs are for classifiers, and not for links")
        data.task.check()
        self.groups = edge_groups(data, self.config.encoding)
        held_out = self.groups.validation
        task = data.task if held_out is None else data.task.without_labels(held_out)
        self._read(task, as_function(model, (), self._holder, self._call))
        self.scored, logits = task, self.outputs.logits
        if logits.shape[1] == 1 and not callable(model):
            raise InputError("saved scores of the edges go to audit_scores, with no graph")
        if logits.shape[1] == 1 and self.config.models:
            raise InputError(
                "our models answer with embeddings, and yours with scores, so they cannot be its "
                "shadows; give train, or its embeddings"
            )
        if task.is_at_chance(logits, self.groups.members):
            self.notes.doubt(
                "the model scores its own training edges no higher than random pairs; if it did "
                "learn, check the order of the rows, and that its score is their dot product"
            )
        self._check_members()


def edge_groups(data: Opened, encoding: str | None) -> Groups:
    if data.members is None:
        raise InputError("give the members: the edges that the model was trained on")
    members = edge_mask(data, data.members, "members", encoding)
    held_out = None
    if data.validation is not None:
        held_out = edge_mask(data, data.validation, "validation", encoding)
        if both := np.sum(held_out & members):
            raise InputError(f"{both:,} edges are both members and validation edges")
    groups = Groups(members, held_out)
    if not (members.any() and groups.non_members.any()):
        raise InputError(
            f"there are no {'non-members' if members.any() else 'members'}; the graph must hold "
            "both the training edges and true edges that were held out"
        )
    return groups


def edge_mask(data: Opened, given: Any, what: str, encoding: str | None) -> np.ndarray:
    task: Any = data.task
    pairs = _pairs(data, given, what, encoding)
    pairs = pairs[np.not_equal(*pairs.T)]
    if (unknown := (places := task.places(pairs)) < 0).any():
        first, second = node_ids(task.graph)[pairs[unknown][0]]
        raise InputError(
            f"{what} has {unknown.sum():,} pairs that are no edge of the graph, such as {first} "
            f"and {second}; the graph must hold every true edge, and {what} no negative sample"
        )
    return np.isin(np.arange(len(task.graph.edges)), places)


def _pairs(data: Opened, given: Any, what: str, encoding: str | None) -> np.ndarray:
    """From a table or an array of ids; or, beside a `Data`, from a mask of its `edge_index`."""
    task: Any = data.task
    graph, holder = task.graph, data.holder
    if not (isinstance(given, pd.DataFrame) or (is_path(given) and not is_array_file(given))):
        array = as_array(given, what)
        own = holder.given_pairs() if isinstance(holder, EdgesHolder) else None
        if array.dtype == bool and own is not None and array.shape == own.shape[:1]:
            return own[array]
        if array.ndim != 2 or 2 not in array.shape:
            raise InputError(
                f"{what} must be edges: pairs of ids, a table of those, or a mask of a Data's "
                "edge_index"
            )
        given = array if array.shape[1] == 2 else array.T
    ids = pd.Index(node_ids(graph)).astype(str)
    if not task.users:
        config = TableConfig(encoding=encoding, edge_weights="ignore")
        return read_edges(given, ids, graph.name, LoadingNotes(), config, None)[0]
    named = {k: v for k, v in graph._flags.items() if k in ("user_column", "item_column")}
    config_of_rows = InteractionConfig(**named if not isinstance(given, np.ndarray) else {})
    listed = read_interactions(given, dataclasses.replace(config_of_rows, encoding=encoding), what)
    if (rows := ids.get_indexer(listed.ids)).min() < 0:
        raise InputError(f"{what} has {node_ids(listed)[rows.argmin()]}, whom {graph.name} lacks")
    return rows[listed.edges]
