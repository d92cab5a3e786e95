"""The `demo` graph: a degree-corrected block model with bag-of-words features."""

import math

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph, canonical_edges, with_flags
from jgnnmi.data.limits import MAX_CLASSES, check_size
from jgnnmi.data.notes import with_notes
from jgnnmi.data.schema import Schema
from jgnnmi.errors import InputError
from jgnnmi.options import Options, non_negative, number, option, whole
from jgnnmi.seeds import seeded_rng

FLAG_PREFIX = "demo_"
MAX_NODES = 20_000_000
MAX_EDGES = 200_000_000

_DEGREE_TAIL = 2.0  # Pareto index: degrees fall off as in preferential attachment
_WORDS_PER_NODE = 16
_TOPICAL_SHARE = 0.25  # of a node's words; low enough that edges help and models overfit
_EDGE_ROUNDS = 30
_ENOUGH = 0.9  # of the edges that were asked for


class DemoConfig(Options):
    """The size and shape of a generated graph."""

    nodes: int = option(1500, whole(2, MAX_NODES), "nodes of the demo graph")
    classes: int = option(5, whole(2, MAX_CLASSES), "its classes, of equal size")
    features: int = option(500, whole(1, 1_000_000), "its sparse 0/1 features")
    mean_degree: float = option(5.0, non_negative, "its mean degree; degrees are heavy-tailed")
    homophily: float = option(
        0.8, number(lambda share: 0 <= share <= 1, "from 0 to 1"), "share of edges within a class"
    )
    seed: int = option(0, whole(0, 2**63 - 1), "the seed of the demo graph")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.classes > self.nodes:
            raise InputError(f"{self.nodes} nodes cannot hold {self.classes} classes")
        if self.nodes * self.mean_degree / 2 > MAX_EDGES:
            raise InputError(f"a demo graph has at most {MAX_EDGES:,} edges; lower its mean_degree")


def generate(config: DemoConfig | None = None) -> Graph:
    """A synthetic graph, the same for the same config."""
    config = config or DemoConfig()
    _check_fits(config)
    rng = seeded_rng(config.seed, "demo")
    labels = rng.permutation(np.arange(config.nodes) % config.classes)
    graph = Graph(
        features=_features(rng, labels, config),
        labels=labels,
        edges=_edges(rng, labels, config),
        name="demo",
        synthetic=True,
        schema=Schema(classes=[str(label) for label in range(config.classes)]),
    )
    flags = {FLAG_PREFIX + name: value for name, value in config.given().items()}
    return with_flags(with_notes(graph), dataset="demo", **flags)


def _features(
    rng: np.random.Generator, labels: np.ndarray, config: DemoConfig
) -> scipy.sparse.csr_array:
    shape = (config.nodes, min(_WORDS_PER_NODE, -(-config.features // 8)))
    topic_size = max(1, config.features // config.classes)
    topical = (
        labels[:, None] * topic_size + rng.integers(topic_size, size=shape)
    ) % config.features
    words = np.where(
        rng.random(shape) < _TOPICAL_SHARE, topical, rng.integers(config.features, size=shape)
    )
    nodes = np.repeat(np.arange(config.nodes), shape[1])
    return scipy.sparse.csr_array(
        (np.ones(words.size, bool), (nodes, words.ravel())), shape=(config.nodes, config.features)
    )


def _edges(rng: np.random.Generator, labels: np.ndarray, config: DemoConfig) -> np.ndarray:
    """Draws both ends by weight, the second within or outside the first's class.

    The nodes lie on a circle, class by class, each on an arc as long as its weight.
    """
    by_class = np.argsort(labels, kind="stable").astype(np.int32)
    weights = np.minimum(1 + rng.pareto(_DEGREE_TAIL, config.nodes), np.sqrt(config.nodes))
    arc_ends = np.cumsum(weights)
    class_length = np.bincount(labels[by_class], weights)
    class_start = np.cumsum(class_length) - class_length

    def node_at(position: np.ndarray) -> np.ndarray:
        return by_class[np.searchsorted(arc_ends, position % arc_ends[-1])]

    def draw(count: int, within: bool) -> np.ndarray:
        first = node_at(np.sort(rng.random(count)) * arc_ends[-1])
        start, length = class_start[labels[first]], class_length[labels[first]]
        if not within:
            start, length = start + length, arc_ends[-1] - length
        return np.stack([first, node_at(start + rng.random(count) * length)], axis=1)

    def distinct(count: int, within: bool) -> np.ndarray:
        edges = np.empty((0, 2), np.int32)
        for _ in range(_EDGE_ROUNDS):  # each round makes up for loops and repeats
            drawn = draw(count - len(edges), within)
            edges = canonical_edges(np.concatenate([edges, drawn]), config.nodes)
            if len(edges) >= 0.999 * count:
                return edges
        if len(edges) < _ENOUGH * count:
            raise _too_dense(config)
        return edges

    alike, unlike = _edge_counts(config)
    return np.concatenate([distinct(alike, True), distinct(unlike, False)])


def _edge_counts(config: DemoConfig) -> tuple[int, int]:
    """Returns how many edges to draw within the classes, and how many between them."""
    total = round(config.nodes * config.mean_degree / 2)
    alike = round(total * config.homophily)
    return alike, total - alike


def _check_fits(config: DemoConfig) -> None:
    size, larger = divmod(config.nodes, config.classes)
    within = config.classes * math.comb(size, 2) + larger * size
    alike, unlike = _edge_counts(config)
    if _ENOUGH * alike > within or _ENOUGH * unlike > math.comb(config.nodes, 2) - within:
        raise _too_dense(config)
    check_size("the demo graph", nodes=config.nodes, edges=alike + unlike)


def _too_dense(config: DemoConfig) -> InputError:
    return InputError(
        f"a mean_degree of {config.mean_degree:g} is too dense for {config.nodes} nodes in "
        f"{config.classes} classes with homophily {config.homophily:g}"
    )
