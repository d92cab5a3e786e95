"""Models trained as a target is, on other splits: the shadows, and the blind control's models."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jgnnmi.attacks.protocol import Outputs, Shadow
from jgnnmi.data.graph import fingerprint
from jgnnmi.experiments.draws import Sampling
from jgnnmi.experiments.planning import Notes
from jgnnmi.experiments.recording import digest_of
from jgnnmi.experiments.settings import Attacking
from jgnnmi.memory import check_room
from jgnnmi.methods.preparation import (
    Request,
    Task,
    largest_sizes,
    membership_task,
    training_jobs,
)
from jgnnmi.methods.protocol import Method
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.methods.registry import REVISION, settings_of
from jgnnmi.methods.scaling import Scaler
from jgnnmi.options import Own
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.results.pools import PooledModel, PoolFolder
from jgnnmi.seeding import Identity, Randomness
from jgnnmi.splits.samplers import OwnSampler
from jgnnmi.splits.split import Split, query_graph
from jgnnmi.training.hosts import check_hosts_agree, is_writer
from jgnnmi.training.sweeping import Job, stream

# A block's splits decide its shapes and its noise, so no model depends on the size of the pool.
_BLOCK = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Recipe:
    """How a cell's targets are made."""

    sampling: Sampling
    setting: str
    model: str
    method: Method
    budget: Budget | None
    scaler: Scaler | None = None

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        sampling, scaler = self.sampling, self.scaler
        is_scaled = scaler and scaler(sampling.graph.features)
        return {
            **({"scaling": digest_of(scaler.ranges)} if scaler and is_scaled else {}),
            "data_sha256": fingerprint(sampling.graph),
            "seed": sampling.seed,
            "sampler": {"name": sampling.name, **vars(sampling.sampler)},
            "train_fraction": sampling.fraction,
            "members": sampling.budget,
            "setting": self.setting,
            "model": {"name": self.model, "revision": REVISION, **settings_of(self.method)},
            "privacy": self.budget and {k: str(v) for k, v in vars(self.budget).items()},
        }

    def identity(self, purpose: str, index: int) -> Identity:
        sampling, epsilon = self.sampling, self.budget and self.budget.epsilon
        cell = sampling.name, sampling.fraction, self.setting, self.model, str(epsilon)
        return sampling.seed, purpose, *cell, index


def pool_parent(config: Attacking, out: str | os.PathLike[str] | None) -> Path | None:
    if config.shadow_dir:
        return Path(config.shadow_dir).expanduser()
    return None if out is None else Path(out, "shadows").expanduser()


class Pool:
    """The first `size` models for a purpose: loaded where they are saved, and else trained."""

    def __init__(
        self,
        recipe: Recipe,
        purpose: str,
        size: int,
        querier: Querier,
        parent: Path | None,
        chunk_size: int | None,
    ) -> None:
        self._recipe, self._purpose, self._querier = recipe, purpose, querier
        self._block = functools.cache(self._draw_block)
        folder = None
        graph = querier.graph
        check_room(
            4.0 * size * graph.num_nodes * graph.num_classes, f"the outputs of {size} shadows"
        )
        # No hash can tell whether a user's own code has changed, so its models are never reused.
        own = isinstance(recipe.model, Own) or isinstance(recipe.sampling.sampler, OwnSampler)
        if parent and size and not own:
            folder = PoolFolder(parent, {**recipe.facts, "purpose": purpose})
        found = {i: model for i in range(size) if folder and (model := folder.load(i))}
        check_hosts_agree(repr(list(found)), "the shadows that they have saved")
        missing = [index for index in range(size) if index not in found]
        for index, outcome in stream(self._jobs(missing, chunk_size)):
            split = self._block(index // _BLOCK)[0][index % _BLOCK]
            found[index] = PooledModel(split, outcome.weights, outcome.diverged)
            if folder and is_writer():
                folder.save(index, found[index])
        self._models = [found[index] for index in range(size)]

    def outputs(self, index: int, split: Split, edge_access: str) -> Outputs | None:
        """One model's answer on the query graph of `split`, or None if it diverged."""
        return next(self._outputs([(index, split)], edge_access))

    def shadows(self, edge_access: str, notes: Notes) -> list[Shadow]:
        """Each is queried on the graph of its own split."""
        splits = [model.split for model in self._models]
        answers = self._outputs(list(enumerate(splits)), edge_access)
        shadows = [Shadow(o, s.members) for o, s in zip(answers, splits, strict=True) if o]
        if lost := len(splits) - len(shadows):
            notes.warn(f"{self._recipe.model}: {lost} of {len(splits)} shadows diverged, unused")
        return shadows

    def _outputs(
        self, asked: Sequence[tuple[int, Split]], edge_access: str
    ) -> Iterator[Outputs | None]:
        def job(index: int, split: Split) -> Job[Any]:
            model, graph = (
                self._trained(index),
                query_graph(self._querier.graph, split, edge_access),
            )
            return model.job((index, model, graph), graph)

        for (index, model, graph), padded in stream(job(*pair) for pair in asked):
            logits = None if self._models[index].diverged else model.finite_logits(padded)
            yield None if logits is None else Outputs(graph, logits, model.ask)

    def _trained(self, index: int) -> TrainedModel:
        recipe = self._recipe
        guarantee = self._block(index // _BLOCK)[2] if recipe.budget else None
        identity = recipe.identity(self._purpose, index)
        weights = self._models[index].weights
        return TrainedModel(self._querier, recipe.method, weights, guarantee, identity)

    def _jobs(self, indices: list[int], chunk_size: int | None) -> Iterator[Job[int]]:
        for block in dict.fromkeys(index // _BLOCK for index in indices):
            splits, sizes, guarantee = self._block(block)
            requests = [
                Request(
                    index,
                    splits[index % _BLOCK],
                    guarantee,
                    Randomness.seeded(*self._recipe.identity(self._purpose, index)),
                )
                for index in indices
                if index // _BLOCK == block
            ]
            backend, method = self._querier.backend, self._recipe.method
            yield from training_jobs(
                method, requests, self._task, sizes, backend, chunk_size, shapes_of=splits
            )

    def _draw_block(self, block: int) -> tuple[list[Split], Sizes, Guarantee | None]:
        recipe = self._recipe
        splits = [recipe.sampling.draw(self._purpose, block * _BLOCK + i) for i in range(_BLOCK)]
        sizes = largest_sizes(map(self._task, splits))
        guarantee = recipe.method.guarantee(recipe.budget, sizes) if recipe.budget else None
        return splits, sizes, guarantee

    def _task(self, split: Split) -> Task:
        return membership_task(
            self._querier.graph, split, self._recipe.setting, self._recipe.scaler
        )
