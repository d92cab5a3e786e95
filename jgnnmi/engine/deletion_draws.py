"""The splits of a deletion: every training shares its members, but for some candidates."""

import dataclasses
import functools

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.engine.configs import Attacking
from jgnnmi.engine.draws import Draw, Sampling, plan_attack_splits
from jgnnmi.errors import InputError
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.samplers import Sampler
from jgnnmi.splits.split import Split, induced_edges

FEWEST_DELETED, USUAL_DELETED = 5, 200


class _Candidates(Sampler):
    stratified = False
    exchangeable = True, "each candidate is deleted, or never seen, by a coin"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class DeletionSampling(Sampling):
    """Each split has the `kept` members, and half of the `candidates`, which are then deleted."""

    kept: np.ndarray
    candidates: np.ndarray

    def draw(self, purpose: str, index: int) -> Split:
        """In pairs, so that each candidate is deleted as often as it is never seen."""
        places = self.rng(purpose, index // 2).permutation(np.flatnonzero(self.candidates))
        return self.deleting(np.isin(np.arange(len(self.kept)), places[index % 2 :: 2]))

    def deleting(self, deleted: np.ndarray) -> Split:
        members = self.kept | deleted
        return Split(members, induced_edges(self.graph, members), self.candidates, deleted)

    @functools.cached_property
    def prior(self) -> np.ndarray:
        return self.kept + self.candidates / 2


def deletion_draws(
    examples: Graph,
    config: Attacking,
    splits: int,
    fraction: float,
    deleted: int | np.ndarray | None,
    members: np.ndarray | None = None,
) -> list[Draw]:
    """`deleted` is a number to draw; or the mask of a real deletion, which is the one split."""
    rng, labelled = seeded_rng(config.seed, "deletion"), examples.labels != UNLABELLED
    real = deleted if isinstance(deleted, np.ndarray) else np.zeros_like(labelled)
    if isinstance(deleted, np.ndarray) and not real.any():
        raise InputError("the list of the deleted is empty")
    if members is None:
        members = rng.permutation(len(labelled)) < fraction * len(labelled)
    kept = members & ~real
    others = rng.permutation(np.flatnonzero(labelled & ~kept & ~real))
    if real.any():
        count = int(np.sum(real & labelled))
        # Some stay outside, against which the remaining members are judged.
        unseen = others[: min(max(count, 2 * USUAL_DELETED - count), len(others) * 2 // 3)]
    else:
        count = deleted if isinstance(deleted, int) else min(USUAL_DELETED, len(others) // 3)
        if 2 * count >= len(others):
            raise InputError(
                f"deleting {count:,} needs over twice as many labelled examples outside the "
                f"members, and there are {len(others):,}"
            )
        unseen = others[: 2 * count]
    if min(count, len(unseen)) < FEWEST_DELETED:
        raise InputError(
            f"at least {FEWEST_DELETED} labelled examples must be deleted, and as many unseen"
        )
    candidates = real | np.isin(np.arange(len(labelled)), unseen)
    facts = (
        "deletion",
        _Candidates(),
        round(float(kept.mean()), 6),
        len(labelled),
        config.seed,
        False,
    )
    sampling = DeletionSampling(examples, *facts, kept=kept, candidates=candidates)
    drawn = (
        [sampling.deleting(real)]
        if real.any()
        else [sampling.draw("split", 2 * at) for at in range(splits)]
    )
    return [
        Draw(
            sampling,
            at,
            split,
            plan_attack_splits(rng, examples, split, config, "the deletion", False),
        )
        for at, split in enumerate(drawn)
    ]
