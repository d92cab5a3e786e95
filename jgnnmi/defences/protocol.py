"""What a defence must offer, and the method that it makes of another."""

import dataclasses
import functools
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from jgnnmi.data.graph import Graph
from jgnnmi.errors import InputError
from jgnnmi.methods.float_tree import FloatTree
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.options import is_traced
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.tasks import NodeClassification, Task


@dataclasses.dataclass(frozen=True)
class Defence(FloatTree):
    """A change to how a model is trained, or to what it answers. It proves nothing.

    Subclass it as a frozen dataclass, and define any of its methods. `first + second` is both.

    Attributes:
        needs_task: The kind of task that it makes sense for.
        attacks: The names of those that attack it in its own terms.
        stores_training_rows: Whether its weights hold a summary of the training nodes' features,
            from which they can be recognised whatever the model answers.
        order: Where `harden` puts it among the defences that it joins. A later one wraps an
            earlier one. It is below 0 if it replaces the model, and with that the model's settings.
    """

    needs_task: ClassVar[type[Task]] = NodeClassification
    attacks: ClassVar[tuple[str, ...]] = ()
    stores_training_rows: ClassVar[bool] = False
    order: ClassVar[int] = 0

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            parse = field.metadata.get("parse")
            if parse and not is_traced(value := getattr(self, field.name)):
                object.__setattr__(self, field.name, parse(field.name, value))

    def configure(self, method: Method) -> Method:
        """The method with other settings, or another in its place. It may refuse one."""
        return method

    def fit(self, method: Method, run: Training) -> Fitted:
        """Trains the method, as a pure function. It may change the run, or train several times."""
        return method.fit(run)

    def predict(
        self, method: Method, weights: Any, query: Query, cache: Any = None
    ) -> Float[Array, "nodes classes"]:
        """The logits of what `fit` gave."""
        return method.predict(weights, query, cache)

    def answer(self, logits: Float[Array, "classes"], key: Array) -> Float[Array, "classes"]:
        """What one node's answer tells, as finite logits, which is what attacks get."""
        return logits

    def probabilities(self, answers: np.ndarray) -> np.ndarray:
        """How the command `predict` shows the answers, a row a node."""
        return scipy.special.softmax(answers, axis=1)

    @property
    def reach(self) -> int:
        """The hops that it adds to the method's."""
        return 0

    @property
    def trainings(self) -> int:
        """How often its `fit` trains the method."""
        return 1

    @property
    def parts(self) -> tuple["Defence", ...]:
        """The single defences that it is made of."""
        return (self,)

    def __add__(self, other: "Defence") -> "Defence":
        return Combined(self.parts + other.parts) if isinstance(other, Defence) else NotImplemented


@dataclasses.dataclass(frozen=True)
class Combined(Defence):
    """Applied from first to last. With no part it changes nothing."""

    defences: tuple[Defence, ...] = ()

    @property
    def parts(self) -> tuple[Defence, ...]:
        return self.defences


def defining(defence: Defence, *hooks: str) -> list[Defence]:
    """Its parts that define one of these methods."""
    return [
        part
        for part in defence.parts
        if any(getattr(type(part), hook) is not getattr(Defence, hook) for hook in hooks)
    ]


def changes_training(defence: Defence) -> bool:
    return bool(defining(defence, "configure", "fit", "predict"))


def leaves_the_weights(part: Defence) -> bool:
    """Whether it changes only the answers, so that whoever has the weights undoes it."""
    return not defining(part, "configure", "fit")


def of_answers(defence: Defence) -> Defence:
    """Only its parts that change nothing but the answers."""
    return Combined(tuple(part for part in defence.parts if not changes_training(part)))


def adapted_attacks(defence: Defence) -> list[str]:
    return list(dict.fromkeys(name for part in defence.parts for name in part.attacks))


def answers(defence: Defence, logits: Any, key: Array) -> Any:
    """Row by row, so that no answer can tell of another node."""
    for place, part in enumerate(defining(defence, "answer")):
        keys = jax.random.split(jax.random.fold_in(key, place), len(logits))
        logits = jax.vmap(part.answer)(logits, keys)
    return logits


def shown(defence: Defence, logits: np.ndarray) -> np.ndarray:
    return [Defence(), *defining(defence, "answer", "probabilities")][-1].probabilities(logits)


def defend_method(method: Method, defence: Defence) -> Method:
    method, earlier = undefended(method)
    defence = earlier + defence
    return Defended(method, defence, classes=method.classes) if defence.parts else method


def undefended(method: Method) -> tuple[Method, Defence]:
    return (method.method, method.defence) if isinstance(method, Defended) else (method, Combined())


def without_answers(method: Method) -> Method:
    """The method as whoever has its weights runs it, with no defence of its answers."""
    has_some = isinstance(method, Defended) and defining(method.defence, "answer")
    return method._trained if isinstance(method, Defended) and has_some else method


@dataclasses.dataclass(frozen=True)
class _Wrapped(Method):
    """A method under one defence that changes its `fit` or `predict`."""

    method: Method
    defence: Defence

    def fit(self, run: Training) -> Fitted:
        return self.defence.fit(self.method, run)

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return self.defence.predict(self.method, weights, query, cache)

    dense_features = property(lambda self: self.method.dense_features)
    reads_labels = property(lambda self: self.method.reads_labels)
    traced = property(lambda self: self.method.traced)


@dataclasses.dataclass(frozen=True)
class Defended(Method):
    """Its settings are those of `method`, before the defence changes any."""

    method: Method
    defence: Defence
    _configured: Method = dataclasses.field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        configured = dataclasses.replace(self.method, classes=self.classes)
        if configured.classes == self.method.classes:
            configured = self.method  # which may keep something of its graph
        object.__setattr__(self, "method", configured)
        for part in self.defence.parts:
            configured = part.configure(configured)
        object.__setattr__(self, "_configured", configured)

    @property
    def _trained(self) -> Method:
        wrap = functools.partial(_Wrapped, classes=self.classes)
        return functools.reduce(wrap, defining(self.defence, "fit", "predict"), self._configured)

    def fit(self, run: Training) -> Fitted:
        self._refuse_if_wrapped(bool(run.mechanisms))
        return self._trained.fit(run)

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        if not defining(self.defence, "answer"):
            return self._trained.predict(weights, query, cache)
        own, key = jax.random.split(query.secret_key)
        logits = self._trained.predict(weights, query._replace(secret_key=own), cache)
        # An overflow must not pass for an answer.
        sound = jnp.isfinite(logits).all(axis=1, keepdims=True)
        return jnp.where(sound, answers(self.defence, logits, key), np.nan)

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee | None:
        guarantee = self._configured.guarantee(budget, sizes)
        self._refuse_if_wrapped(guarantee is not None)
        if guarantee is None and self.method.guarantee(budget, sizes):
            raise InputError("this defence replaces a private model by one with no guarantee")
        return guarantee

    def noisy_sums(self, rows: Array, query: Query) -> Array:
        return self._configured.noisy_sums(rows, query)

    def for_graph(self, graph: Graph) -> Self:
        return dataclasses.replace(self, method=self.method.for_graph(graph))

    def for_task(self, task: Task) -> Self:
        for part in self.defence.parts:
            task.refuse_unless(part.needs_task, f"the defence {type(part).__name__}")
        return dataclasses.replace(self, method=self.method.for_task(task))

    def settings(self) -> dict[str, Any]:
        return self.method.settings()

    def descriptions(self) -> tuple[str, ...]:
        return self.method.descriptions()

    def with_settings(self, **settings: Any) -> Self:
        method = self.method.with_settings(**settings)
        return dataclasses.replace(self, method=method, classes=method.classes)

    @property
    def reach(self) -> int:
        return self._configured.reach + sum(part.reach for part in self.defence.parts)

    def _refuse_if_wrapped(self, is_private: bool) -> None:
        if is_private and (wrappers := defining(self.defence, "fit", "predict")):
            raise InputError(
                f"{type(wrappers[0]).__name__} reads the data outside a private "
                "model's mechanisms, so no guarantee would hold; give it a model without privacy"
            )

    needs_task = property(lambda self: self.method.needs_task)
    dense_features = property(lambda self: self._configured.dense_features)
    reads_labels = property(lambda self: self._configured.reads_labels)
    traced = property(lambda self: self._configured.traced)
    scales_features = property(lambda self: self._configured.scales_features)
