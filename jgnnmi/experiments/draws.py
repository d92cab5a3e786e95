"""A study's splits, all drawn and checked before anything is trained, and the shadows' splits."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.data.members import member_mask
from jgnnmi.errors import InputError
from jgnnmi.experiments.config import PUBLISHED_SAMPLERS, StudyConfig
from jgnnmi.experiments.planning import Notes
from jgnnmi.experiments.settings import Attacking
from jgnnmi.memory import check_room
from jgnnmi.options import Own
from jgnnmi.seeding import seeded_rng
from jgnnmi.splits.exchangeability import Verdict, known_verdict, tested_verdict
from jgnnmi.splits.samplers import (
    OwnSampler,
    PerClass,
    RandomByLabelling,
    RandomNodes,
    Sampler,
    Snowball,
    member_budget,
)
from jgnnmi.splits.split import Split, induced_edges
from jgnnmi.splits.strata import is_stratified, stratified_part

_PRIOR_DRAWS, _TESTED_DRAWS = 100, 10

AttackSplits = list[tuple[np.ndarray, np.ndarray]]


@dataclasses.dataclass(frozen=True, eq=False)
class Sampling:
    """One way to draw `budget` members, or at most that many.

    Attributes:
        given: Whether the targets' splits came from a user, so that only the shadows' are drawn.
    """

    graph: Graph
    name: str
    sampler: Sampler
    fraction: float
    budget: int
    seed: int
    given: bool = False

    def rng(self, purpose: str, index: int) -> np.random.Generator:
        return seeded_rng(self.seed, purpose, self.name, self.fraction, index)

    def draw(self, purpose: str, index: int) -> Split:
        """Independent of the splits for any other purpose. Shadows on random halves are paired."""
        halves = self.sampler == RandomNodes() and self.budget == self.graph.num_nodes // 2
        if not (halves and purpose == "shadow"):
            return self.sampler(self.rng(purpose, index), self.graph, self.budget)
        places = self.rng(purpose, index // 2).permutation(self.graph.num_nodes)
        members = places // self.budget == index % 2
        return Split(members, induced_edges(self.graph, members))

    @functools.cached_property
    def prior(self) -> np.ndarray:
        """How often each node is a member."""
        if self.sampler == RandomNodes():
            return np.full(self.graph.num_nodes, self.budget / self.graph.num_nodes)
        return sum(self.draw("prior", i).members for i in range(_PRIOR_DRAWS)) / _PRIOR_DRAWS  # type: ignore[return-value]


@dataclasses.dataclass(frozen=True, eq=False)
class Draw:
    """One split of a cell. All models and settings get the same ones, so comparisons pair up."""

    sampling: Sampling
    index: int
    split: Split
    cut_attack_splits: Callable[[], AttackSplits]

    @functools.cached_property
    def attack_splits(self) -> AttackSplits:
        """For each repeat, the nodes whose membership an attacker may be told, and those scored."""
        return self.cut_attack_splits()

    @functools.cached_property
    def verdict(self) -> Verdict:
        """Whether the members of its cell are exchangeable with the non-members."""
        sampling = self.sampling
        if sampling.given:  # such splits may depend on each other, as folds do
            return tested_verdict(sampling.graph, [self.split.members])
        fresh = (sampling.draw("exchangeability", index).members for index in range(_TESTED_DRAWS))
        return known_verdict(sampling.sampler) or tested_verdict(sampling.graph, list(fresh))


def sampling_of(
    graph: Graph, config: Attacking, name: str, fraction: float, budget: int
) -> Sampling:
    samplers: dict[str, Sampler] = {
        "random": RandomNodes(),
        "snowball": Snowball(
            config.snowball_seeds, config.snowball_neighbours, config.snowball_restart
        ),
        "per_class": PerClass(),
    }
    sampler = OwnSampler(name, name.thing) if isinstance(name, Own) else samplers[name]
    return Sampling(graph, str(name), sampler, fraction, budget, config.seed)


def sampling_like(graph: Graph, config: Attacking, name: str, members: np.ndarray) -> Sampling:
    """For shadows of given members: as many, and under `random` as many with a label."""
    sampling = sampling_of(graph, config, name, float(members.mean()), int(members.sum()))
    labelled = graph.labels != UNLABELLED
    if name == "random" and not labelled.all():
        like_target = RandomByLabelling(int(labelled[members].sum()))
        sampling = dataclasses.replace(sampling, sampler=like_target)
    return dataclasses.replace(sampling, given=True)


def draw_cells(
    graph: Graph, config: StudyConfig, splits: Sequence[Any] | None, notes: Notes
) -> list[list[Draw]]:
    if splits is not None:
        notes.tell("the splits were given; shadows, blind models and the prior draw uniformly")
        return [_given_cell(graph, config, splits)]
    cells = [(fraction, name) for fraction in config.train_fractions for name in config.samplers]
    each_split = graph.num_nodes + 8 * config.attack_splits * np.sum(graph.labels != UNLABELLED)
    check_room(len(cells) * config.splits * float(each_split), "so many splits and attack_splits")
    drawn = [draw_cell(graph, config, *cell) for cell in cells]
    for note in filter(None, map(_shortfall_note, drawn)):
        notes.warn(note)
    return drawn


def _given_cell(graph: Graph, config: StudyConfig, splits: Sequence[Any]) -> list[Draw]:
    masks = [member_mask(graph, members) for members in splits]
    if not masks:
        raise InputError("splits must hold at least one split")
    like_first = sampling_like(graph, config, "random", masks[0])
    sampling, draws = dataclasses.replace(like_first, name="given"), []
    for index, members in enumerate(masks):
        split, rng = Split(members, induced_edges(graph, members)), sampling.rng("split", index)
        parts = plan_attack_splits(rng, graph, split, config, f"split {index}", True)
        draws.append(Draw(sampling, index, split, parts))
    return draws


def draw_cell(graph: Graph, config: StudyConfig, fraction: float, name: str) -> list[Draw]:
    sampling = sampling_of(graph, config, name, fraction, member_budget(fraction, graph.num_nodes))
    draws = []
    for index in range(config.splits):
        rng = sampling.rng("split", index)
        split = sampling.sampler(rng, graph, sampling.budget)
        title = f"a {name} split at a train fraction of {fraction}"
        parts = plan_attack_splits(rng, graph, split, config, title, name not in PUBLISHED_SAMPLERS)
        draws.append(Draw(sampling, index, split, parts))
    return draws


def plan_attack_splits(
    rng: np.random.Generator,
    graph: Graph,
    split: Split,
    config: Attacking,
    title: str,
    may_be_stratified: bool,
) -> Callable[[], AttackSplits]:
    """Checks and seeds them now. They are cut later, so that scikit-learn loads during training."""
    compared = True if split.compared is None else split.compared
    nodes = np.flatnonzero((graph.labels != UNLABELLED) & compared)
    membership, share = split.members[nodes], config.scored_share
    # So that both parts hold a member and a non-member.
    fewest = int(np.ceil(1 / min(share, 1 - share) - 1e-9))
    if min(membership.sum(), (~membership).sum()) < fewest:
        raise InputError(
            f"{title} has {membership.sum()} labelled members and {(~membership).sum()} "
            f"non-members; the attacker's {100 - 100 * share:g}/{100 * share:g} split needs "
            f"{fewest} of each"
        )
    states = rng.integers(2**32, size=config.attack_splits)

    def cut() -> AttackSplits:
        classes = graph.labels[nodes]
        if may_be_stratified and is_stratified(classes, membership):
            masks = (stratified_part(state, classes, membership, share) for state in states)
            return [(nodes[~scored], nodes[scored]) for scored in masks]

        from sklearn.model_selection import train_test_split

        stratified = functools.partial(train_test_split, test_size=share, stratify=membership)
        return [stratified(nodes, random_state=state) for state in states]

    return cut


def _shortfall_note(draws: list[Draw]) -> str | None:
    """Says so if snowball stopped short of the train fraction."""
    sampling = draws[0].sampling
    short = [draw.split.share for draw in draws if draw.split.members.sum() < sampling.budget]
    if not short or sampling.name != "snowball":
        return None
    return (
        f"{sampling.graph.name}: snowball ran dry in {len(short)} of {len(draws)} splits, at "
        f"{np.mean(short):.1%} of the nodes instead of {sampling.fraction:.1%} (see train_share); "
        "study's snowball_restart goes on from new seeds"
    )
