"""Any flax model, linen or NNX, as pure functions of its variables.

Variables are nested dicts of arrays. `params` is trained, and the rest, such as batch norm's
statistics, is state.
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from jgnnmi.errors import InputError

Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class LinenModel:
    module: nn.Module

    def init(self, key: Array, inputs: Any) -> Variables:
        return {"params": {}, **self.module.init(key, inputs, **_mode(self.module, False))}

    def train(self, variables: Variables, inputs: Any, key: Array) -> tuple[Any, Variables]:
        """The outputs, and the next state."""
        state, mode = list(state_of(variables)), _mode(self.module, True)
        return self.module.apply(variables, inputs, **mode, rngs={"dropout": key}, mutable=state)  # type: ignore[return-value]

    def predict(self, variables: Variables, inputs: Any) -> Any:
        return self.module.apply(variables, inputs, **_mode(self.module, False))


@dataclasses.dataclass(frozen=True)
class NnxModel:
    """Each call builds the module anew. Under `jax.jit` its unused first weights cost nothing."""

    build: Callable[[Any], Any]

    def init(self, key: Array, inputs: Any) -> Variables:
        return _nnx_variables(self._module(key, {}))

    def train(self, variables: Variables, inputs: Any, key: Array) -> tuple[Any, Variables]:
        module = self._module(key, variables)
        module.train()
        return module(inputs, **_mode(module, True)), state_of(_nnx_variables(module))

    def predict(self, variables: Variables, inputs: Any) -> Any:
        module = self._module(jax.random.key(0), variables)
        module.eval()
        return module(inputs, **_mode(module, False))

    def _module(self, key: Array, variables: Variables) -> Any:
        from flax import nnx  # slow to import

        module = self.build(nnx.Rngs(key))
        if not isinstance(module, nnx.Module):
            raise InputError(f"the model's function must build an nnx.Module, not {module!r:.80}")
        for collection in variables.values():
            state = nnx.state(module)
            nnx.replace_by_pure_dict(state, collection)
            nnx.update(module, state)
        # Streams that the module seeded itself would drop the same units in every step.
        streams = {k.tag for k in nnx.to_flat_state(nnx.state(module, nnx.RngKey)).leaves}
        keys: Any = {name: jax.random.fold_in(key, at) for at, name in enumerate(sorted(streams))}
        nnx.reseed(module, **keys)
        return module


Model = LinenModel | NnxModel


def as_model(model: Any) -> Model:
    """From a linen module, a function from `nnx.Rngs` to an NNX module, or such a module."""
    if isinstance(model, Model):
        return model
    if isinstance(model, nn.Module):
        return LinenModel(model)
    if is_nnx_module(model):
        from flax import nnx

        definition, state = nnx.split(nnx.clone(model))  # later changes to it must not reach here
        return NnxModel(lambda _: nnx.merge(definition, jax.tree.map(lambda x: x, state)))
    if not callable(model):
        raise InputError(f"a model must be a flax module, not {type(model).__name__}")
    return NnxModel(model)


def is_nnx_module(model: Any) -> bool:
    from flax import nnx

    return isinstance(model, nnx.Module)


def state_of(variables: Variables) -> Variables:
    return {name: value for name, value in variables.items() if name != "params"}


def started_from(variables: Variables, start: Variables | None) -> Variables:
    """The variables, with each layer that `start` has taken from there."""
    return {kind: {**layers, **(start or {}).get(kind, {})} for kind, layers in variables.items()}


def _nnx_variables(module: Any) -> Variables:
    from flax import nnx

    def with_text_keys(state: Any) -> Variables:
        flat = flatten_dict(nnx.to_pure_dict(state))
        return unflatten_dict({tuple(map(str, path)): value for path, value in flat.items()})

    params, _, state = nnx.state(module, nnx.Param, nnx.RngState, ...)
    return {"params": with_text_keys(params), **({"state": with_text_keys(state)} if state else {})}


def _mode(module: Any, training: bool) -> dict[str, Any]:
    """Whichever of flax's three usual switches the module's call has."""
    parameters = inspect.signature(type(module).__call__).parameters
    switches = {"training": training, "train": training, "deterministic": not training}
    if named := {name: value for name, value in switches.items() if name in parameters}:
        return named
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {"training": training} if takes_any else {}
