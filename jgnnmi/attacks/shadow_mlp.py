"""The study's attacker, trained on the shadows' outputs instead of the target's."""

import dataclasses

import numpy as np

from jgnnmi.attacks.mlp import MLPAttack, attacker_inputs, host_batches, member_logits
from jgnnmi.attacks.protocol import Attack, Knowledge, Scorer
from jgnnmi.attacks.shadow_statistics import shadow_logits, shadow_members
from jgnnmi.seeds import draw_key, seeded_rng
from jgnnmi.tasks import Classification
from jgnnmi.training.jobs import Job, stream

_MOST_EXAMPLES = 20_000  # ample for its 600 or so weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShadowMLPAttack(Attack):
    """`shadow_mlp`: the study's attacker, trained on the shadows' outputs."""

    epochs: int = 200

    needs_task = Classification
    fewest_shadows = 1

    def prepare(self, knowledge: Knowledge) -> Scorer:
        labels, rng = knowledge.labels, seeded_rng(*knowledge.identity, "shadow_mlp")
        rows = np.stack([attacker_inputs(z, labels) for z in shadow_logits(knowledge.shadows)])
        members = shadow_members(knowledge.shadows)
        labelled = np.argwhere(np.broadcast_to(labels >= 0, members.shape))
        picked = tuple(rng.permutation(labelled)[:_MOST_EXAMPLES].T)
        attacker = MLPAttack(epochs=self.epochs)
        inputs = (draw_key(rng), rows[picked], members[picked])
        job = Job(None, attacker._train, inputs, (host_batches(attacker, len(picked[0])),))
        ((_, weights),) = stream([job])
        return lambda outputs: np.asarray(
            member_logits(weights, attacker_inputs(outputs.logits, labels))
        )
