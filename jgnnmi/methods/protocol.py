"""What a trainable target must offer. No code outside a method asks which method it is."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Int

from jgnnmi.data.graph import Graph
from jgnnmi.errors import InputError
from jgnnmi.methods.fields import declared
from jgnnmi.methods.float_tree import FloatTree
from jgnnmi.options import is_traced
from jgnnmi.privacy.aggregation import unit
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.privacy.protocol import SUMS
from jgnnmi.tasks import NodeClassification, Task


class Supervision(NamedTuple):
    """Some of a graph's nodes.

    Attributes:
        nodes: Their rows, padded with the spare node to `Sizes.train_nodes` for training nodes.
        labels: One for each row of the graph: -1 for the other nodes, and for unlabelled ones.
    """

    nodes: Int[Array, "room"]
    labels: Int[Array, "nodes"]


class Training(NamedTuple):
    """One run's inputs. The graph's edges are already bounded or perturbed, as accounted.

    Attributes:
        init_key: For initial weights and all else that needs no secrecy.
        secret_key: For noise and batches.
        mechanisms: Those of the method's guarantee that training runs, by name.
        graph: It ends with a spare node, whose loops pad the edges. `nodes` are the features.
            `edges` may hold an index of `senders` and `receivers`, which changing those drops.
            `globals` may hold balanced weights, which only a `BalancedSum` may read; or, for a
            method that is not traced, the `rows` that its nodes have in the whole graph.
        train: The nodes to train on.
        validation: None where the last epoch is to be kept.
        deletion: For a method that `unlearns`, the runs of what is kept and of what is deleted.
    """

    init_key: Array
    secret_key: Array
    mechanisms: dict[str, Any]
    graph: jraph.GraphsTuple
    train: Supervision
    validation: Supervision | None
    deletion: tuple[Any, ...] | None = None


class Query(NamedTuple):
    """A graph to predict on, its edges treated likewise, and a key that was never used.

    Attributes:
        labels: For a method that `reads_labels`: the known ones, and -1 for each other row.
    """

    secret_key: Array
    mechanisms: dict[str, Any]
    graph: jraph.GraphsTuple
    labels: Int[Array, "nodes"] | None = None


class Fitted(NamedTuple):
    """What a training gives.

    Attributes:
        weights: Nested dicts of arrays, with text keys. This is what is saved and released.
        diverged: Whether the loss showed a failure. Weights that are not finite count anyway.
            A node-private method leaves it false, since its loss is private.
        cache: What answers a query on the training graph without running its mechanisms again.
    """

    weights: Any
    diverged: Bool[Array, ""] | bool = False
    cache: Any = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method(FloatTree):
    """A way to train a model. Subclass it as a frozen dataclass.

    A field typed `bool`, `int`, `float` or `str` is a setting: a column where it varies, and
    overridden by a config's field of its name.

    A method is a pytree whose leaves are its `float` fields, so methods that differ only in those
    share one compiled program. If `fit` or `predict` needs such a value itself, for a branch or a
    shape, the commands compile it once for each value instead.

    Attributes:
        classes: How many outputs a node gets. Commands fill it in.
        needs_task: The kind of task that it can learn.
        unlearns: Whether it deletes some of its examples after its training.
    """

    classes: int = 0

    needs_task: ClassVar[type[Task]] = NodeClassification
    unlearns: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, setting in declared(self).items():
            if not (is_traced(value := getattr(self, name)) or value is None):
                object.__setattr__(self, name, setting.parse(name, value))

    def fit(self, run: Training) -> Fitted:
        """A whole training, as a pure function. It may run each of its mechanisms once."""
        raise NotImplementedError

    def predict(
        self, weights: Any, query: Query, cache: Any = None
    ) -> Float[Array, "nodes classes"]:
        """Logits for the nodes of a query graph, as a pure function.

        The first query is on the training graph. It gets `fit`'s cache, and only the mechanisms
        that training did not run. A later one gets no cache, and may run each `NoisySum` once.
        """
        raise NotImplementedError

    def objective(self, run: Training) -> Callable[[Any, Array], Array]:
        """The training loss, as a function of the weights and a key. `deletion` fine-tunes on it.

        The weights then keep their trained arrays under the key `params`.
        """
        raise NotImplementedError

    def earlier(self, weights: Any) -> Any:
        """If it `unlearns`, the weights with which it answers as it did before."""
        raise InputError("only a model that unlearns has an earlier one to ask")

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee | None:
        """What `budget.spend` gives for its mechanisms, or None if it is not private.

        It holds only if `fit` and `predict` read what is protected through those alone.
        """
        return None

    def noisy_sums(self, rows: Array, query: Query) -> Float[Array, "sums+1 nodes width"]:
        """For `verify`: the rows, and then each noisy sum, as a query makes them."""
        sums = [m for m in query.mechanisms.values() if m.role == SUMS]
        made = [unit(rows)[None]]
        for key, mechanism in zip(jax.random.split(query.secret_key, len(sums)), sums, strict=True):
            if mechanism.count:
                made.append(mechanism(key, made[-1][-1], query.graph)[1:])
        return jnp.concatenate(made)

    def for_graph(self, graph: Graph) -> Self:
        """Called before any training, to refuse a graph or to take its public sizes."""
        return self

    def for_task(self, task: Task) -> Self:
        """What the commands call. Define it in place of `for_graph` to see the whole task."""
        return self.for_graph(task.graph)

    def settings(self) -> dict[str, Any]:
        """The settings that it heeds, by name."""
        return {name: getattr(self, name) for name in declared(self)}

    def takes(self, setting: str) -> bool:
        """Whether a defence may change that setting, through `with_settings`."""
        return setting in self.settings()

    def module_settings(self) -> dict[str, Any]:
        """Those of its settings that are fields of a module which it holds."""
        return {}

    def descriptions(self) -> tuple[str, ...]:
        """Those of its settings that only describe its model, and so cannot be swept."""
        return ()

    def with_settings(self, **settings: Any) -> Self:
        """With other values for some of its settings, or for `classes`."""
        return dataclasses.replace(self, **settings)

    @property
    def dense_features(self) -> bool:
        """If false, features may come as a sparse record, which only our layers read."""
        return True

    @property
    def reads_labels(self) -> bool:
        """Whether its queries get the known labels. Its guarantee must then say so too."""
        return False

    @property
    def scales_features(self) -> bool:
        """Whether `feature_scaling=auto` may scale a user's numeric columns for it."""
        return True

    @property
    def reach(self) -> int:
        """How many hops away a node can change another's prediction."""
        return 3

    @property
    def traced(self) -> bool:
        """If false, `fit` and `predict` are called one at a time, outside `jax.jit`."""
        return True


def check_method(name: str, method: Method) -> None:
    """Two methods that differ in anything but a field would be taken for one."""
    fields = {field.name for field in dataclasses.fields(method)}
    undecorated = "__dataclass_fields__" not in vars(type(method))
    annotated = vars(type(method)).get("__annotations__", ()) if undecorated else ()
    if others := {*vars(method), *annotated} - fields:
        raise InputError(
            f"model {name} must be a frozen dataclass, with {', '.join(sorted(others))} as fields"
        )
    try:
        hash(method)
    except TypeError as error:
        raise InputError(f"model {name} must be hashable; make its lists tuples") from error
