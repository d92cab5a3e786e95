"""A user's own attack: a function of what an attacker sees."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import Attack, Knowledge, Outputs, Scorer
from jgnnmi.errors import InputError
from jgnnmi.tasks import NodeClassification


@dataclasses.dataclass(frozen=True, eq=False)
class FunctionAttack(Attack):
    """Calls `function(logits, labels, adjacency)`, with `shadows` too if it takes them."""

    function: Callable[..., Any]

    needs_task = NodeClassification

    @property
    def fewest_shadows(self) -> int:  # type: ignore[override]
        return 2 if "shadows" in inspect.signature(self.function).parameters else 0

    def prepare(self, knowledge: Knowledge) -> Scorer:
        def score(outputs: Outputs) -> np.ndarray:
            # Copies, since the other attacks read the same arrays afterwards.
            seen = outputs.logits.copy(), knowledge.labels, outputs.graph.adjacency.copy()
            shadows = ((s.outputs.logits.copy(), s.members.copy()) for s in knowledge.shadows)
            extra = {"shadows": list(shadows)} if self.fewest_shadows else {}
            scores = np.asarray(self.function(*seen, **extra))
            labelled = knowledge.labels >= 0
            if scores.shape != labelled.shape or scores.dtype.kind not in "biuf":
                raise InputError("an attack must return a number for each node")
            if not np.isfinite(scores[labelled]).all():
                raise InputError("an attack returned a score that is not finite")
            return scores.astype(float)

        return score
