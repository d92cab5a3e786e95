"""Whether the CPU kernels are used. Nothing in this folder runs while they are off."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax

from jgnnmi.devices import accelerated
from jgnnmi.errors import InputError, known_name
from jgnnmi.loops import tracks_devices

Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS = ("auto", "on", "off")
# The kernels rest on an attribute that XLA does not document. Add a version once its tests pass.
TESTED_JAX = ((0, 10), (0, 11), (0, 12))

# JAX's caches are keyed by it, so no program of one setting serves another.
_setting = jax.make_user_context("auto")


@contextlib.contextmanager
def use_kernels(setting: str) -> Iterator[None]:
    """Turns the hand-tuned CPU kernels on or off, within a `with` block and on this thread.

    Without them everything runs on plain JAX and optax: more slowly, and with other rounding.

    Args:
        setting: `auto` uses them on a CPU, under a JAX that they were tested on. `on` uses them
            under any JAX, and `off` never.
    """
    setting = known_name("kernels setting", setting, KERNELS)
    if setting == "on" and accelerated():
        raise InputError(f"the kernels are for a CPU, and this is a {jax.default_backend()}")
    with _setting(setting):
        yield


def kernels_on() -> bool:
    if tracks_devices():  # their loops and gradients by hand know nothing of such types
        return False
    if _setting.value != "auto":
        return bool(_setting.value == "on")
    return not accelerated() and jax.__version_info__[:2] in TESTED_JAX


def tuned_as(tuned: Callable[..., Any]) -> Callable[[Function], Function]:
    """Marks a function as the definition of `tuned`, which stands in for it while they are on."""

    def decorate(plain: Function) -> Function:
        @functools.wraps(plain)
        def chosen(*arguments: Any, **options: Any) -> Any:
            return (tuned if kernels_on() else plain)(*arguments, **options)

        return cast(Function, chosen)

    return decorate


def use_kernels_of(setting: str) -> contextlib.AbstractContextManager[None]:
    """A config's `auto` leaves the caller's setting."""
    return use_kernels(_setting.value if setting == "auto" else setting)
