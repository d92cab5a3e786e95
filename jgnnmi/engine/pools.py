"""Models trained as a target is, on other splits: the shadows, and the blind control's models."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import Outputs, Shadow
from jgnnmi.data.graph import fingerprint, relabelled
from jgnnmi.data.label_sets import LabelSets
from jgnnmi.defences.protocol import undefended
from jgnnmi.defences.registry import as_text
from jgnnmi.engine.draws import Sampling
from jgnnmi.engine.grid import Cell
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.recording import digest_of
from jgnnmi.engine.settings import Attacking
from jgnnmi.engine.shadow_checks import Lesson, check_trained
from jgnnmi.engine.targets import Target, answered, trained
from jgnnmi.memory import check_room
from jgnnmi.methods.family import UNNAMED_IN_POOLS
from jgnnmi.methods.functions import FunctionMethod
from jgnnmi.methods.preparation import largest_sizes, membership_task
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.methods.registry import revision_of
from jgnnmi.results.pools import PooledModel, PoolFolder
from jgnnmi.seeding import Identity, seeded_rng
from jgnnmi.splits.split import QueryGraph, Split, query_graph
from jgnnmi.training.hosts import check_hosts_agree, is_writer

# A block's splits decide its shapes and its noise, so no model depends on the size of the pool.
_BLOCK = 16


def pool_parent(config: Attacking, out: str | os.PathLike[str] | None) -> Path | None:
    if config.shadow_dir:
        return Path(config.shadow_dir).expanduser()
    return None if out is None else Path(out, "shadows").expanduser()


@dataclasses.dataclass(frozen=True, eq=False)
class Pools:
    """Makes more models like a cell's targets. Under `parent` they are saved, and found again.

    Attributes:
        audited_members: In an audit, the model's own members, which no shadow may remember.
    """

    cell: Cell
    sampling: Sampling
    setting: str
    querier: Querier
    parent: Path | None
    chunk_size: int | None
    validation: np.ndarray | None = None
    audited_members: np.ndarray | None = None

    def target(
        self, split: Split, identity: Identity, cell: Cell | None = None, **names: Any
    ) -> Target:
        return Target(cell or self.cell, split, self.setting, identity, names, self.validation)

    def identity(self, purpose: str, index: int) -> Identity:
        sampling, epsilon = self.sampling, self.cell.budget and self.cell.budget.epsilon
        cell = sampling.name, sampling.fraction, self.setting, self.cell.model, str(epsilon)
        return sampling.seed, purpose, *cell, index

    def models(self, purpose: str, size: int) -> list[tuple[Split, TrainedModel]]:
        """The first `size` for a purpose, each with its split."""
        graph, folder = self.querier.graph, None
        check_room(
            4.0 * size * graph.num_nodes * graph.num_classes, f"the outputs of {size} shadows"
        )
        if self.parent and size and self.cell.repeatable and self.sampling.repeatable:
            folder = PoolFolder(self.parent, {**self._recipe(), "purpose": purpose})
        saved = {i: found for i in range(size) if folder and (found := folder.load(i))}
        check_hosts_agree(repr(list(saved)), "the shadows that they have saved")
        places = {
            t: i for at in range(0, size, _BLOCK) for t, i in self._block(purpose, at).items()
        }
        missing = {target for target, i in places.items() if i < size and i not in saved}
        for target, model in trained(self.querier, places, self.chunk_size, missing):
            saved[places[target]] = PooledModel(target.split, model.weights, model.diverged)
            if folder and is_writer():
                folder.save(places[target], saved[places[target]])
        return [
            (saved[i].split, target.model(self.querier, saved[i].weights, saved[i].diverged))
            for target, i in places.items()
            if i < size
        ]

    def shadows(
        self, size: int, edge_access: tuple[str, ...], notes: Notes
    ) -> dict[str, list[Shadow]]:
        """By query graph. Each is queried on that of its own split."""
        shadows = self._as_shadows(self.models("shadow", size), edge_access, notes)
        checked = shadows[edge_access[0]]
        # A traced training is a pure function of its arguments, and needs no check.
        if not self.cell.method.traced and len(checked) >= 2:
            train = functools.partial(self._answers_after_training, checked[0].outputs.graph)
            usual = Lesson(
                ("shadow", 0), checked[0].members, self.querier.graph.labels, self._label_sets
            )
            check_trained(checked, self.sampling, self.audited_members, usual, train, notes)
        return shadows

    @property
    def _label_sets(self) -> LabelSets | None:
        method = self.cell.method
        return method.label_sets if isinstance(method, FunctionMethod) else None

    def _answers_after_training(self, query: QueryGraph, lesson: Lesson) -> np.ndarray | None:
        """The logits of one model like the shadows, but of other labels; None if it diverged."""
        graph, identity = self.querier.graph, self.identity(*lesson.name)
        split = self.sampling.split_of(seeded_rng(*identity), lesson.members)
        cell = self._cell_for([split])
        if isinstance(cell.method, FunctionMethod):
            method = dataclasses.replace(cell.method, label_sets=lesson.label_sets)
            cell = dataclasses.replace(cell, method=method.for_graph(graph))
        querier = Querier(relabelled(graph, lesson.labels), self.querier.backend)
        ((_, model),) = trained(querier, [self.target(split, identity, cell)], self.chunk_size)
        ((_, found),) = answered([(None, model, {"": query})])
        return outputs.logits if (outputs := found[""]) else None

    def trainer(
        self, access: str, notes: Notes, on_trained: Callable[[], None]
    ) -> Callable[[Sequence[np.ndarray], Identity], list[Shadow]]:
        """An attack's `train_shadows`. Those depend on a target, so none is saved."""

        def train(masks: Sequence[np.ndarray], key: Identity) -> list[Shadow]:
            identities = [(*self.identity("chosen", at), *key) for at in range(len(masks))]
            splits = [
                self.sampling.split_of(seeded_rng(*identity, "edges"), mask)
                for identity, mask in zip(identities, masks, strict=True)
            ]
            if not splits:
                return []
            cell = self._cell_for(splits)
            targets = [self.target(s, i, cell) for s, i in zip(splits, identities, strict=True)]
            models = []
            for target, model in trained(self.querier, targets, self.chunk_size):
                models.append((target.split, model))
                on_trained()
            return self._as_shadows(models, (access,), notes)[access]

        return train

    def _as_shadows(
        self, models: list[tuple[Split, TrainedModel]], edge_access: tuple[str, ...], notes: Notes
    ) -> dict[str, list[Shadow]]:
        size, shadows = len(models), {access: list[Shadow]() for access in edge_access}
        for split, outputs in self.answers(models, edge_access):
            for access, answer in outputs.items():
                shadows[access] += [Shadow(answer, split.members.copy())] if answer else []
        for lost in filter(None, (size - len(sound) for sound in shadows.values())):
            notes.warn(f"{self.cell.model}: {lost} of {size} shadows diverged, unused")
        return shadows

    def answers(
        self, asked: list[tuple[Split, TrainedModel]], edge_access: tuple[str, ...]
    ) -> Iterator[tuple[Split, Mapping[str, Outputs | None]]]:
        """Each model's outputs on the query graphs of the split beside it."""
        return answered(
            (split, model, {a: query_graph(self.querier.graph, split, a) for a in edge_access})
            for split, model in asked
        )

    def _block(self, purpose: str, start: int) -> dict[Target, int]:
        splits = {i: self.sampling.draw(purpose, i) for i in range(start, start + _BLOCK)}
        cell = self._cell_for(list(splits.values()))
        return {
            self.target(s, self.identity(purpose, i), cell, block=start): i
            for i, s in splits.items()
        }

    def _cell_for(self, splits: list[Split]) -> Cell:
        tasks = (
            membership_task(self.querier.graph, split, self.setting, None, self.validation)
            for split in splits
        )
        return self.cell.resized(largest_sizes(tasks))

    def _recipe(self) -> dict[str, Any]:
        """All that decides the models."""
        cell, sampling, scaler = self.cell, self.sampling, self.cell.scaler
        is_scaled = scaler and scaler(sampling.graph.features)
        method, defence = undefended(cell.method)
        settings = {k: v for k, v in vars(method).items() if (k, v) not in UNNAMED_IN_POOLS.items()}
        return {
            **({"scaling": digest_of(scaler.ranges)} if scaler and is_scaled else {}),
            **({"defence": as_text(defence)} if defence.parts else {}),
            **({} if self.validation is None else {"validation": digest_of(self.validation)}),
            "data_sha256": fingerprint(self.querier.graph),
            "seed": sampling.seed,
            "sampler": {"name": sampling.name, **vars(sampling.sampler)},
            "train_fraction": sampling.fraction,
            "members": sampling.budget,
            "setting": self.setting,
            "model": {"name": cell.model, "revision": revision_of(method), **settings},
            "privacy": cell.budget and {k: str(v) for k, v in vars(cell.budget).items()},
        }
