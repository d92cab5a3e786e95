"""Each mechanism is one record, which both the code that adds noise and the accountant read.

`noise_std` is a traced leaf, so that runs at several epsilons share a program. The rest is static.
"""

import dataclasses
from typing import Any, ClassVar

import numpy as np
from flax import struct

from jgnnmi.options import whole
from jgnnmi.privacy.deferred import dp_accounting


def static(**options: Any) -> Any:
    return struct.field(pytree_node=False, **options)


def settle(mechanism: Any, **parsers: Any) -> None:
    for name, parse in parsers.items():
        object.__setattr__(mechanism, name, parse(name, getattr(mechanism, name)))


class Gaussian(struct.PyTreeNode, kw_only=True):
    """Gaussian noise on `count` sums of known sensitivity."""

    kind: ClassVar[str]
    per_query: ClassVar[bool] = False  # whether each further query runs it again

    count: int = static()
    noise_std: Any = 0.0

    def __post_init__(self) -> None:
        settle(self, count=whole(0, 2**63))

    @property
    def sensitivity(self) -> float:
        raise NotImplementedError

    @property
    def samples(self) -> bool:
        """Whether it reads a random part of the data. If not, its curve is exactly Gaussian."""
        return False

    @property
    def multiplier(self) -> float:
        return float(self.noise_std) / self.sensitivity

    def with_multiplier(self, multiplier: float) -> "Gaussian":
        """The noise is a float32 on the device, so it is rounded up to one here."""
        wanted = multiplier * self.sensitivity
        std = np.float32(wanted)
        if float(std) < wanted:
            std = np.nextafter(std, np.float32(np.inf))
        return dataclasses.replace(self, noise_std=float(std))

    def event(self) -> "dp_accounting.DpEvent | None":
        """None if dp-accounting has no event for it."""
        raise NotImplementedError

    def rdp(self, orders: np.ndarray) -> np.ndarray:
        return dp_accounting.rdp.RdpAccountant(orders).compose(self.event()).rdp
