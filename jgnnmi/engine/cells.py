"""From a config to its grid of cells: one for each method, choice of settings and budget."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jgnnmi.data.graph import Graph
from jgnnmi.defences.protocol import Defence, defend_method, defining, undefended
from jgnnmi.defences.registry import DEFENCES
from jgnnmi.engine import preflight
from jgnnmi.engine.configs import METHOD_SETTINGS, FeatureScaling, Privacy
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.scaler_choice import note_scaling, scaler_for
from jgnnmi.errors import InputError
from jgnnmi.methods.family import ABLATIONS
from jgnnmi.methods.feature_scaler import Scaler
from jgnnmi.methods.guarantee_gaps import refuse_degree_features, with_gaps
from jgnnmi.methods.protocol import Method
from jgnnmi.methods.registry import METHODS, suited_to, with_settings
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.statement import headline
from jgnnmi.registry import Choice, Named
from jgnnmi.results.variants import DEFENCE, as_column
from jgnnmi.seeds import Identity
from jgnnmi.tasks import NodeClassification, Task


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One method, with one choice of its settings, at one budget.

    Attributes:
        model: Its name in tables.
        varied: Those of its settings that tell it from other cells of that name.
        repeatable: Whether its name and settings say all that it does.
        sizes: Those of its largest training graph, for which its noise is chosen.
    """

    model: str
    method: Method
    varied: Mapping[str, Any]
    repeatable: bool
    sizes: Sizes
    budget: Budget | None
    guarantee: Guarantee | None
    scaler: Scaler | None = None

    @functools.cached_property
    def names(self) -> dict[str, Any]:
        """`variant` stands in for the settings' own columns until the tables are finished."""
        variant = " ".join(f"{name}={value!r}" for name, value in self.varied.items())
        return {
            "model": self.model,
            "epsilon": headline(self.guarantee)["epsilon"],
            "variant": variant,
        }

    @property
    def settings(self) -> dict[str, Any]:
        """Its method's settings, and its defence's name if any defence was asked for."""
        return {**self.method.settings(), **self.varied}

    @property
    def identity(self) -> Identity:
        """Its part of a seed. No other setting is in it, so cells that differ in one pair up."""
        own = self.method.settings()
        ablated = (as_column(own.get(name, empty)) for name, empty in ABLATIONS.items())
        return self.model, self.names["epsilon"], *ablated

    @property
    def relies_on_noise(self) -> bool:
        """Whether it is private, or has a defence with its own training, which may be noisy."""
        method, defence = undefended(self.method)
        replaced = any(type(part.configure(method)) is not type(method) for part in defence.parts)
        private = self.guarantee is not None and self.guarantee.budget < math.inf
        return private or replaced or bool(defining(defence, "fit"))

    @property
    def defence(self) -> Defence:
        return undefended(self.method)[1]

    @property
    def answers_with_noise(self) -> bool:
        """Whether its guarantee draws fresh noise for each query."""
        guarantee = self.guarantee
        return bool(guarantee and guarantee.charges_queries and guarantee.budget < math.inf)

    def resized(self, sizes: Sizes) -> "Cell":
        guarantee = self.method.guarantee(self.budget, sizes) if self.budget else None
        return dataclasses.replace(self, sizes=sizes, guarantee=guarantee)


def plan_cells(
    models: Iterable[Choice],
    config: Privacy,
    task: Task,
    sizes: Sizes,
    notes: Notes,
    defaults: Mapping[str, Any] | None = None,
    defences: Iterable[Choice] | None = None,
) -> list[Cell]:
    """Expands the config's lists. `defaults` replace those settings that the user left alone."""
    given = {name: value for name, value in config.given().items() if name in METHOD_SETTINGS}
    methods = list(dict.fromkeys(_methods(models, given, defaults or {}, task)))
    cells = []
    for named in methods:
        alike = [other.instance.settings() for other in methods if other.name == named.name]
        own = named.instance.settings()
        varied = {k: v for k, v in own.items() if any(other[k] != v for other in alike)}
        if described := varied.keys() & named.instance.descriptions():
            raise InputError(
                f"{min(described)} only describes {named.name}, so each of its values would train "
                "the same model; give one value, or a flax module with such a field"
            )
        cells += [
            Cell(each.name, each.instance, varied | column, each.repeatable, sizes, *budgeted)
            for each, column in _defended(named, defences)
            for budgeted in _budgets(each, config, sizes)
        ]
    for name in given:
        if not any(name in cell.method.settings() for cell in cells):
            raise InputError(f"none of these models has the setting {name}; leave it out")
    asks_privacy = any(map(math.isfinite, config.epsilons or ()))
    if asks_privacy and not any(cell.guarantee for cell in cells):
        raise InputError(
            "none of these models is private, so no epsilon would hold; leave out epsilons, or "
            "name a private method in models, such as votes_ndp"
        )
    for cell in cells:
        preflight.note_guarantee(cell.model, cell.method, cell.guarantee, sizes, notes)
    return cells


def for_task(
    cells: list[Cell], task: Task, config: FeatureScaling, notes: Notes, release: bool = False
) -> list[Cell]:
    """The cells with their scaling and their guarantees' gaps. Refuses what cannot be trained."""
    graph = task.graph

    @functools.cache
    def fitted(method: Method, hides_nodes: bool) -> tuple[Method, Scaler | None]:
        scaler = scaler_for(graph, config, method.scales_features, hides_nodes, release)
        note_scaling(graph, scaler, notes)
        return method.for_task(task), scaler

    def ready(cell: Cell) -> Cell:
        refuse_degree_features(graph, cell.model, cell.guarantee)
        preflight.check_fits(graph, cell.model, cell.method)
        method, scaler = fitted(cell.method, bool(cell.guarantee and cell.guarantee.unit == NODE))
        guarantee = with_gaps(cell.guarantee, graph, scaler)
        return dataclasses.replace(cell, method=method, scaler=scaler, guarantee=guarantee)

    return list(map(ready, cells))


def sample_guarantee(model: Choice) -> Guarantee | None:
    """A guarantee without noise, which costs no search and shows what the method depends on."""
    sizes = Sizes(nodes=10**6, train_nodes=10**6, directed_edges=10**6)
    method = with_settings(METHODS.resolve(model).instance, {}, 2)
    return method.guarantee(Budget(float("inf"), 0.5), sizes)


def check_batch_size(config: Privacy, cells: list[Cell]) -> None:
    """A default batch is capped at the training set, but one that was asked for must fit."""
    asked = max(_values(config.given().get("batch_size", 0)))
    for cell in cells:
        heeded = cell.guarantee and "batch_size" in cell.method.settings()
        if heeded and asked > cell.sizes.train_nodes:
            raise InputError(
                f"batch_size {asked} is larger than the {cell.sizes.train_nodes} training nodes"
            )


def _methods(
    models: Iterable[Choice], given: dict[str, Any], defaults: Mapping[str, Any], task: Task
) -> Iterator[Named[Method]]:
    for named in map(METHODS.resolve, models):
        method = suited_to(task, named.instance)
        task.refuse_unless(method.needs_task, named.name)
        fields = dataclasses.fields(method)
        untouched = {
            f.name for f in fields if f.name in defaults and getattr(method, f.name) == f.default
        }
        for values in itertools.product(*map(_values, given.values())):
            settings = {k: defaults[k] for k in untouched} | dict(zip(given, values, strict=True))
            yield dataclasses.replace(named, instance=with_settings(method, settings, task.width))


def _defended(
    named: Named[Method], defences: Iterable[Choice] | None
) -> Iterator[tuple[Named[Method], dict[str, str]]]:
    if defences is None:
        yield named, {}
    for defence in map(DEFENCES.resolve, defences or ()):
        try:
            method = defend_method(named.instance, defence.instance)
        except InputError as error:
            raise InputError(f"{named.name} cannot take {defence.name}: {error}") from error
        repeatable = named.repeatable and defence.repeatable
        yield Named(named.name, method, repeatable), {DEFENCE: defence.name}


def _values(setting: Any) -> tuple[Any, ...]:
    return setting if isinstance(setting, tuple) else (setting,)


def _budgets(
    named: Named[Method], config: Privacy, sizes: Sizes
) -> Iterator[tuple[Budget | None, Guarantee | None]]:
    unit = f"{config.edge_unit}_edge"
    for epsilon in config.epsilons or [None]:
        budget = Budget(epsilon, config.delta, edge_unit=unit, accountant=config.accountant)
        guarantee = named.instance.guarantee(budget, sizes)
        if guarantee is None:
            yield None, None
            return
        preflight.check_guarantee(named.name, named.instance, budget, guarantee)
        yield dataclasses.replace(budget, epsilon=guarantee.budget), guarantee


def task_with(classes: int) -> Task:
    """Node classification, for cells that are planned without a graph of their own."""
    return NodeClassification(
        Graph(features=np.ones((classes, 1)), labels=np.arange(classes), edges=np.empty((0, 2)))
    )
