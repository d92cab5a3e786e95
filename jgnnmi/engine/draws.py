"""A study's splits, all drawn and checked before anything is trained, and the shadows' splits."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.data.tables.members import member_mask
from jgnnmi.engine.configs import Attacking, Drawing, Snowballing
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.memory import check_room
from jgnnmi.registry import Choice
from jgnnmi.seeds import Identity, seeded_rng
from jgnnmi.splits.exchangeability import Verdict, known_verdict, tested_verdict
from jgnnmi.splits.registry import SAMPLERS, checked_split
from jgnnmi.splits.samplers import RandomByLabelling, Sampler, member_budget
from jgnnmi.splits.split import Split
from jgnnmi.splits.strata import is_stratified, stratified_part

_PRIOR_DRAWS, _TESTED_DRAWS = 100, 10

AttackSplits = list[tuple[np.ndarray, np.ndarray]]


@dataclasses.dataclass(frozen=True, eq=False)
class Sampling:
    """One way to draw `budget` members, or at most that many.

    Attributes:
        graph: It has the task's examples as its nodes.
        repeatable: Whether the sampler's name and fields say all that it does.
        given: Whether the targets' splits came from a user, so that only the shadows' are drawn.
    """

    graph: Graph
    name: str
    sampler: Sampler
    fraction: float
    budget: int
    seed: int
    repeatable: bool
    given: bool = False

    def rng(self, purpose: str, index: int) -> np.random.Generator:
        return seeded_rng(self.seed, purpose, self.name, self.fraction, index)

    def draw(self, purpose: str, index: int) -> Split:
        """Independent of the splits for any other purpose. Shadows on random halves are paired."""
        halves = self.sampler.uniform and self.budget == self.graph.num_nodes // 2
        if not (halves and purpose == "shadow"):
            return self.split_from(self.rng(purpose, index))
        places = self.rng(purpose, index // 2).permutation(self.graph.num_nodes)
        return Split.induced(self.graph, places // self.budget == index % 2)

    def split_from(self, rng: np.random.Generator) -> Split:
        split = self.sampler(rng, self.graph, self.budget)
        return checked_split(self.name, split, self.graph, self.budget)

    def split_of(self, rng: np.random.Generator, members: np.ndarray) -> Split:
        """A split of the members that an attack has chosen for a shadow."""
        members = np.array(members)
        if members.dtype != bool or members.shape != self.graph.labels.shape or not members.any():
            raise InputError(
                "a shadow's members must be a Boolean mask of the nodes, with some set"
            )
        split = self.sampler.split_of(rng, self.graph, members)
        return checked_split(self.name, split, self.graph, self.graph.num_nodes)

    @functools.cached_property
    def prior(self) -> np.ndarray:
        """How often each node is a member."""
        if (known := self.sampler.chances(self.graph, self.budget)) is not None:
            return known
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
    def exchangeability(self) -> Verdict:
        """Whether the members of its cell are exchangeable with the non-members."""
        sampling = self.sampling
        if sampling.given:  # such splits may depend on each other, as folds do
            return tested_verdict(sampling.graph, [self.split.members])
        fresh = (sampling.draw("exchangeability", index).members for index in range(_TESTED_DRAWS))
        return known_verdict(sampling.sampler) or tested_verdict(sampling.graph, list(fresh))


def sampling_of(
    graph: Graph, config: Snowballing, choice: Choice, fraction: float, budget: int
) -> Sampling:
    named = SAMPLERS.resolve(choice)
    sampler = config.configured(named.instance)
    return Sampling(graph, named.name, sampler, fraction, budget, config.seed, named.repeatable)


def sampling_like(graph: Graph, config: Attacking, choice: Choice, members: np.ndarray) -> Sampling:
    """Draws as many members as these, and under `random` as many with a label."""
    sampling = sampling_of(graph, config, choice, float(members.mean()), int(members.sum()))
    labelled = graph.labels != UNLABELLED
    if sampling.sampler.uniform and not labelled.all():
        like_target = RandomByLabelling(int(labelled[members].sum()))
        sampling = dataclasses.replace(sampling, sampler=like_target)
    return dataclasses.replace(sampling, given=True)


def draw_splits(
    graph: Graph, config: Drawing, splits: Sequence[Any] | None, notes: Notes
) -> list[list[Draw]]:
    if splits is not None:
        notes.tell("the splits were given; shadows, blind models and the prior draw uniformly")
        return [_given_cell(graph, config, splits)]
    cells = [(fraction, name) for fraction in config.train_fractions for name in config.samplers]
    each_split = graph.num_nodes + 8 * config.attack_splits * np.sum(graph.labels != UNLABELLED)
    check_room(len(cells) * config.splits * float(each_split), "so many splits and attack_splits")
    drawn = [draw_cell(graph, config, *cell) for cell in cells]
    for draws in drawn:
        _note_shortfall(draws, notes)
    return drawn


def _given_cell(graph: Graph, config: Attacking, splits: Sequence[Any]) -> list[Draw]:
    def as_split(given: Any) -> Split:
        if isinstance(given, Split):
            return checked_split("given", given, graph, graph.num_nodes)
        return Split.induced(graph, member_mask(graph, given))

    given = list(map(as_split, [splits] if isinstance(splits, Split) else splits))
    if not given:
        raise InputError("splits must hold at least one split")
    like_first = sampling_like(graph, config, "random", given[0].members)
    sampling, draws = dataclasses.replace(like_first, name="given"), []
    for index, split in enumerate(given):
        rng = sampling.rng("split", index)
        parts = plan_attack_splits(rng, graph, split, config, f"split {index}", True)
        draws.append(Draw(sampling, index, split, parts))
    return draws


def draw_cell(graph: Graph, config: Drawing, fraction: float, choice: Choice) -> list[Draw]:
    sampling = sampling_of(
        graph, config, choice, fraction, member_budget(fraction, graph.num_nodes)
    )
    draws = []
    for index in range(config.splits):
        rng = sampling.rng("split", index)
        split, stratified = sampling.split_from(rng), sampling.sampler.stratified is not False
        title = f"a {sampling.name} split at a train fraction of {fraction}"
        parts = plan_attack_splits(rng, graph, split, config, title, stratified)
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
    """Checks and seeds the attacker's splits, and returns the function that makes them.

    That is called later, so that scikit-learn loads while the targets train.
    """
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


def _note_shortfall(draws: list[Draw], notes: Notes) -> None:
    sampling = draws[0].sampling
    short = [draw.split.share for draw in draws if draw.split.members.sum() < sampling.budget]
    if short and sampling.sampler.when_short:
        notes.warn(
            f"{sampling.graph.name}: {len(short)} of {len(draws)} splits have {np.mean(short):.1%} "
            f"of the nodes instead of {sampling.fraction:.1%} (see train_share), since "
            f"{sampling.sampler.when_short}"
        )


def target_identity(sampling: Sampling, setting: str, names: Mapping[str, Any]) -> Identity:
    """A target's seed. No setting of its method moves it, so cells that differ in one pair up."""
    place = setting, sampling.fraction, sampling.name, names["model"], names["epsilon"]
    return sampling.seed, *place, names["split"], names["seed"]
