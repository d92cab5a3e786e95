"""The membership attacks by name."""

from typing import Any

from jgnnmi.attacks.calibrated import BASE, RMIA, LiRA, LossAttack, OfflineLiRA
from jgnnmi.attacks.controls import Blind, Degree, Label, Prior
from jgnnmi.attacks.functions import FunctionAttack
from jgnnmi.attacks.gap_mlp import GAPMLPAttack
from jgnnmi.attacks.gbase import GBASE
from jgnnmi.attacks.guided import GuidedAttack
from jgnnmi.attacks.learned import LearnedAttack
from jgnnmi.attacks.mlp import MLPAttack
from jgnnmi.attacks.protocol import AnyAttack
from jgnnmi.attacks.shadow_mlp import ShadowMLPAttack
from jgnnmi.errors import InputError
from jgnnmi.registry import Registry

BLIND = "blind"
CONTROLS = ("degree", "prior", "label", BLIND)


def _as_attack(name: str, given: Any) -> AnyAttack:
    if isinstance(given, AnyAttack):
        return given
    if isinstance(given, type) or not callable(given):
        raise InputError(f"attack {name} must be an instance of Attack, or a function")
    return FunctionAttack(given)


ATTACKS = Registry[AnyAttack](
    "attack",
    {
        "mlp": MLPAttack(),
        "gap_mlp": GAPMLPAttack(),
        "loss": LossAttack(),
        "shadow_mlp": ShadowMLPAttack(),
        "lira": LiRA(),
        "lira_offline": OfflineLiRA(),
        "rmia": RMIA(),
        "base": BASE(),
        "gbase": GBASE(),
        "learned": LearnedAttack(),
        "guided": GuidedAttack(),
        "degree": Degree(),
        "prior": Prior(),
        "label": Label(),
        BLIND: Blind(),
    },
    _as_attack,
    free=["label"],
    fixed=CONTROLS,
)
