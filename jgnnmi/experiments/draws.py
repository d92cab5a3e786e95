"""A study's splits, all drawn and checked before anything is trained."""

import dataclasses

import numpy as np
from sklearn.model_selection import train_test_split

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.errors import InputError
from jgnnmi.experiments.config import StudyConfig
from jgnnmi.seeding import seeded_rng
from jgnnmi.splits.samplers import Sampler, Snowball, member_budget, random_split
from jgnnmi.splits.split import Split

_SCORED_SHARE = 0.2
_FEWEST_A_SIDE = 5  # so that the scored fifth holds a member and a non-member


@dataclasses.dataclass(frozen=True, eq=False)
class Draw:
    """One split of a cell. Every model and setting gets the same ones, so comparisons are paired.

    Attributes:
        attack_splits: For each repeat, the nodes whose membership the attacker is told, and the
            nodes on which it is scored.
    """

    train_fraction: float
    sampler: str
    index: int
    split: Split
    attack_splits: list[tuple[np.ndarray, np.ndarray]]


def draw_cell(graph: Graph, config: StudyConfig, fraction: float, name: str) -> list[Draw]:
    samplers: dict[str, Sampler] = {
        "random": random_split,
        "snowball": Snowball(
            config.snowball_seeds, config.snowball_neighbours, config.snowball_restart
        ),
    }
    budget = member_budget(fraction, graph.num_nodes)
    labelled = np.flatnonzero(graph.labels != UNLABELLED)
    draws = []
    for index in range(config.splits):
        rng = seeded_rng(config.seed, "split", name, fraction, index)
        split = samplers[name](rng, graph, budget)
        membership = split.members[labelled]
        if min(membership.sum(), (~membership).sum()) < _FEWEST_A_SIDE:
            raise InputError(
                f"a {name} split at a train fraction of {fraction} has {membership.sum()} labelled "
                f"members and {(~membership).sum()} non-members; the attacker's 80/20 split needs "
                f"{_FEWEST_A_SIDE} of each"
            )
        attack_splits = [
            train_test_split(
                labelled, test_size=_SCORED_SHARE, stratify=membership, random_state=state
            )
            for state in rng.integers(2**32, size=config.attack_splits)
        ]
        draws.append(Draw(fraction, name, index, split, attack_splits))
    return draws


def shortfall_note(graph: Graph, draws: list[Draw]) -> str | None:
    """Says so if the sampler stopped short of the train fraction."""
    fraction = draws[0].train_fraction
    budget = member_budget(fraction, graph.num_nodes)
    short = [draw.split.share for draw in draws if draw.split.members.sum() < budget]
    if not short:
        return None
    return (
        f"{graph.name}: {draws[0].sampler} ran dry in {len(short)} of {len(draws)} splits, at "
        f"{np.mean(short):.1%} of the nodes instead of {fraction:.1%} (see train_share); "
        "study's snowball_restart goes on from new seeds"
    )
