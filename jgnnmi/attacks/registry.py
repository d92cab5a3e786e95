"""The attacks by name."""

import dataclasses

from jgnnmi.attacks.calibrated import Base, Lira, Loss, OfflineLira, Rmia
from jgnnmi.attacks.controls import Degree, Label, Prior
from jgnnmi.attacks.gap_mlp import GapMlpAttack
from jgnnmi.attacks.gbase import Gbase
from jgnnmi.attacks.learned import Learned
from jgnnmi.attacks.mlp import MlpAttack
from jgnnmi.attacks.own import OwnAttack
from jgnnmi.attacks.protocol import Attack
from jgnnmi.attacks.shadow_mlp import ShadowMlp
from jgnnmi.options import Own

ATTACKS: dict[str, type[Attack]] = {
    "mlp": MlpAttack,
    "gap_mlp": GapMlpAttack,
    "loss": Loss,
    "shadow_mlp": ShadowMlp,
    "lira": Lira,
    "lira_offline": OfflineLira,
    "rmia": Rmia,
    "base": Base,
    "gbase": Gbase,
    "learned": Learned,
    "degree": Degree,
    "prior": Prior,
    "label": Label,
}
BLIND = "blind"  # not an attack of its own: each of the others, on another model


def build_attack(name: str, epochs: int | None) -> Attack:
    if isinstance(name, Own):
        return OwnAttack(name, name.thing)
    attack = ATTACKS[name]()
    if epochs is not None and hasattr(attack, "epochs"):
        return dataclasses.replace(attack, epochs=epochs)  # type: ignore[type-var]
    return attack
