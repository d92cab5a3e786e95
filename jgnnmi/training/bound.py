"""Functions that compare by value, and whose floats can be arguments of one compiled program."""

import dataclasses
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import jax


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bound:
    """`function` with `owner` as its first argument. Equal owners share a program."""

    function: Callable[..., Any] = dataclasses.field(metadata={"static": True})
    owner: Any

    def __call__(self, *arguments: Any) -> Any:
        return self.function(self.owner, *arguments)


def by_value(run: Callable[..., Any]) -> Callable[..., Any]:
    """Python compares bound methods by their owner's address, and so would compile each anew."""
    if inspect.ismethod(run) and isinstance(run.__self__, Hashable):
        return Bound(run.__func__, run.__self__)
    return run


@dataclasses.dataclass(frozen=True)
class WithoutFloats:
    """A `Bound` whose owner's floats are left out, and come as the second argument of a call."""

    structure: Any

    def __call__(self, inputs: Any, floats: list[Any], *shared: Any) -> Any:
        return jax.tree.unflatten(self.structure, floats)(inputs, *shared)
