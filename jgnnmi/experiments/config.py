"""The experiments' settings. Each field is also the command's flag of that name."""

import dataclasses

from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.methods.registry import METHODS
from jgnnmi.nn.graphs import BACKENDS
from jgnnmi.options import (
    Options,
    non_negative,
    number,
    one_of,
    option,
    path,
    positive,
    several,
    switch,
    whole,
)
from jgnnmi.splits.split import EDGE_ACCESS, SETTINGS

SAMPLERS = ("random", "snowball")

_MOST_RUNS = 1_000_000
_fraction = number(
    lambda share: 0 < share < 1, "above 0 and below 1, to leave both members and non-members"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execution(Options):
    """The root seed, and how runs are computed, which changes results only by rounding."""

    seed: int = option(0, whole(0, 2**63 - 1), "the root of all randomness")
    backend: str = option(
        "auto", one_of("backend", BACKENDS), "the sparse product: auto, csr (CPU) or jraph"
    )
    chunk_size: int | None = option(
        None,
        whole(1, _MOST_RUNS),
        "targets in one vmap (default: 1 under csr, up to 8 under jraph)",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hyperparameters(Options):
    """Overrides of each method's published defaults. A method ignores those that it lacks."""

    hidden: int | None = option(None, whole(1, 65_536), "width of hidden layers; for gat, a head's")
    layers: int | None = option(None, whole(1, 256), "number of layers")
    heads: int | None = option(None, whole(1, 256), "attention heads of gat")
    dropout: float | None = option(
        None, number(lambda share: 0 <= share < 1, "from 0 to below 1"), "share of units dropped"
    )
    learning_rate: float | None = option(None, positive, "Adam's step size")
    weight_decay: float | None = option(None, non_negative, "decay, added to the gradient")
    epochs: int | None = option(None, whole(1, 1_000_000), "epochs of a target's training")


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyConfig(Execution, Hyperparameters):
    """A grid of targets and attacks. A list may also be one value or comma-separated text."""

    models: tuple[str, ...] = option(
        ("gcn",), several(one_of("model", METHODS)), f"targets: {', '.join(METHODS)}"
    )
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
    splits: int = option(5, whole(1, _MOST_RUNS), "training graphs drawn for each cell")
    seeds: int = option(1, whole(1, _MOST_RUNS), "initialisations for each split")
    attack_splits: int = option(3, whole(1, _MOST_RUNS), "the attacker's 80/20 splits for a target")
    attack_epochs: int = option(200, whole(1, 100_000), "epochs of the attacker's training")
    snowball_seeds: int = option(10, whole(1), "snowball's starting nodes from each class")
    snowball_neighbours: int = option(3, whole(1), "neighbours that each snowball node draws")
    snowball_restart: bool = option(False, switch, "draw new seeds when snowball runs dry")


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
    splits: int = option(5, whole(1, _MOST_RUNS), "training graphs drawn for each cell")
