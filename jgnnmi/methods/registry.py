"""The methods by name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jgnnmi.methods import own
from jgnnmi.methods.gap import EdgePrivateGap, Gap, NodePrivateGap
from jgnnmi.methods.mlp import Mlp, NodePrivateMlp
from jgnnmi.methods.plain import GatMethod, GcnMethod, SageMethod
from jgnnmi.methods.protocol import Method
from jgnnmi.methods.sage import EdgePrivateSage, NodePrivateSage, Sage
from jgnnmi.options import Own

# Raise it when any method or sampler changes by more than rounding; saved shadows are then stale.
REVISION = 1

METHODS: dict[str, type[Any]] = {
    "gcn": GcnMethod,
    "sage": SageMethod,
    "gat": GatMethod,
    "mlp": Mlp,
    "gap_inf": Gap,
    "gap_edp": EdgePrivateGap,
    "gap_ndp": NodePrivateGap,
    "sage_inf": Sage,
    "sage_edp": EdgePrivateSage,
    "sage_ndp": NodePrivateSage,
    "mlp_dp": NodePrivateMlp,
}


def setting_names(name: str) -> set[str]:
    if isinstance(name, Own):
        return set(own.SETTINGS)
    return {field.name for field in dataclasses.fields(METHODS[name])}


def settings_of(method: Method) -> dict[str, Any]:
    return dict(vars(method))


def build_method(name: str, classes: int, overrides: Mapping[str, Any]) -> Method:
    """The method with its published defaults, and those of the overrides that it has."""
    settings = {k: v for k, v in overrides.items() if k in setting_names(name)}
    if isinstance(name, Own):
        return own.OwnMethod(classes=classes, module=name.thing, **settings)
    return METHODS[name](classes=classes, **settings)
