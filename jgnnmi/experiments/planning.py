"""From a config to methods and their guarantees, before anything is trained."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.errors import InputError
from jgnnmi.experiments.settings import METHOD_SETTINGS, Privacy
from jgnnmi.memory import check_room
from jgnnmi.methods.own import check_module
from jgnnmi.methods.protocol import Method
from jgnnmi.methods.registry import build_method, setting_names, settings_of
from jgnnmi.options import Own
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.privacy.statement import (
    BEYOND_THE_NOISE,
    headline,
    joint_columns,
    module_rows,
    outruns_the_noise,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Variant:
    """One method with one choice of its settings, and its guarantee at each epsilon."""

    model: str
    method: Method
    guarantees: list[Guarantee | None]


class Notes:
    """What a user must know about a result: each warned once, and kept with the tables."""

    def __init__(self) -> None:
        self._texts: dict[str, None] = {}
        self._doubts: dict[str, None] = {}

    def tell(self, text: str) -> None:
        self._texts[text] = None

    def warn(self, text: str) -> None:
        if text not in self._texts:
            warnings.warn(text, stacklevel=2)
        self.tell(text)

    def doubt(self, text: str) -> None:
        """A reason to distrust every figure, which is shown before them."""
        self.warn(text)
        self._doubts[text] = None

    def doubt_table(self) -> dict[str, pd.DataFrame]:
        return {"doubts": pd.DataFrame({"doubt": list(self._doubts)})} if self._doubts else {}

    def texts(self) -> tuple[str, ...]:
        return tuple(self._texts)


def check_graph(graph: Graph) -> None:
    if not isinstance(graph, Graph):
        raise InputError(f"a Graph is needed, such as load() gives, not {type(graph)}")
    if len(set(graph.labels.tolist()) - {UNLABELLED}) < 2:
        raise InputError(f"{graph.name} needs labelled nodes of at least two classes")


def plan_variants(
    models: Iterable[str],
    config: Privacy,
    classes: int,
    sizes: Sizes,
    notes: Notes,
    defaults: Mapping[str, Any] | None = None,
) -> list[Variant]:
    """A setting given as a tuple is an axis of the grid, for the methods that have it."""
    given = {name: value for name, value in config.given().items() if name in METHOD_SETTINGS}
    axes = [value if isinstance(value, tuple) else (value,) for value in given.values()]
    choices = [
        {**(defaults or {}), **dict(zip(given, values, strict=True))}
        for values in itertools.product(*axes)
    ]
    variants = [
        Variant(model, method, _guarantees(method, config, sizes))
        for model in models
        for method in dict.fromkeys(build_method(model, classes, choice) for choice in choices)
    ]
    for name in given:
        if not any(name in setting_names(variant.model) for variant in variants):
            notes.warn(f"{name} changes nothing, since none of these models has that setting")
    guarantees = [(v.model, g) for v in variants for g in v.guarantees if g is not None]
    if config.epsilons and not guarantees:
        notes.warn("epsilons change nothing, since none of these models is private")
    for model, guarantee in guarantees:
        units = sizes.units(guarantee.unit)
        if guarantee.delta * units >= 1 - 1e-12:
            notes.warn(
                f"delta {guarantee.delta:g} is at least one over the {units:,} protected units "
                f"({guarantee.unit}), so it would allow publishing one of them outright"
            )
        if outruns_the_noise(guarantee):
            notes.warn(f"{model}, epsilon {guarantee.budget:g}: {BEYOND_THE_NOISE}")
        if guarantee.batch_size == sizes.train_nodes:
            notes.tell(f"{model}: the batch is capped at the {sizes.train_nodes:,} training nodes")
    return variants


def sample_guarantee(model: str) -> Guarantee | None:
    """A guarantee without noise, which costs no search and shows what the method depends on."""
    budget = Budget(epsilon=float("inf"), delta=0.5, edge_unit="directed_edge", accountant="tight")
    sizes = Sizes(nodes=1, train_nodes=1, directed_edges=1)
    return build_method(model, 2, {}).guarantee(budget, sizes)


def check_fits(graph: Graph, variants: Iterable[Variant]) -> None:
    """Refuses a model that cannot read this graph, or by the host's share alone cannot fit."""
    nodes, features = graph.features.shape
    for variant in variants:
        if isinstance(variant.model, Own):
            check_module(variant.model, variant.model.thing, features, graph.num_classes)
        for guarantee in variant.guarantees:
            refuse_degree_features(graph, variant.model, guarantee)
        settings = settings_of(variant.method)
        width = settings["hidden"] * settings.get("heads", 1) * (settings.get("layers", 2) > 1)
        floats = nodes * (features * variant.method.dense_features + width + graph.num_classes)
        check_room(
            4.0 * (floats + features * width),
            f"{variant.model} on {nodes:,} nodes with {features:,} features",
        )


def refuse_degree_features(graph: Graph, model: str, guarantee: Guarantee | None) -> None:
    if graph._features_from_edges and guarantee and guarantee.epsilon < math.inf:
        raise InputError(
            f"degree features are made of the edges without noise, so no epsilon of {model} would "
            "hold; give the graph features of its own, or use a model without privacy"
        )


def check_batch_size(config: Privacy, variants: list[Variant], sizes: Sizes) -> None:
    """A default batch is capped at the training set, but one that was asked for must fit."""
    batched = any(g and g.batch_size for variant in variants for g in variant.guarantees)
    if batched and (config.batch_size or 0) > sizes.train_nodes:
        raise InputError(
            f"batch_size {config.batch_size} is larger than the {sizes.train_nodes} training nodes"
        )


def note_divergence(graph: Graph, runs: pd.DataFrame, notes: Notes) -> None:
    if diverged := runs["diverged"].sum():
        notes.warn(
            f"{graph.name}: {diverged} of {len(runs)} runs diverged and are in no mean "
            "(see diverged); try a lower learning_rate or smaller features"
        )


def note_chance(graph: Graph, summary: pd.DataFrame, notes: Notes) -> None:
    guessing = summary[summary["target_at_chance"] & summary["majority_acc"].notna()]
    if len(guessing):
        notes.warn(
            f"{graph.name}: {', '.join(guessing['model'].unique())} is no better than guessing "
            "where target_at_chance is true, so a low attack figure there clears nothing"
        )


def variant_names(variant: Variant, guarantee: Guarantee | None) -> dict[str, Any]:
    """The columns that tell the cells of an ablation grid apart; empty where a method lacks one."""
    settings = settings_of(variant.method)
    return {
        "model": variant.model,
        "epsilon": headline(guarantee)["epsilon"],
        "hops": settings.get("hops"),
        "max_degree": settings.get("max_degree"),
        "encoder": {True: "on", False: "off", None: ""}[settings.get("encoder")],
    }


def with_whole_settings(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({"hops": "Int64", "max_degree": "Int64"})


def guarantee_table(
    cells: Iterable[tuple[Mapping[str, Any], Guarantee | None]],
) -> dict[str, pd.DataFrame]:
    """The `guarantees` table by its name, or nothing if no cell is private."""
    rows = [
        {**names, **row}
        for names, guarantee in cells
        if guarantee
        for row in module_rows(guarantee)
    ]
    return {"guarantees": pd.DataFrame(rows)} if rows else {}


def with_joint(
    tables: Mapping[str, pd.DataFrame], guarantees: Sequence[Guarantee]
) -> dict[str, pd.DataFrame]:
    """Adds to each row what the models of its unit cost together. `guarantees` has one a model."""

    def joined(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**pd.DataFrame(joint_columns(guarantees, u) for u in table["unit"]))

    return {k: joined(t) if k in ("summary", "guarantees") else t for k, t in tables.items()}


def budget_of(config: Privacy, epsilon: float | None) -> Budget:
    return Budget(
        epsilon=epsilon,
        delta=config.delta,
        edge_unit=f"{config.edge_unit}_edge",
        accountant=config.accountant,
    )


def _guarantees(method: Method, config: Privacy, sizes: Sizes) -> list[Guarantee | None]:
    guarantees = [method.guarantee(budget_of(config, e), sizes) for e in config.epsilons or [None]]
    return guarantees if guarantees[0] else [None]
