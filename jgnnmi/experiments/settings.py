"""Groups of settings that several experiments share. Each field is also a flag of that name."""

import dataclasses

from jgnnmi._cpu.switch import KERNELS
from jgnnmi.methods.networks import COMBINERS
from jgnnmi.methods.registry import METHODS, setting_names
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
from jgnnmi.privacy.accounting import ACCOUNTANTS, parse_delta, parse_epsilon

MOST_RUNS = 1_000_000
METHOD_SETTINGS = frozenset().union(*map(setting_names, METHODS))

parse_models = several(one_of("model", METHODS))
parse_hops = whole(0, 100)
parse_epochs = whole(1, 1_000_000)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reporting(Options):
    report: bool = option(True, switch, "draw figures and report.html; --noreport omits them")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execution(Reporting):
    """The root seed, and how runs are computed, which changes results only by rounding."""

    seed: int = option(0, whole(0, 2**63 - 1), "the root of all randomness")
    backend: str = option(
        "auto", one_of("backend", BACKENDS), "the sparse product: auto, csr (CPU) or jraph"
    )
    kernels: str = option(
        "auto", one_of("kernels setting", KERNELS), "the CPU kernels: auto, on or off"
    )
    chunk_size: int | None = option(
        None,
        whole(1, MOST_RUNS),
        "targets in one vmap (default: 1 under csr, up to 8 under jraph)",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Attacking(Execution):
    """What `study` and `audit` share: the attackers, the shadows, and the samplers' settings."""

    shadows: int | None = option(
        None, whole(2, 10_000), "shadow models for each cell (default: 8 if an attack needs any)"
    )
    shadow_dir: str | None = option(
        None, path, "where shadows are saved, and found again (default: OUT/shadows)"
    )
    degree_control: bool = option(True, switch, "add the degree control; --nodegree_control omits")
    save_scores: bool = option(False, switch, "keep each node's score, as the table scores")
    attack_splits: int = option(3, whole(1, MOST_RUNS), "the attacker's 80/20 splits for a target")
    scored_share: float = option(
        0.2,
        number(lambda share: 0 < share < 1, "above 0 and below 1"),
        "the share of nodes whose membership an attacker does not know",
    )
    attack_epochs: int | None = option(
        None, whole(1, 100_000), "epochs of mlp and shadow_mlp (default: 200), and gap_mlp (100)"
    )
    snowball_seeds: int = option(10, whole(1), "snowball's starting nodes from each class")
    snowball_neighbours: int = option(3, whole(1), "neighbours that each snowball node draws")
    snowball_restart: bool = option(False, switch, "draw new seeds when snowball runs dry")
    hops: int | None = option(None, parse_hops, "hops of gap_*, sage_inf and sage_edp")
    max_degree: int | None = option(None, whole(1), "degree bound of gap_ndp and sage_ndp")
    encoder: bool | None = option(None, switch, "GAP's encoder: on (default) or off")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hyperparameters(Options):
    """Overrides of each method's published defaults. A method ignores those that it lacks."""

    hidden: int | None = option(None, whole(1, 65_536), "width of hidden layers; for gat, a head's")
    layers: int | None = option(None, whole(1, 256), "layers of gcn, sage, gat, mlp and mlp_dp")
    heads: int | None = option(None, whole(1, 256), "attention heads of gat")
    dropout: float | None = option(
        None, number(lambda share: 0 <= share < 1, "from 0 to below 1"), "share of units dropped"
    )
    learning_rate: float | None = option(None, positive, "Adam's step size")
    weight_decay: float | None = option(None, non_negative, "decay, added to the gradient")
    epochs: int | None = option(None, parse_epochs, "epochs of a target's training")
    combiner: str | None = option(
        None, one_of("combiner", COMBINERS), f"how GAP joins its hops: {', '.join(COMBINERS)}"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class FeatureScaling(Options):
    feature_scaling: str = option(
        "auto",
        one_of("feature scaling", ("auto", "on", "off")),
        "scale very large or small columns: on, off, or auto, which is on but for named sets",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Privacy(Options):
    """The budget of private methods. Others ignore it."""

    epsilons: tuple[float, ...] | None = option(
        None,
        several(parse_epsilon),
        "budgets (default: 4 at edge level, 8 at node level)",
    )
    delta: float | None = option(
        None,
        parse_delta,
        "(default: the power of ten below one over the number of nodes, or of directed edges)",
    )
    edge_unit: str = option(
        "undirected",
        one_of("edge unit", ("undirected", "directed")),
        "protect an undirected edge whole, or one directed edge as the GAP paper does",
    )
    accountant: str = option("tight", one_of("accountant", ACCOUNTANTS), ", ".join(ACCOUNTANTS))
    batch_size: int | None = option(None, whole(1), "DP-SGD's expected batch (default: 256)")
    clip_norm: float | None = option(
        None,
        number(lambda norm: 1e-9 <= norm <= 1e9, "from 1e-9 to 1e9"),
        "DP-SGD's bound on a node's gradient (default: 1)",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ablations(Options):
    """Lists, each an axis of the grid for the methods that have that setting."""

    hops: tuple[int, ...] | None = option(
        None, several(parse_hops), "hops of gap_* (default: 2), and of sage_inf and sage_edp (1)"
    )
    max_degree: tuple[int, ...] | None = option(
        None, several(whole(1)), "degree bounds of gap_ndp and sage_ndp (default: 100)"
    )
    encoder: tuple[bool, ...] | None = option(
        None, several(switch), "GAP's encoder: on (default), off"
    )
