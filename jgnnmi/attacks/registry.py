"""The membership attacks by name."""

from typing import Any

from jgnnmi.attacks.calibrated import BASE, RMIA, LiRA, LossAttack, OfflineLiRA
from jgnnmi.attacks.controls import Degree, FeatureControl, Label, Popularity, Prior, Size
from jgnnmi.attacks.functions import FunctionAttack
from jgnnmi.attacks.gap_mlp import GAPMLPAttack
from jgnnmi.attacks.gbase import GBASE, InformedGBASE
from jgnnmi.attacks.guided import GuidedAttack
from jgnnmi.attacks.learned import LearnedAttack
from jgnnmi.attacks.leave_one_out import LeaveOneOut
from jgnnmi.attacks.mlp import MLPAttack
from jgnnmi.attacks.protocol import AnyAttack
from jgnnmi.attacks.repeated import AveragedAttack, LabelOnlyAttack
from jgnnmi.attacks.shadow_mlp import ShadowMLPAttack
from jgnnmi.attacks.stand_in import StandInAttack
from jgnnmi.attacks.weights import WeightsAttack
from jgnnmi.errors import InputError
from jgnnmi.registry import Registry

# Options of a plan, which are listed among the attacks. `blind` repeats each attack on a model that
# was trained on other members, and `strongest` runs the strong ones and reports the best.
BLIND, STRONGEST = "blind", "strongest"
# The controls and the strong attacks of tables without the column `control`, which earlier releases
# wrote. In such a table, a name that we added later belongs to a user's own attack.
CONTROLS = ("degree", "prior", "label", BLIND)
STRONG = ("learned", "guided", "label_only", "averaged")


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
        "leave_one_out": LeaveOneOut(),
        "shadow_mlp": ShadowMLPAttack(),
        "lira": LiRA(),
        "lira_offline": OfflineLiRA(),
        "rmia": RMIA(),
        "base": BASE(),
        "gbase": GBASE(),
        "gbase_informed": InformedGBASE(),
        "learned": LearnedAttack(),
        "guided": GuidedAttack(),
        "stand_in": StandInAttack(),
        "weights": WeightsAttack(),
        "label_only": LabelOnlyAttack(),
        "averaged": AveragedAttack(),
        "degree": Degree(),
        "popularity": Popularity(),
        "size": Size(),
        "prior": Prior(),
        "label": Label(),
        "features": FeatureControl(),
    },
    _as_attack,
    options=(STRONGEST, BLIND),
)
