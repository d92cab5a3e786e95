"""A graph's features in the order of a saved model's, matched by their names."""

import collections
import dataclasses
import hashlib
import json
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph, with_flags
from jgnnmi.data.notes import LoadingWarning
from jgnnmi.data.tables.feature_columns import MARK, column_of
from jgnnmi.data.tables.own_tables import Wanted
from jgnnmi.data.tables.read_options import Reading, reading_of
from jgnnmi.errors import InputError, listed

_MOST_NAMED = 4


def columns_digest(graph: Graph) -> str | None:
    """A hash of the features' names, if any, to store in place of names that may be private."""
    if graph.feature_names is None:
        return None
    names = {"names": [name.casefold() for name in graph.feature_names]}
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()


def wanted_by(model: Any) -> Wanted:
    """How tables must be read for this `SavedModel`."""
    reading = Reading(model.table_options or {}, model.date_orders or {})
    first_format = model.format_version == 1
    return Wanted(model.feature_names or (), first_format=first_format, reading=reading)


def in_models_terms(
    model: Any, graph: Graph, warn: Callable[[str], None], new_categories: bool = False
) -> Graph:
    """The graph with a `SavedModel`'s features, in its order. Unnamed ones must match as is."""
    names, wanted = model.feature_names, wanted_by(model)
    if model.names_withheld and graph.feature_names:
        raise InputError(
            "the names of this model's features are in its private file, which was not found; "
            "give private_file"
        )
    # Format 1 sorted categories as they were typed, and a release of it has no hash to show that.
    accented = wanted.first_format and not all(map(str.isascii, graph.feature_names or ()))
    differs = tuple(names) != graph.feature_names if names else not _fits(model, graph)
    if graph._rereader and (differs or accented or not reading_of(graph).covers(wanted.reading)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            first, graph = graph, graph._rereader(wanted)
        for text in (str(each.message) for each in caught if each.category is LoadingWarning):
            if text not in first.notes:  # the first reading has given the others
                warn(text)
    if names and graph.feature_names and tuple(names) != graph.feature_names:
        return _picked(graph, names, _places(names, graph, warn, new_categories))
    if graph.features.shape[1] != model.features:
        raise InputError(
            f"the model reads {model.features} features, "
            f"and {graph.name} has {graph.features.shape[1]}"
        )
    if not _fits(model, graph):
        raise InputError(
            f"the features of {graph.name} are not the model's: their columns or categories have "
            "other names, or another order"
        )
    if graph.feature_names and not (names or model.columns):
        warn("this model keeps no names of features, so only their number was checked")
    return graph


def _fits(model: Any, graph: Graph) -> bool:
    named_alike = graph.feature_names is None or model.columns in (None, columns_digest(graph))
    return graph.features.shape[1] == model.features and named_alike


def _places(
    names: Sequence[str], graph: Graph, warn: Callable[[str], None], new_categories: bool
) -> list[int]:
    """Each of the model's features among the graph's, or -1 for a category that it lacks."""
    own, places = graph.feature_names or (), [-1] * len(names)
    if (unnamed := names.count("")) and unnamed != (given := own.count("")):
        raise InputError(
            f"the model reads {unnamed} features without names, and {graph.name} has {given}"
        )
    for spelled in (str, _folded):
        free = collections.defaultdict(list)
        for at in sorted(set(range(len(own))) - set(places), reverse=True):
            free[spelled(own[at])].append(at)
        for at, name in enumerate(names):
            if places[at] < 0 and free[spelled(name)]:
                places[at] = free[spelled(name)].pop()
    absent = [name for name, place in zip(names, places, strict=True) if place < 0]
    new = [own[at] for at in sorted(set(range(len(own))) - set(places))]
    columns = set(map(_column, own))
    if lost := [name for name in absent if column_of(name) == name or _column(name) not in columns]:
        instead = f", and has {_listed(new)}" if new else ""
        raise InputError(f"{graph.name} lacks the model's {_listed(lost)}{instead}")
    lacking = {_column(name): name for name in absent if not name.endswith(MARK)}
    rivals = [name for name in new if _column(name) in lacking and not name.endswith(MARK)]
    if rivals and not new_categories:
        raise InputError(
            f"{graph.name} has {rivals[0]} and lacks {lacking[_column(rivals[0])]}, which may be "
            "renamed; nothing was charged. Give it the model's name or, if it is new, empty those "
            "cells or give predict new_categories"
        )
    if new:
        warn(f"the model does not know {_listed(new)}, which is left out")
    return places


def _picked(graph: Graph, names: Sequence[str], places: list[int]) -> Graph:
    features: Any = graph.features
    if isinstance(features, np.ndarray):
        features = np.pad(features, ((0, 0), (0, 1)))[:, places]
    else:
        blank = scipy.sparse.csr_array((graph.num_nodes, 1), dtype=np.float32)
        features = scipy.sparse.hstack([features, blank], "csr")[:, places]
    picked = dataclasses.replace(graph, features=features, feature_names=names, schema=None)
    return with_flags(picked, **graph._flags)


def _folded(name: str) -> str:
    parts = name.split("=")
    return "=".join(unicodedata.normalize("NFC", part).casefold().strip() for part in parts)


def _column(name: str) -> str:
    return column_of(_folded(name))


def _listed(names: list[str]) -> str:
    return listed([name or "unnamed features" for name in names], _MOST_NAMED)
