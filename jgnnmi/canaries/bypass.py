"""A check that a method reads what it protects through its mechanisms alone."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from jgnnmi.canaries.game import PrivateMethod
from jgnnmi.canaries.inspections import Inspection, query_job
from jgnnmi.canaries.whole_method import canary_data, visible
from jgnnmi.privacy.protocol import GRADIENTS, SUMS
from jgnnmi.seeds import Randomness
from jgnnmi.training.jobs import stream

_DROWNING = 1e12  # times the sensitivity, so that float32 rounds the signal away
_ROUNDING = 1e-5
_WEIGHTS = "the weights"


def bypass_inspection(private: PrivateMethod) -> Inspection | None:
    """Under noise that drowns all that passes through it, a canary must leave no trace."""
    mechanisms: Any = private.guarantee.mechanisms
    what = "a node" if private.hides_nodes else "an edge"

    def traces(role: str | None) -> Iterator[str]:
        loud = {
            module: m.with_multiplier(_DROWNING) if role in (None, m.role) else m
            for module, m in mechanisms.items()
        }
        guarantee = dataclasses.replace(private.guarantee, mechanisms=loud)
        without, within = _seen(dataclasses.replace(private, guarantee=guarantee))
        for name, usual in without.items():
            if not np.allclose(within[name], usual, _ROUNDING, _ROUNDING, equal_nan=True):
                yield name

    def inspect() -> str:
        for name in traces(None):
            return f"{what} reaches {name} without passing through a mechanism"
        # The noise on a node's own sum does not hide that node.
        if private.hides_nodes and private.guarantee.used(SUMS) and _WEIGHTS in traces(GRADIENTS):
            return f"a node's own noisy sum reaches {_WEIGHTS} without passing through DP-SGD"
        return ""

    return inspect if all(m.gaussian for m in mechanisms.values()) else None


def _seen(private: PrivateMethod) -> list[dict[str, np.ndarray]]:
    """A training and a later query, without the canary and with it, under the same keys."""
    datasets = [canary_data(private, np.array([included])) for included in (False, True)]
    seen = []
    for data, outcome in stream(private.trainings(datasets, lambda: Randomness.seeded("bypass"))):
        secret = Randomness.seeded("bypass", "query").secret
        ((_, logits),) = stream([query_job(private, data, outcome.weights, secret)])
        later = outcome._replace(weights={}, logits=logits)
        silent = outcome._replace(logits=np.zeros_like(logits))
        parts = {"fit": outcome, "predict": later, _WEIGHTS: silent}
        seen.append({name: visible(private, 1, part) for name, part in parts.items()})
    return seen
