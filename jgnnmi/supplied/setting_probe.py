"""Which setting an audited model was trained in. Shadows of the other one weaken every attack."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from jgnnmi.attacks.protocol import Outputs
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.shadows import ShadowPool
from jgnnmi.errors import InputError, TrainingError
from jgnnmi.splits.split import Split
from jgnnmi.tasks import Task
from jgnnmi.training.jobs import stream

_PROBES = 2
_LEAST_EFFECT = 0.1  # of what tells two probes apart, the share that is their setting's doing
_LEAST_DISTANCE = 0.01  # in ranks from 0 to 1
_UNCLEAR = (0.35, 0.65)

NOT_PROBED = (
    "setting was not given; the shadows are inductive, and understate the leak if the model saw "
    "the non-members in training, so give setting, or check_training"
)


def fitting_setting(
    task: Task, split: Split, model: Outputs, pool_in: Callable[[str], ShadowPool], notes: Notes
) -> str:
    """Places the model on the line from inductive probes, at 0, to transductive ones, at 1.

    A probe is a model that we train, in one setting, on the audited model's own members.
    Nodes are ranked by confidence, so its scale does not matter. Each product takes its two factors
    from different probes, so their randomness cancels.
    """

    def ranks(logits: np.ndarray) -> np.ndarray:
        signal = task.signal(np.nan_to_num(logits[: task.graph.num_nodes]))
        return pd.Series(signal[task.examples.labels != UNLABELLED]).rank(pct=True).to_numpy()

    def probes(setting: str) -> np.ndarray:
        pool = pool_in(setting)
        targets = pool.targets({pool.identity("probe", index): split for index in range(_PROBES)})
        jobs = (probe.job(None, model.graph) for _, probe in pool.trainer.trained(targets))
        return np.array([ranks(logits) for _, logits in stream(jobs)])

    inductive = probes("inductive")
    try:
        steps = probes("transductive") - inductive
    except Exception as error:  # a user's training may raise anything on labels of -1
        if isinstance(error, InputError) and not isinstance(error, TrainingError):
            raise
        notes.doubt(
            "setting was not given, and transductive training fails with "
            f"{error.__cause__ or error!r}; the shadows are inductive, and understate the leak if "
            "the model saw the non-members in training, so give setting"
        )
        return "inductive"
    effect = np.mean(steps[0] * steps[1])
    if not effect > max(_LEAST_EFFECT * np.mean(steps**2), _LEAST_DISTANCE**2):
        notes.tell("setting was not given; both train alike here, so the shadows are inductive")
        return "inductive"
    place = np.mean((ranks(model.logits) - inductive) * steps[::-1]) / effect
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
