"""Methods that differ only in floats share a program, unless one needs a float's own value."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import quick_study

from jgnnmi import InputError
from jgnnmi.defences import OutputNoise, WeightDecay, defend
from jgnnmi.methods import Fitted, GATMethod, GCNMethod, Method
from jgnnmi.training.bound import Bound
from jgnnmi.training.jobs import Job, stream

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than guessing")

CELL = {"samplers": "random", "edge_access": "all_edges", "attacks": "loss", "splits": 1}


@pytest.fixture
def compiled():
    """A list that grows whenever XLA is asked for a program, even one in its cache on disk."""
    programs = []

    def note(event, _seconds, **details):
        if event.endswith("/backend_compile_duration"):
            programs.append(details)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield programs
    jax.monitoring.unregister_event_duration_listener(note)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Centroids(Method):
    mixing: float = 0.5

    def fit(self, run):
        return Fitted({"means": run.graph.nodes.T @ jax.nn.one_hot(run.train.labels, self.classes)})

    def predict(self, weights, query, cache=None):
        return query.graph.nodes @ (weights["means"] + self.mixing * weights["means"] ** 2)


FIVE = (0.002, 0.01, 0.03, 0.1, 0.5)
SWEEPS = {
    "weight decays": lambda values: {"weight_decay": (0, *values[1:])},
    "learning rates": lambda values: {"learning_rate": values},
    "epsilons": lambda values: {
        "models": "gap_edp",
        "encoder": "off",
        "accountant": "rdp",
        "epsilons": [20 * value for value in values],
    },
    "floats of an own method": lambda values: {"models": [Centroids(mixing=v) for v in values]},
    "strengths of a defence": lambda values: {
        "models": Centroids(),
        "defences": [OutputNoise(100 * value) for value in values],
    },
}


@pytest.mark.parametrize("sweep", SWEEPS)
def test_five_values_compile_no_more_programs_than_two(small, compiled, sweep):
    quick_study(small, **CELL, **SWEEPS[sweep]((0.004, 0.2)))
    compiled.clear()
    summary = quick_study(small, **CELL, **SWEEPS[sweep](FIVE)).summary
    assert compiled == []
    assert summary["auc"].nunique() == 5


def test_the_count_sees_a_program_for_each_value_of_a_static_float(compiled):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Fixed(Method):
        factor: float = dataclasses.field(metadata={"static": True})

    assert results(times_factor, Fixed(factor=2), Fixed(factor=3)) == [2, 3]
    assert len(compiled) == 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scaled(Method):
    factor: float = 1.0


def times_factor(method, value):
    return method.factor * value


def results(function, *methods):
    jobs = [Job(None, Bound(function, method), np.float32(1)) for method in methods]
    return [result for _, result in stream(jobs)]


def with_callback(method, value):
    return jax.pure_callback(lambda x: np.float32(x * method.factor), value, value)


@pytest.mark.parametrize(
    "function",
    [
        lambda method, value: value * (2 if method.factor < 2.5 else 3),
        lambda method, value: value * jnp.ones(int(method.factor)).sum(),
        lambda method, value: value * {2.0: 2, 3.0: 3}[method.factor],
        with_callback,
    ],
    ids=["branch", "shape", "hash", "callback"],
)
def test_a_method_that_needs_a_floats_value_gets_it(function):
    assert results(function, Scaled(factor=2), Scaled(factor=3), Scaled(factor=2)) == [2, 3, 2]


def test_what_a_method_derives_from_a_float_is_not_shared():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Derived(Scaled):
        table: tuple = dataclasses.field(init=False, compare=False)

        def __post_init__(self):
            object.__setattr__(self, "table", (self.factor,))
            object.__setattr__(self, "no_field", self.factor)

    def both(method, value):
        return value * method.table[0] * method.no_field

    assert results(both, Derived(factor=2), Derived(factor=3)) == [4, 9]


def test_a_methods_own_error_is_raised_as_it_is():
    def refuse(method, value):
        raise InputError(f"not {method.factor}")

    with pytest.raises(InputError, match=r"^not 2\.0") as caught:
        results(refuse, Scaled(factor=2))
    assert caught.value.__context__ is None


def test_a_dropout_is_a_leaf_unless_it_is_off():
    assert jax.tree.leaves(GATMethod(weight_decay=0)) == [0.01, 0]
    assert jax.tree.leaves(GATMethod(weight_decay=0, dropout=0.5)) == [0.5, 0.01, 0]
    first, second = (defend(GCNMethod(), WeightDecay(decay)) for decay in (0.1, 0.2))
    assert jax.tree.structure(first) == jax.tree.structure(second)
    assert jax.tree.map(float, first) == first


def test_stacked_methods_can_be_vmapped():
    stacked = jax.tree.map(lambda *floats: np.array(floats), Scaled(factor=2), Scaled(factor=3))
    assert jax.vmap(times_factor, (0, None))(stacked, 1).tolist() == [2, 3]
