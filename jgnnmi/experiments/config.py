"""The experiments' settings. Each field is also the command's flag of that name."""

import dataclasses
from typing import Any

from jgnnmi._cpu.switch import KERNELS
from jgnnmi.attacks.links import LINK_ATTACKS
from jgnnmi.attacks.registry import ATTACKS, BLIND
from jgnnmi.canaries.judging import MOST_TRIALS
from jgnnmi.canaries.registry import CHECKS
from jgnnmi.data.alignment import ROW_ORDERS
from jgnnmi.experiments.settings import (
    MOST_RUNS,
    Ablations,
    Attacking,
    Execution,
    FeatureScaling,
    Hyperparameters,
    Privacy,
    Reporting,
    parse_epochs,
    parse_models,
)
from jgnnmi.methods.registry import METHODS
from jgnnmi.nn.graphs import BACKENDS
from jgnnmi.options import (
    known_or_own,
    number,
    one_of,
    option,
    path,
    several,
    switch,
    whole,
)
from jgnnmi.privacy.accounting import parse_delta
from jgnnmi.splits.split import EDGE_ACCESS, SETTINGS

SAMPLERS = ("random", "snowball", "per_class")
PUBLISHED_SAMPLERS = SAMPLERS[:2]

_ATTACKS = (*ATTACKS, BLIND)
_fraction = number(
    lambda share: 0 < share < 1, "above 0 and below 1, to leave both members and non-members"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyConfig(Attacking, Hyperparameters, FeatureScaling, Privacy):
    """A grid of targets and attacks. A list may also be one value or comma-separated text.

    `models`, `samplers` and `attacks` also take your own, beside names or in a dict by name.
    """

    models: tuple[str, ...] = option(
        ("gcn",), known_or_own("model", METHODS), f"targets: {', '.join(METHODS)}"
    )
    samplers: tuple[str, ...] = option(
        PUBLISHED_SAMPLERS, known_or_own("sampler", SAMPLERS), ", ".join(SAMPLERS)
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
        ("mlp",), known_or_own("attack", _ATTACKS, free=["label"]), ", ".join(_ATTACKS)
    )
    splits: int = option(5, whole(1, MOST_RUNS), "training graphs drawn for each cell")
    seeds: int = option(1, whole(1, MOST_RUNS), "initialisations for each split")


class Unstated(str):
    """A default that the user has not confirmed."""


def _setting(name: str, value: Any) -> str:
    return value if isinstance(value, Unstated) else one_of("setting", SETTINGS)(name, value)


def _name(_: str, value: Any) -> str:
    return str(value).strip()


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditConfig(Attacking, Hyperparameters, FeatureScaling, Privacy):
    """The attacks on a model trained elsewhere, and how to train shadows like it."""

    attacks: tuple[str, ...] | None = option(
        None,
        several(one_of("attack", _ATTACKS)),
        "attacks (default: all that the inputs allow, but gbase and blind)",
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
    setting: str = option(
        Unstated("inductive"),
        _setting,
        "how the model was trained; if it is left out, shadows take the setting that fits",
    )
    class_order: tuple[str, ...] | None = option(
        None, several(_name), "the class of each column of outputs that have no header"
    )
    row_order: str | None = option(
        None,
        one_of("row order", ROW_ORDERS),
        "whether outputs and masks without ids follow the node table or the ids: table or id",
    )

    def given(self) -> dict[str, Any]:
        return {k: v for k, v in super().given().items() if not isinstance(v, Unstated)}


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
        PUBLISHED_SAMPLERS, several(one_of("published sampler", PUBLISHED_SAMPLERS)), "samplers"
    )
    train_fractions: tuple[float, ...] = option(
        _FRACTIONS,
        several(number(lambda share: share in _FRACTIONS, "0.1 or 0.5, as published")),
        "shares of the nodes that are members",
    )
    splits: int = option(5, whole(1, MOST_RUNS), "training graphs drawn for each cell")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(Execution, Hyperparameters, FeatureScaling, Privacy, Ablations):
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
class PredictConfig(Reporting):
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
    kernels: str = option(
        "auto", one_of("kernels setting", KERNELS), "the CPU kernels: auto, on or off"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class VerifyConfig(Execution, Hyperparameters, Privacy, Ablations):
    """Claims, and how to test them.

    The canaries' graphs are small, so four defaults are too: delta 1e-7, 10 epochs, a degree bound
    of 4, and batches of a quarter of the training nodes.
    """

    models: tuple[str, ...] = option(("gap_edp",), parse_models, "private methods")
    trials: int = option(
        20_000,
        whole(1, MOST_TRIALS),
        "scored runs on each of two neighbours; for one_run, canaries",
    )
    confidence: float = option(
        0.95,
        number(lambda share: 0.5 <= share < 1, "from 0.5 to below 1, such as 0.95"),
        "of each method's bound and verdict",
    )
    level: str | None = option(
        None, one_of("level", ("edge", "node")), "edge or node (default: each method's own)"
    )
    checks: tuple[str, ...] | None = option(
        None,
        several(one_of("check", CHECKS)),
        f"{', '.join(CHECKS)} (default: all that a method has, but method)",
    )
    game: str = option(
        "pair", one_of("game", ("pair", "one_run")), "pair, many runs; or one_run, many canaries"
    )
    delta: float | None = option(None, parse_delta, "(default: 1e-7)")
    epochs: int | None = option(None, parse_epochs, "epochs of each phase (default: 10)")
    batch_size: int | None = option(None, whole(1), "(default: a quarter of the training nodes)")
    max_degree: tuple[int, ...] | None = option(
        None, several(whole(1)), "degree bounds of gap_ndp and sage_ndp (default: 4)"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkConfig(Execution, Hyperparameters, FeatureScaling, Privacy, Ablations):
    """A grid of methods and budgets, and the attacks on their edges."""

    models: tuple[str, ...] = option(("gcn",), parse_models, f"methods: {', '.join(METHODS)}")
    attacks: tuple[str, ...] = option(
        LINK_ATTACKS,
        several(one_of("link attack", LINK_ATTACKS)),
        "posterior, influence; the control features is always run",
    )
    repeats: int = option(5, whole(1, MOST_RUNS), "trainings of each cell, each with its own pairs")
    probed_edges: int = option(
        250, whole(2, 2500), "random edges whose ends are attacked, in every pair"
    )
