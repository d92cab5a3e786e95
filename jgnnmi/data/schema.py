"""What is known of a graph without reading any node: its classes, categories and ranges."""

import dataclasses
import json
import math
import numbers
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jgnnmi.data.limits import MAX_CLASSES, MAX_FEATURES
from jgnnmi.data.text import read_text
from jgnnmi.errors import InputError
from jgnnmi.options import number, whole

EVERY_NUMBER = "*"

# Entries of `Graph.inferred` that other code asks for.
CLASSES = "the classes"
CLASS_FILTER = "which nodes are kept"
COLUMNS = "which column is which"

_bound = number(lambda value: abs(value) < 3e38, "two finite numbers")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schema:
    """Facts that you declare public. Do not read them off the private rows.

    A node-level model is for release only if its classes and categories were declared, since one
    node with a rare category would show in the model's shape.

    Attributes:
        classes: Their names, or their number if the labels are 0, 1 and so on.
        categories: For each column of categories, its values.
        ranges: For a numeric column, its usual lowest and highest value, which set its scaling.
            Without names a feature is given by its number, from 0; "*" stands for all the others.
            A table's column needs one to count as declared to be numeric.
        indexed_features: How many features there are, where they are given as lists of indices.
        missing: The columns with a range in which a number may be missing, and is then marked.
    """

    classes: Sequence[str] | int | None = None
    categories: Mapping[str, Sequence[str]] | None = None
    ranges: Mapping[str, tuple[float, float]] | None = None
    indexed_features: int | None = None
    missing: Sequence[str] | None = None

    def __post_init__(self) -> None:
        classes, width = self.classes, self.indexed_features
        if isinstance(classes, numbers.Integral):
            classes = range(whole(2, MAX_CLASSES)("classes", classes))
        checked = {
            "classes": None if classes is None else _values("classes", classes),
            "categories": {k: _values(k, v) for k, v in _by_column("categories", self.categories)},
            "ranges": {k: _range(k, v) for k, v in _by_column("ranges", self.ranges)},
            "indexed_features": width and whole(1, MAX_FEATURES)("indexed_features", width),
            "missing": _values("missing", self.missing) if self.missing else None,
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def as_schema(given: Any) -> Schema:
    """From a mapping of its fields, from that as JSON, or from the path of a JSON file."""
    if isinstance(given, Schema):
        return given
    source = "the schema"
    try:
        if not isinstance(given, Mapping):
            if not str(given).lstrip().startswith("{"):
                source, given = str(given), read_text(Path(given).expanduser())
            given = json.loads(given, object_pairs_hook=_without_repeats)
        fields = {str(name).strip().lower(): value for name, value in given.items()}
        known = [field.name for field in dataclasses.fields(Schema)]
        if unknown := fields.keys() - known:
            raise InputError(f"it has {min(unknown)!r}, and may have {', '.join(known)}")
        return Schema(**fields)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"cannot read {source} as a schema's JSON object: {error}") from error


def schema_text(_: str, given: Any) -> str:
    """Parses the option `schema` into JSON text, so that a run's saved flags hold its content."""
    fields = vars(as_schema(given))
    return json.dumps({name: value for name, value in fields.items() if value})


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise InputError(f"{max(names, key=names.count)!r} stands twice")
    return dict(pairs)


def _by_column(field: str, given: Any) -> list[tuple[str, Any]]:
    if not isinstance(given or {}, Mapping):
        raise InputError(f"{field} must map each column's name to a list")
    return [(str(name).strip(), value) for name, value in (given or {}).items()]


def _values(name: str, given: Any) -> tuple[str, ...]:
    if isinstance(given, str | Mapping) or not hasattr(given, "__iter__"):
        raise InputError(f"{name} must be a list of values, not {given!r}")
    values = tuple(unicodedata.normalize("NFC", str(value).strip()) for value in given)
    if not values or "" in values or len(set(values)) < len(values):
        raise InputError(f"{name} must list its values once each, and none empty")
    return values


def _range(name: str, given: Any) -> tuple[float, float]:
    low = high = math.nan
    if not isinstance(given, str) and hasattr(given, "__len__") and len(given) == 2:
        low, high = (_bound(f"the range of {name}", end) for end in given)
    if not low < high:
        raise InputError(f"the range of {name} must be a low and a higher number, not {given!r}")
    return low, high
