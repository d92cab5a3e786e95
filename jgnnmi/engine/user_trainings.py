"""A user's trainings may take hours. So each is kept, as its answers, and is never run twice."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import time
import warnings
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from jgnnmi.adapters.beside_torch import leave_room_for_torch, seeded_torch
from jgnnmi.adapters.code_digest import code_digest, own_modules
from jgnnmi.attacks.protocol import AnyAttack
from jgnnmi.attacks.weights import input_matrices
from jgnnmi.data.graph import fingerprint
from jgnnmi.defences.protocol import (
    Combined,
    answers,
    changes_training,
    defining,
    undefended,
    without_answers,
)
from jgnnmi.defences.registry import as_text, is_ours
from jgnnmi.engine.attack_plan import Trial
from jgnnmi.engine.configs import UsersTrainings
from jgnnmi.engine.executors import outcomes
from jgnnmi.engine.internals import parameters_of
from jgnnmi.engine.results_folder import digest_of
from jgnnmi.engine.targets import Target, Trainer, query_of
from jgnnmi.errors import InputError, TrainingError
from jgnnmi.keys import as_key
from jgnnmi.methods.functions import sources_of
from jgnnmi.methods.trained_model import TrainedModel
from jgnnmi.results.kept_answers import Answered, AnswerFolder
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks import Task
from jgnnmi.tasks.registry import task_facts
from jgnnmi.training.hosts import check_hosts_agree, is_writer
from jgnnmi.training.jobs import Job, Tag, stream

NOTHING_TO_EXECUTE = "executor runs a training function of your own, and none was given"
_NOT_ASKED = "a kept training was not asked what these attacks need, so it is run anew"


class Store:
    """Where one command's trainings by a user's code run, and are kept.

    Args:
        config: Its name for the code, and its limit on a training's time.
        parent: The folder of the shadows. Without one, they are kept until the command ends.
        executor: Without one, they run here, in turn.
    """

    def __init__(
        self, config: UsersTrainings, parent: Path | None, executor: Executor | None
    ) -> None:
        if executor is not None and not callable(getattr(executor, "submit", None)):
            raise InputError("executor must be a concurrent.futures.Executor")
        # Dask's client is no executor, and has one.
        self.executor = getattr(executor, "get_executor", lambda: executor)()
        self.config, self.parent = config, parent
        self._in_memory: dict[Any, list[Answered]] = collections.defaultdict(list)
        self._digests: dict[tuple[int, ...], tuple[Any, str]] = {}

    def trainer(
        self, plain: Trainer, trials: Iterable[Trial], edge_access: Sequence[str]
    ) -> Trainer:
        """One that keeps answers, if the attacks say beforehand what they will ask."""
        attacks, graph = [trial.attack for trial in trials], plain.task.graph
        query, features = QueryGraph(graph.adjacency), graph.features.shape[1]
        if all(attack.questions(query, features) is not None for attack in attacks):
            return KeepingTrainer(plain, self, attacks, edge_access)
        if self.executor:
            raise InputError(
                "an attack such as gbase asks each model what is not known before its training, "
                "so the models must stay in this process; leave out that attack, or executor"
            )
        return plain

    def digest(self, *things: Any) -> str:
        """Their hash before the command's first training, which may change what the code sees."""
        if (key := tuple(map(id, things))) not in self._digests:
            # Within one command an address will do. They are held, so that none is reused.
            self._digests[key] = things, code_digest(things if self.parent else key)
        return self._digests[key][1]

    def load(
        self, folder: AnswerFolder, training: str, code: str, asked: set[str]
    ) -> Answered | None:
        """The same training by the same code, if it has answered all that is `asked`."""
        if not self.parent:
            kept = self._in_memory[folder.path, training, code]
            return next((each for each in kept if asked <= set(each.logits)), None)
        own, others = folder.files(training, code), folder.files(training)
        usable = own + others if self.config.same_code else own
        loaded = (folder.load(training, file) for file in usable)
        found = next((each for each in loaded if asked <= set(each.logits)), None)
        if not found and usable:
            warnings.warn(_NOT_ASKED, stacklevel=1)
        elif not found and others:
            warnings.warn(
                f"your training's code, or a value that it reads, has changed since {folder.path} "
                "was filled, so it is run anew; if that changes no model, give same_code",
                stacklevel=1,
            )
        return found

    def save(self, folder: AnswerFolder, training: str, code: str, answered: Answered) -> None:
        if not self.parent:
            self._in_memory[folder.path, training, code].append(answered)
        elif is_writer():
            folder.save(training, code, answered)


class KeepingTrainer(Trainer):
    """Asks each model of a user's code all its questions at once, and keeps only the answers."""

    fixed_questions = True

    def __init__(
        self, plain: Trainer, store: Store, attacks: list[AnyAttack], edge_access: Sequence[str]
    ) -> None:
        vars(self).update(vars(plain))
        self._store, self._attacks, self._edge_access = store, attacks, edge_access

    def trained(
        self, targets: Iterable[Target], wanted: Container[Target] | None = None
    ) -> Iterator[tuple[Target, TrainedModel]]:
        for traced, alike in itertools.groupby(targets, lambda t: t.cell.method.traced):
            if traced:
                yield from super().trained(alike, wanted)
                continue
            own = [target for target in alike if wanted is None or target in wanted]
            for target, found in self._answered(own):
                facts = target.cell.guarantee, target.identity, found.diverged
                yield (
                    target,
                    _KeptModel(
                        self.querier, target.cell.method, found.matrices, *facts, kept=found
                    ),
                )

    def name_of(self, target: Target) -> Hashable:
        if target.cell.method.traced:
            return target
        folder, *others = self._place(target)
        return folder.path, *others

    def kept_seconds(self, target: Target) -> float | None:
        found = None if target.cell.method.traced else self._kept(target)
        return found and found.seconds

    def _answered(self, targets: list[Target]) -> Iterator[tuple[Target, Answered]]:
        ready = {target: found for target in targets if (found := self._kept(target))}
        check_hosts_agree(repr([t in ready for t in targets]), "the shadows that they have saved")
        missing = [target for target in targets if target not in ready]
        with contextlib.closing(self._finished(missing)) as finished:
            for target in targets:
                while target not in ready:
                    ready.update([next(finished)])
                yield target, ready.pop(target)

    def _finished(self, targets: list[Target]) -> Any:
        """Runs and keeps each. After a failure, others that are under way are still kept."""
        store, failure = self._store, None
        if targets and store.parent and is_writer():
            self._place(targets[0])[0].make()
        work = {t: functools.partial(_answer, self.task, t, self._questions) for t in targets}
        ended: Any = ((target, each()) for target, each in work.items())
        if store.executor:
            code = {
                id(c): c for t in targets for c in sources_of(undefended(t.cell.method)[0]).code
            }
            modules, most = own_modules(*code.values()), store.config.max_training_minutes
            ended = outcomes(store.executor, work, modules, most, self._keep)
        try:
            for target, outcome in ended:
                if not isinstance(outcome, Exception):
                    self._keep(target, outcome)
                    if not failure:
                        yield target, outcome
                elif not store.parent:
                    raise outcome
                elif not failure:
                    failure = outcome
                    warnings.warn(f"{outcome}; the other trainings may still finish", stacklevel=1)
            if failure:
                raise failure
        except InputError as error:
            kept = f"the finished trainings are kept in {store.parent}"
            kept = kept if store.parent else "to keep finished trainings, give out or shadow_dir"
            raise type(error)(f"{error}; {kept}") from error.__cause__
        finally:
            ended.close()

    @functools.cached_property
    def _questions(self) -> Callable[[Target], list[QueryGraph]]:
        return functools.partial(_questions, self.task, self._attacks, self._edge_access)

    def _keep(self, target: Target, answered: Answered) -> None:
        self._store.save(*self._place(target), answered)

    def _kept(self, target: Target) -> Answered | None:
        asked = {each.digest for each in self._questions(target)}
        return self._store.load(*self._place(target), asked)

    def _place(self, target: Target) -> tuple[AnswerFolder, str, str]:
        """Its folder, its name there, and the hash of its code."""
        cell, split = target.cell, target.split
        method, defence = undefended(cell.method)
        defence = Combined(tuple(part for part in defence.parts if changes_training(part)))
        code, data = sources_of(method)
        recipe = {
            "data": [self._data_digest, self._store.digest(data)],
            "name": self._store.config.train_name or getattr(code[0], "__name__", cell.model),
            "settings": repr(method.settings() | {"draws": getattr(method, "draws", 1)}),
            "defence": [as_text(defence), is_ours(defence) or self._store.digest(*defence.parts)],
            "setting": target.setting,
            "privacy": [repr(cell.budget), cell.guarantee and repr(cell.sizes)],
            "scaling": cell.scaler and digest_of(cell.scaler.ranges),
        }
        held_out = () if target.validation is None else target.validation
        training = digest_of(repr(target.identity), split.members, split.edges, held_out)
        digest = "named" if self._store.config.train_name else self._store.digest(*code)
        return AnswerFolder(self._store.parent or Path(), recipe), training, digest

    @functools.cached_property
    def _data_digest(self) -> str:
        task, graph = self.task, self.task.graph
        own = [getattr(task, field.name) for field in dataclasses.fields(task)[1:]]
        own += list(task_facts(task).values())[:1]
        return code_digest(fingerprint(graph), graph.arcs, task.repeatable or type(task), own)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _KeptModel(TrainedModel):
    """Answers from what was kept, behind its method's defence of the answers."""

    kept: Answered

    def job(self, tag: Tag, graph: QueryGraph) -> Job[Tag]:
        return Job(tag, self._logits, graph, traced=False)

    def jobs(self, graphs: Sequence[QueryGraph]) -> Iterator[Job[None]]:
        return (self.job(None, graph) for graph in graphs)

    def _logits(self, graph: QueryGraph) -> np.ndarray:
        if (logits := self.kept.logits.get(graph.digest)) is None:
            raise InputError(
                "an attack asked a model what it had not declared; set needs_queries in its class"
            )
        defence = undefended(self.method)[1]
        if not (defining(defence, "answer") and np.isfinite(logits).all()):
            return logits
        return np.asarray(answers(defence, logits, as_key(self.secret(graph).draw_key())))


def _questions(
    task: Task, attacks: list[AnyAttack], edge_access: Sequence[str], target: Target
) -> list[QueryGraph]:
    graphs = [query_of(task, target.split, target.queried_as, access) for access in edge_access]
    features = task.graph.features.shape[1]
    known = [graph.shown or graph for graph in graphs]
    further = (q for a in attacks for graph in known for q in a.questions(graph, features) or ())
    return list(dict.fromkeys([*graphs, graphs[0].without_edges(), *further]))


def _answer(
    task: Task, target: Target, questions: Callable[[Target], list[QueryGraph]]
) -> Answered:
    """One whole training and its queries, which may be in another process."""
    leave_room_for_torch()
    start, graph = time.perf_counter(), task.graph
    cell = dataclasses.replace(target.cell, method=without_answers(target.cell.method))
    try:
        with seeded_torch(int(seeded_rng(*target.identity, "torch").integers(2**63))):
            ((_, model),) = Trainer(task, 1).trained([dataclasses.replace(target, cell=cell)])
            found = stream(model.job(each.digest, each) for each in questions(target))
            logits = {digest: task.trimmed(np.asarray(padded)) for digest, padded in found}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a user's training may raise anything
        raise TrainingError(f"the training of {cell.model} failed with {error!r}") from error
    matrices = input_matrices(parameters_of(model), graph.features.shape[1])
    return Answered(logits, matrices, bool(model.diverged), time.perf_counter() - start)
