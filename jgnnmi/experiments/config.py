"""The experiments' settings. Each field is also the command's flag of that name."""

import dataclasses

from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.experiments.settings import (
    MOST_RUNS,
    Ablations,
    Execution,
    Hyperparameters,
    Privacy,
    parse_epochs,
    parse_hops,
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

SAMPLERS = ("random", "snowball")

_fraction = number(
    lambda share: 0 < share < 1, "above 0 and below 1, to leave both members and non-members"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyConfig(Execution, Hyperparameters, Privacy):
    """A grid of targets and attacks. A list may also be one value or comma-separated text."""

    models: tuple[str, ...] = option(("gcn",), parse_models, f"targets: {', '.join(METHODS)}")
    samplers: tuple[str, ...] = option(
        SAMPLERS, several(one_of("sampler", SAMPLERS)), "how members are drawn: random, snowball"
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
    attacks: tuple[str, ...] = option(
        ("mlp",), several(one_of("attack", ATTACKS)), f"attacks: {', '.join(ATTACKS)}"
    )
    splits: int = option(5, whole(1, MOST_RUNS), "training graphs drawn for each cell")
    seeds: int = option(1, whole(1, MOST_RUNS), "initialisations for each split")
    attack_splits: int = option(3, whole(1, MOST_RUNS), "the attacker's 80/20 splits for a target")
    attack_epochs: int = option(200, whole(1, 100_000), "epochs of the attacker's training")
    snowball_seeds: int = option(10, whole(1), "snowball's starting nodes from each class")
    snowball_neighbours: int = option(3, whole(1), "neighbours that each snowball node draws")
    snowball_restart: bool = option(False, switch, "draw new seeds when snowball runs dry")
    hops: int | None = option(None, parse_hops, "hops of gap_*, sage_inf and sage_edp")
    max_degree: int | None = option(None, whole(1), "degree bound of gap_ndp and sage_ndp")
    encoder: bool | None = option(None, switch, "GAP's encoder: on (default) or off")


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
    samplers: tuple[str, ...] = option(SAMPLERS, several(one_of("sampler", SAMPLERS)), "samplers")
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
