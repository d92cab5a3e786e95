"""Which setting an audited model was trained in. Shadows of the other one weaken every attack."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from jgnnmi.attacks.signals import log_odds
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.pools import Pools
from jgnnmi.engine.targets import trained
from jgnnmi.errors import InputError
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.training.sweeping import stream

PROBES = 2

_LEAST_EFFECT = 0.1  # of what tells two probes apart, the share that is their setting's doing
_LEAST_DISTANCE = 0.01  # in ranks from 0 to 1
_UNCLEAR = (0.35, 0.65)

# For a setting, the logits of models that were trained in it on the audited model's own members.
Probe = Callable[[str], Sequence[np.ndarray]]


def fitting_setting(logits: np.ndarray, labels: np.ndarray, probe: Probe, notes: Notes) -> str:
    """Places the model on the line from inductive probes, at 0, to transductive ones, at 1.

    Nodes are ranked by confidence, so its scale does not matter. Each product takes its two factors
    from different probes, so their randomness cancels.
    """

    def ranks(logits: np.ndarray) -> np.ndarray:
        return pd.Series(log_odds(logits, labels)[labels != UNLABELLED]).rank(pct=True).to_numpy()

    inductive = np.array(list(map(ranks, probe("inductive"))))
    try:
        steps = np.array(list(map(ranks, probe("transductive")))) - inductive
    except InputError:
        raise
    except Exception as error:  # a user's training may raise anything on labels of -1
        notes.doubt(
            f"setting was not given, and transductive training fails with {error!r}; the shadows "
            "are inductive, and understate the leak if the model saw the non-members in training, "
            "so give setting"
        )
        return "inductive"
    effect = np.mean(steps[0] * steps[1])
    if not effect > max(_LEAST_EFFECT * np.mean(steps**2), _LEAST_DISTANCE**2):
        notes.tell("setting was not given; both train alike here, so the shadows are inductive")
        return "inductive"
    place = np.mean((ranks(logits) - inductive) * steps[::-1]) / effect
    if _UNCLEAR[0] < place < _UNCLEAR[1]:
        notes.doubt(
            "setting was not given, and the model fits inductive and transductive training about "
            "equally; the shadows are inductive, and understate the leak if the model saw the "
            "non-members in training, so give setting"
        )
        return "inductive"
    found = "transductive" if place > 0.5 else "inductive"
    (notes.warn if place > 0.5 else notes.tell)(
        f"setting was not given; the model fits {found} training better, so the shadows are {found}"
    )
    return found


def probes(pools: Pools, split: Split, query: QueryGraph) -> list[np.ndarray]:
    identities = (pools.identity("probe", index) for index in range(PROBES))
    targets = [pools.target(split, identity) for identity in identities]
    models = trained(pools.querier, targets, None)
    answers = stream(model.job(None, query) for _, model in models)
    return [np.nan_to_num(logits[: len(query.degrees)]) for _, logits in answers]
