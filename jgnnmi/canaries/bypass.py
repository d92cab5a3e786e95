"""A check that a method reads what it protects through its mechanisms alone."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from jgnnmi.canaries.game import Suspect
from jgnnmi.canaries.inspections import Inspection, query_job
from jgnnmi.canaries.whole_method import canary_data, visible
from jgnnmi.methods.training_jobs import Request, largest_sizes, training_jobs
from jgnnmi.privacy.gaussian import Gaussian
from jgnnmi.privacy.mechanisms import PrivateSgd
from jgnnmi.privacy.sums import NoisySum
from jgnnmi.seeds import Randomness
from jgnnmi.training.jobs import stream

_DROWNING = 1e12  # times the sensitivity, which float32 then rounds away
_ROUNDING = 1e-5
_WEIGHTS = "the weights"


def bypass_inspection(suspect: Suspect) -> Inspection | None:
    """Under noise that drowns all that passes through it, a canary must leave no trace."""
    mechanisms: Any = suspect.guarantee.mechanisms

    what = "a node" if suspect.hides_nodes else "an edge"

    def traces(kind: type[Gaussian]) -> Iterator[str]:
        loud = {
            module: m.with_multiplier(_DROWNING) if isinstance(m, kind) else m
            for module, m in mechanisms.items()
        }
        guarantee = dataclasses.replace(suspect.guarantee, mechanisms=loud)
        without, within = _seen(dataclasses.replace(suspect, guarantee=guarantee))
        for name, usual in without.items():
            if not np.allclose(within[name], usual, _ROUNDING, _ROUNDING, equal_nan=True):
                yield name

    def inspect() -> str:
        for name in traces(Gaussian):
            return f"{what} reaches {name} without passing through a mechanism"
        # The noise on a node's own sum does not hide that node.
        if suspect.hides_nodes and suspect.modules(NoisySum) and _WEIGHTS in traces(PrivateSgd):
            return f"a node's own noisy sum reaches {_WEIGHTS} without passing through DP-SGD"
        return ""

    return inspect if all(isinstance(m, Gaussian) for m in mechanisms.values()) else None


def _seen(suspect: Suspect) -> list[dict[str, np.ndarray]]:
    """A training and a later query, without the canary and with it, under the same keys."""
    method, guarantee = suspect.method, suspect.guarantee
    datasets = [canary_data(suspect, np.array([included])) for included in (False, True)]
    requests = [Request(data, data, guarantee, Randomness.seeded("bypass")) for data in datasets]
    jobs = training_jobs(method, requests, lambda t: t, largest_sizes(datasets), 1)
    seen = []
    for data, outcome in stream(jobs):
        secret = Randomness.seeded("bypass", "query").secret
        ((_, logits),) = stream([query_job(suspect, data, outcome.weights, secret)])
        later = outcome._replace(weights={}, logits=logits)
        silent = outcome._replace(logits=np.zeros_like(logits))
        parts = {"fit": outcome, "predict": later, _WEIGHTS: silent}
        seen.append({name: visible(suspect, 1, part) for name, part in parts.items()})
    return seen
