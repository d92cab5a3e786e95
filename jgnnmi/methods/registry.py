"""The methods by name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jgnnmi.methods.plain import GatMethod, GcnMethod, MlpMethod, SageMethod
from jgnnmi.methods.protocol import Method

METHODS: dict[str, type[Any]] = {
    "gcn": GcnMethod,
    "sage": SageMethod,
    "gat": GatMethod,
    "mlp": MlpMethod,
}


def build_method(name: str, classes: int, overrides: Mapping[str, Any]) -> Method:
    """The method with its published defaults, and those of the overrides that it has."""
    fields = {field.name for field in dataclasses.fields(METHODS[name])}
    return METHODS[name](classes=classes, **{k: v for k, v in overrides.items() if k in fields})
