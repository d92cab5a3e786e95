"""Our own fast models, which stand in for a training that is unknown or costly."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import Outputs, Shadow, StandIns
from jgnnmi.attacks.stand_in import LARGE_GRAPH, RecipeChoice
from jgnnmi.defences.protocol import Defence
from jgnnmi.defences.registry import DEFENCES
from jgnnmi.engine.cells import for_task, plan_cells
from jgnnmi.engine.configs import FeatureScaling, Privacy
from jgnnmi.engine.draws import Sampling
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import Advance
from jgnnmi.engine.shadows import ShadowPool
from jgnnmi.engine.targets import Trainer
from jgnnmi.methods.plain import GATMethod, GCNMethod, GraphSAGEMethod
from jgnnmi.methods.protocol import Method
from jgnnmi.registry import Named
from jgnnmi.seeds import Identity

# All take as many epochs and differ in floats, so that an architecture's recipes share a program.
_EPOCHS, _NARROW, _BLOCK = 60, 16, 4
_TRAININGS = {
    "stopped early": {"learning_rate": 0.003, "weight_decay": 0.0},
    "with dropout": {"learning_rate": 0.01, "dropout": 0.7},
    "trained to the end": {"learning_rate": 0.03},
}
RECIPES: dict[str, Method] = {
    f"{name} {training}": architecture(epochs=_EPOCHS, **settings)  # type: ignore[arg-type]
    for name, architecture in {"a GCN": GCNMethod, "a GraphSAGE": GraphSAGEMethod}.items()
    for training, settings in _TRAININGS.items()
}
_SLOW = "a GAT with dropout of its input"  # it takes five times as long as the others
RECIPES[_SLOW] = GATMethod(
    epochs=_EPOCHS, hidden=8, learning_rate=0.015, input_dropout=0.6, dropout=0.6
)


def recipes_for(nodes: int) -> dict[str, Method]:
    """On a large graph they are narrower, and take half as many steps of twice the size."""
    if nodes <= LARGE_GRAPH:
        return RECIPES

    def lighter(method: Method) -> Method:
        rate = 2 * method.settings()["learning_rate"]
        return method.with_settings(hidden=_NARROW, epochs=_EPOCHS // 2, learning_rate=rate)

    return {name: lighter(method) for name, method in RECIPES.items() if name != _SLOW}


@dataclasses.dataclass(frozen=True, eq=False)
class StandInSource:
    """Trains the recipes on members that are drawn as the target's were. Nothing is saved.

    Attributes:
        defence: Of the target's answers, since stand-ins must answer as it does.
    """

    trainer: Trainer
    sampling: Sampling
    setting: str
    defence: Defence
    model_access: str
    scaling: FeatureScaling
    validation: np.ndarray | None = None
    _trained: dict[Any, list[Shadow]] = dataclasses.field(default_factory=dict, init=False)

    @property
    def recipes(self) -> dict[str, Method]:
        task = self.trainer.task
        usual = recipes_for(task.graph.num_nodes)
        return {
            name: each for name, each in usual.items() if name != _SLOW or task.example == "node"
        }

    def pool(self, recipe: str, edge_access: str) -> ShadowPool:
        task, defence = self.trainer.task, self.defence
        defences = [DEFENCES.parse_one("defences", defence)] if defence.parts else None
        sizes = self.trainer.sizes([self.sampling.draw("shadow", 0)], self.setting, self.validation)
        named = Named(recipe, self.recipes[recipe], repeatable=False)
        cells = plan_cells([named], Privacy(), task, sizes, Notes(), defences=defences)
        (cell,) = for_task(cells, task, self.scaling, Notes())
        facts: Any = {"validation": self.validation, "model_access": self.model_access}
        return ShadowPool(
            self.trainer, cell, self.sampling, self.setting, (edge_access,), **facts, block=_BLOCK
        )

    def offered(self, edge_access: str, notes: Notes, advance: Advance) -> list[StandIns]:
        def stand_ins(recipe: str) -> StandIns:
            pool = functools.cache(lambda: self.pool(recipe, edge_access))

            def shadows(size: int) -> list[Shadow]:
                if any(key[:2] == (recipe, edge_access) and key[2] < size for key in self._trained):
                    notes.tell(f"stand_in found the model most like {recipe}")  # so it wants more
                if (key := (recipe, edge_access, size)) not in self._trained:
                    self._trained[key] = pool().shadows(size, Notes())[edge_access]
                return self._trained[key]

            def train(masks: Sequence[np.ndarray], key: Identity) -> list[Shadow]:
                return pool().shadow_trainer(edge_access, Notes(), advance)(masks, key)

            return StandIns(recipe, shadows, train)

        return list(map(stand_ins, self.recipes))

    def most_like(self, model: Outputs, edge_access: str) -> str:
        offered = self.offered(edge_access, Notes(), lambda: None)
        scored: Any = self.trainer.task
        return RecipeChoice(scored.without_labels(self.sampling.graph.labels < 0), offered)(
            model
        ).recipe
