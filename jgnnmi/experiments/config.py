"""The experiments' settings. Each field is also the command's flag of that name."""

import dataclasses

from jgnnmi.attacks.registry import ATTACKS, BLIND
from jgnnmi.experiments.settings import (
    MOST_RUNS,
    Ablations,
    Attacking,
    Execution,
    Hyperparameters,
    Privacy,
    parse_epochs,
    parse_models,
)
from jgnnmi.methods.registry import METHODS
from jgnnmi.nn.graphs import BACKENDS
from jgnnmi.options import (
    Options,
    number,
    one_of,
    option,
    path,
    several,
    switch,
    whole,
)
from jgnnmi.splits.split import EDGE_ACCESS, SETTINGS

SAMPLERS = ("random", "snowball", "per_class")

_PUBLISHED_SAMPLERS = SAMPLERS[:2]
_attacks = several(one_of("attack", [*ATTACKS, BLIND]))
_fraction = number(
    lambda share: 0 < share < 1, "above 0 and below 1, to leave both members and non-members"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyConfig(Attacking, Hyperparameters, Privacy):
    """A grid of targets and attacks. A list may also be one value or comma-separated text."""

    models: tuple[str, ...] = option(("gcn",), parse_models, f"targets: {', '.join(METHODS)}")
    samplers: tuple[str, ...] = option(
        _PUBLISHED_SAMPLERS, several(one_of("sampler", SAMPLERS)), ", ".join(SAMPLERS)
    )
    train_fractions: tuple[float, ...] = option(
        (0.5,), several(_fraction), "shares of the nodes that are members"
    )
    setting: tuple[str, ...] = option(
        ("inductive",), several(one_of("setting", SETTINGS)), "inductive, transductive"
    )
    edge_access: tuple[str, ...] = option(
        EDGE_ACCESS, several(one_of("edge access", EDGE_ACCESS)), "query graphs"
    )
    attacks: tuple[str, ...] = option(("mlp",), _attacks, ", ".join([*ATTACKS, BLIND]))
    splits: int = option(5, whole(1, MOST_RUNS), "training graphs drawn for each cell")
    seeds: int = option(1, whole(1, MOST_RUNS), "initialisations for each split")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditConfig(Attacking, Hyperparameters, Privacy):
    """The attacks on a model trained elsewhere, and how to train shadows like it."""

    attacks: tuple[str, ...] | None = option(
        None, _attacks, "attacks (default: all that the inputs allow, but gbase and blind)"
    )
    edge_access: str = option(
        "all_edges", one_of("edge access", EDGE_ACCESS), "the query graph of the model's outputs"
    )
    models: str | None = option(
        None, one_of("model", METHODS), "the one built-in method that trains the shadows"
    )
    samplers: str = option(
        "random", one_of("sampler", SAMPLERS), "the one sampler that draws the shadows' members"
    )
    setting: str = option("inductive", one_of("setting", SETTINGS), "how shadows are trained")


_DATASETS = ("cora", "chameleon", "pubmed")
_MODELS = ("gcn", "sage", "gat")
_FRACTIONS = (0.1, 0.5)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReproduceConfig(Execution):
    """Which of the published cells to run. The defaults are all 108."""

    datasets: tuple[str, ...] = option(
        _DATASETS, several(one_of("published dataset", _DATASETS)), "graphs"
    )
    data_dir: str | None = option(None, path, "where named sets lie (default: JGNNMI_DATA_DIR)")
    models: tuple[str, ...] = option(
        _MODELS, several(one_of("published model", _MODELS)), "targets"
    )
    samplers: tuple[str, ...] = option(
        _PUBLISHED_SAMPLERS, several(one_of("published sampler", _PUBLISHED_SAMPLERS)), "samplers"
    )
    train_fractions: tuple[float, ...] = option(
        _FRACTIONS,
        several(number(lambda share: share in _FRACTIONS, "0.1 or 0.5, as published")),
        "shares of the nodes that are members",
    )
    splits: int = option(5, whole(1, MOST_RUNS), "training graphs drawn for each cell")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(Execution, Hyperparameters, Privacy, Ablations):
    """A grid of methods and budgets, trained on one 75/10/15 split."""

    models: tuple[str, ...] = option(("gap_edp",), parse_models, f"methods: {', '.join(METHODS)}")
    repeats: int | None = option(
        None, whole(1, MOST_RUNS), "trainings of each cell (default: 10, or 1 for a release)"
    )
    release: bool = option(
        False, switch, "draw noise from the system's entropy, so that the models may be released"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CalibrateConfig(Privacy, Ablations):
    """Private methods and budgets, for which to find the noise."""

    models: tuple[str, ...] = option(("gap_edp",), parse_models, "private methods")
    epochs: int | None = option(None, parse_epochs, "epochs of each DP-SGD phase (default: 10)")
    train_nodes: int | None = option(
        None, whole(1), "training nodes (default: 75% of the graph's nodes)"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(Options):
    """A saved model, and how to charge a query of it."""

    model: str = option("", path, "a model's folder, as train saved it")
    private_file: str | None = option(
        None, path, "its cache and ledger (default: MODEL.PRIVATE.safetensors, beside the folder)"
    )
    bound_degree: bool = option(False, switch, "cut a graph that is over the model's degree bound")
    disjoint: bool = option(
        False, switch, "you vouch that this graph shares no node with any that the model has seen"
    )
    fresh: bool = option(False, switch, "make a new, charged release even for a cached graph")
    backend: str = option("auto", one_of("backend", BACKENDS), "the sparse product")
