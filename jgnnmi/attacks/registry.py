"""The attacks by name."""

from collections.abc import Callable

from jgnnmi.attacks.mlp import MlpAttack
from jgnnmi.attacks.protocol import Attack

ATTACKS: dict[str, Callable[..., Attack]] = {"mlp": MlpAttack}
