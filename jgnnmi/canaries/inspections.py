"""Checks that need no statistics. They run jobs like those of a release and of `predict`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgnnmi.canaries.game import PrivateMethod
from jgnnmi.canaries.whole_method import canary_data
from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.keys import chacha_bits, chacha_generator
from jgnnmi.methods.registry import with_settings
from jgnnmi.methods.trained_model import Querier
from jgnnmi.privacy.protocol import GRADIENTS
from jgnnmi.seeds import LONG_KEY, Randomness, Secret
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks.protocol import TrainingData
from jgnnmi.training.jobs import Job

_FEWEST_BITS = 128
_QUICKLY = {"xla_backend_optimization_level": 0}  # these programs run for a moment

# Gives the fault that it finds, or empty text.
Inspection = Callable[[], str]


def bounding_inspection(private: PrivateMethod) -> Inspection | None:
    """A star with twice the leaves that the bound allows must reach the method within the bound."""
    bound = private.degree

    def inspect() -> str:
        assert bound
        data = canary_data(private, np.array([True]), probes=2 * bound)
        graphs = _inputs(_training(private, data))["edges"], query_job(private, data).inputs.graph
        for name, edges in zip(("fit", "predict"), graphs, strict=True):
            if private.guarantee.balanced_degree:
                senders, receivers, scales = edges.senders, edges.receivers, edges.globals.scales
                if np.bincount(senders, scales[senders] * scales[receivers]).max() > bound:
                    return f"{name} gets a node whose weights add up to more than {bound}"
                continue
            cut_both_ways = any(m.most_senders for m in private.guarantee.used())
            sides = [edges.senders, edges.receivers] if cut_both_ways else [edges.senders]
            degree = max(np.bincount(side[: edges.n_edge[0]]).max() for side in sides)
            if degree > bound:
                return f"{name} gets a node with {degree} edges, over the degree bound of {bound}"
        return ""

    return inspect if bound else None


def keys_inspection(private: PrivateMethod) -> Inspection | None:
    """Watches every draw from the secret keys of two trainings, and of a query of each."""
    # Dropout needs no secrecy, and its draws would be counted with the others.
    method = with_settings(private.method, {"dropout": 0.0}, private.method.classes)
    private = dataclasses.replace(private, method=method)
    noisy = [mechanism for mechanism in private.guarantee.used() if mechanism.gaussian]
    phases = private.guarantee.used(GRADIENTS)
    # A training ends with its first query, so it draws every mechanism's noise, and the batches.
    in_query, in_all = sum(m.count for m in noisy if m.per_query), sum(m.count for m in noisy)
    due = {"predict": in_query, "fit": in_all + sum(m.count for m in phases)}
    # Of those, noise and batches of a fixed size draw pairs of words. Only these can be capped.
    most = {"predict": in_query, "fit": in_all + sum(m.count for m in phases if m.fixed_batches)}

    def inspect() -> str:
        data, watch = canary_data(private, np.array([True])), _Watch({m.population for m in phases})
        outputs: dict[str, Any] = {}
        for name in ("fit", "predict") * 2:
            if name == "fit":
                job = _training(private, data)
            else:
                job = query_job(private, data, outputs["fit"].weights)
            before, pairs_before = len(watch.drawn), watch.pairs
            outputs[name] = watch.run(job)
            if (draws := len(watch.drawn) - before) < due[name]:
                return f"{name} draws {draws} times from its secret key, not {due[name]}"
            if watch.pairs - pairs_before > most[name]:
                return f"{name} runs a mechanism more often than is accounted"
            if due[name] and (bits := watch.bits_that_matter(job)) < _FEWEST_BITS:
                return f"{name} depends on {bits} bits of its key, fewer than {_FEWEST_BITS}"
        return "a secret key is used twice" if len(set(watch.drawn)) < len(watch.drawn) else ""

    return inspect if noisy else None


def _training(private: PrivateMethod, data: TrainingData) -> Job[None]:
    """Its initial weights are always the same, so only the secret varies."""
    randomness = Randomness.from_entropy()._replace(public=np.random.default_rng(0))
    return next(private.trainings([data], lambda: randomness))


def query_job(
    private: PrivateMethod, data: TrainingData, weights: Any = None, secret: Secret | None = None
) -> Job[None]:
    graph = Graph(features=data.features, labels=data.labels, edges=data.adjacency)
    asked, known = QueryGraph(graph.adjacency), np.where(data.train, data.labels, UNLABELLED)
    model = private.method, weights, private.guarantee
    return Querier(graph).job(None, *model, asked, secret or Secret.from_entropy(), known)


def _inputs(job: Job[None]) -> dict[str, Any]:
    return job.inputs | job.shared[0] if isinstance(job.inputs, dict) else job.inputs._asdict()


class _Watch:
    """Runs jobs with a generator that notes the key of each draw of noise or of a batch."""

    def __init__(self, populations: set[int]) -> None:
        self.drawn: list[bytes] = []
        self.pairs, self._batches = 0, {(population,) for population in populations}
        self._generator = chacha_generator("watched", self._bits)
        self._programs: dict[Any, Any] = {}

    def run(self, job: Job[None]) -> Any:
        words: Any = np.resize(_inputs(job)["secret_key"], LONG_KEY)
        return self._with_key(job, jax.random.wrap_key_data(words, impl=self._generator))

    def bits_that_matter(self, job: Job[None]) -> int:
        """Counts the words of the key, given as a release gives them, that change the result."""
        words = _inputs(job)["secret_key"]
        flips = np.eye(1 + len(words), len(words), -1, np.uint32)
        usual, *others = (self._with_key(job, words ^ flip) for flip in flips)
        same = functools.partial(np.array_equal, equal_nan=True)
        # Weights count as a whole, since a few alone may well take the same steps twice.
        compared = (jax.tree.map(same, usual, other) for other in others)
        kept = [list(map(jax.tree.all, c if isinstance(c, tuple) else [c])) for c in compared]
        # Among the outputs that are noisy at all, the one that depends on the fewest words counts.
        return 32 * min(filter(None, np.logical_not(kept).sum(axis=0).tolist()), default=0)

    def _with_key(self, job: Job[None], key: Any) -> Any:
        change, is_training = {"secret_key": key}, isinstance(job.inputs, dict)
        inputs = job.inputs | change if is_training else job.inputs._replace(**change)
        # A new function, so that it is traced here and no earlier program stands in for it.
        program = jax.jit(functools.partial(job.run), compiler_options=_QUICKLY)
        outputs = jax.device_get(self._programs.setdefault(job.run, program)(inputs, *job.shared))
        jax.effects_barrier()
        return outputs

    def _bits(self, key: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
        def note(words: Any) -> None:
            self.drawn.append(np.asarray(words).tobytes())
            self.pairs += shape not in self._batches

        if shape in self._batches or (len(shape) > 1 and shape[0] == 2):
            jax.debug.callback(note, key)
        return chacha_bits(key, width, shape)
