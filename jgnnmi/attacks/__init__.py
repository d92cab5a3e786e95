"""Membership and link scores from a model's outputs: the protocols, and our own instances."""

from jgnnmi.attacks.calibrated import BASE, RMIA, LiRA, LossAttack, OfflineLiRA
from jgnnmi.attacks.gap_mlp import GAPMLPAttack
from jgnnmi.attacks.gbase import GBASE, InformedGBASE
from jgnnmi.attacks.guided import GuidedAttack
from jgnnmi.attacks.learned import LearnedAttack
from jgnnmi.attacks.leave_one_out import LeaveOneOut
from jgnnmi.attacks.links import LINK_ATTACKS, LinkAttack, LinkEvidence
from jgnnmi.attacks.mlp import MLPAttack
from jgnnmi.attacks.protocol import (
    Attack,
    Evidence,
    Internals,
    Knowledge,
    Outputs,
    Shadow,
    StandIns,
    SupervisedAttack,
)
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.attacks.repeated import AveragedAttack, LabelOnlyAttack
from jgnnmi.attacks.shadow_mlp import ShadowMLPAttack
from jgnnmi.attacks.stand_in import StandInAttack
from jgnnmi.attacks.weights import WeightsAttack
from jgnnmi.metrics.posteriors import log_odds

__all__ = [
    "ATTACKS",
    "BASE",
    "GBASE",
    "LINK_ATTACKS",
    "RMIA",
    "Attack",
    "AveragedAttack",
    "Evidence",
    "GAPMLPAttack",
    "GuidedAttack",
    "InformedGBASE",
    "Internals",
    "Knowledge",
    "LabelOnlyAttack",
    "LearnedAttack",
    "LeaveOneOut",
    "LiRA",
    "LinkAttack",
    "LinkEvidence",
    "LossAttack",
    "MLPAttack",
    "OfflineLiRA",
    "Outputs",
    "Shadow",
    "ShadowMLPAttack",
    "StandInAttack",
    "StandIns",
    "SupervisedAttack",
    "WeightsAttack",
    "log_odds",
]
