"""A training, and then a way to make its model forget the examples that are deleted."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax

from jgnnmi.adapters.user_functions import Sources
from jgnnmi.errors import InputError
from jgnnmi.methods.functions import sources_of
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.training.optimizers import adam, descend

NONE, FINE_TUNE, ASCENT, RETRAIN = WAYS = ("none", "fine_tune", "gradient_ascent", "retrain")
MOST_IN_CONTROL = 0.53  # an AUC after `retrain` that is clearly over this shows a fault

# From a trained model's weights, and the runs of what is kept and what is deleted, to new weights.
Unlearn = Callable[[Any, Training, Training], Any]


@dataclasses.dataclass(frozen=True)
class Unlearned(Method):
    """Its weights hold the model from `before` the deletion, and the one `after` it, which answers.

    Attributes:
        way: One of `WAYS`, or the name of `own`.
        own: A user's way.
        steps: Of `fine_tune` and `gradient_ascent`, by a new Adam.
        rate: Their step size.
        ascent: The share of the deleted examples' loss that `gradient_ascent` subtracts.
    """

    method: Method
    way: str
    own: Unlearn | None = None
    steps: int = 10
    rate: float = 0.001
    ascent: float = 0.1

    unlearns = True

    def fit(self, run: Training) -> Fitted:
        assert run.deletion is not None
        before, (kept, deleted) = self.method.fit(run), run.deletion
        after = before
        if self.own:
            after = Fitted(self.own(before.weights, kept, deleted))
        elif self.way == RETRAIN:
            after = self.method.fit(kept)
        elif self.way != NONE:
            after = Fitted(self._tuned(before.weights, kept, deleted))
        weights = {"before": before.weights, "after": after.weights}
        return Fitted(weights, before.diverged | after.diverged)

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return self.method.predict(weights["after"], query)

    def earlier(self, weights: Any) -> Any:
        return weights | {"after": weights["before"]}

    def settings(self) -> dict[str, Any]:
        return self.method.settings() | {"unlearning": self.way}

    def check(self, model: str) -> None:
        if self.way in (FINE_TUNE, ASCENT) and not can_be_tuned(self.method):
            raise InputError(
                f"{self.way} goes on with a model's own loss, and we do not have that of {model}; "
                f"give unlearning={NONE}, or a training and an unlearning function of your own"
            )

    @property
    def cost(self) -> float:
        """Its passes over some data, as a share of one training's."""
        if self.way in (NONE, RETRAIN):
            return float(self.way == RETRAIN)
        return self.steps * (1 + (self.way == ASCENT)) / self.method.settings()["epochs"]

    @property
    def sources(self) -> Sources:
        code, data = sources_of(self.method)
        return Sources((*code, *getattr(self.own, "code", ())), data)

    def _tuned(self, weights: Any, kept: Training, deleted: Training) -> Any:
        on_kept, on_deleted = (self.method.objective(run) for run in (kept, deleted))

        def loss(params: Any, key: jax.Array) -> jax.Array:
            own = weights | {"params": params}
            return on_kept(own, key) - (
                self.ascent * on_deleted(own, key) if self.way == ASCENT else 0
            )

        optimizer = adam(self.rate, self.method.settings().get("weight_decay", 0.0))
        keys = jax.random.split(kept.init_key, self.steps)
        return weights | {"params": descend(jax.grad(loss), optimizer, weights["params"], keys)}

    dense_features = property(lambda self: self.method.dense_features)
    traced = property(lambda self: self.method.traced)
    reach = property(lambda self: self.method.reach)


def can_be_tuned(method: Method) -> bool:
    """Whether it gives its training loss, with which `fine_tune` and `gradient_ascent` go on."""
    return type(method).objective is not Method.objective
