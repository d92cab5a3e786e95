"""The measurement with no attack: each model's accuracy. It also saves each cell's first model."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.engine.cells import Cell
from jgnnmi.engine.columns import with_guarantees
from jgnnmi.engine.holdout import Holdout
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.saved_models import model_folder, save
from jgnnmi.engine.targets import Target, Trainer, answer
from jgnnmi.methods.family import ABLATIONS
from jgnnmi.methods.trained_model import TrainedModel
from jgnnmi.metrics.intervals import bootstrap_estimate
from jgnnmi.privacy.statement import headline
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import summarise_skill
from jgnnmi.splits.split import QueryGraph
from jgnnmi.training.hosts import is_writer


@dataclasses.dataclass(frozen=True, eq=False)
class Accuracy:
    """The driver's measurement for `train`. Models are saved under `folder`, if there is one."""

    trainer: Trainer
    holdout: Holdout
    cells: Sequence[Cell]
    class_names: Sequence[str]
    folder: Path | None

    def measure(
        self, models: Iterable[tuple[Target, Any]], new_bar: NewBar
    ) -> Iterator[tuple[Target, Piece]]:
        for target, model in models:
            # Divergence is not judged by the logits, which at node level are outside the guarantee.
            row = {"repeat": target.names["repeat"], "diverged": model.diverged}
            row |= self._accuracy(model)
            is_kept = row["repeat"] == 0 and target.cell.method.traced and not model.diverged
            saved = self._save(self.folder, target, model) if self.folder and is_kept else {}
            yield target, Piece({"row": row, "saved": saved})

    def tables(self, pieces: Iterable[tuple[Target, Piece]]) -> dict[str, pd.DataFrame]:
        graph, runs, summary, models = self.trainer.task.graph, [], [], []
        for cell, own in itertools.groupby(pieces, lambda each: each[0].cell):
            facts = [piece.facts for _, piece in own]
            names = {"dataset": graph.name, **cell.names, **headline(cell.guarantee)}
            rows, saved = pd.DataFrame(names | each["row"] for each in facts), facts[0]["saved"]
            sound = rows[~rows["diverged"]]
            runs.append(rows)
            if saved:  # apart from the others, since a model with secret noise does not repeat
                models.append({"dataset": graph.name, **cell.names, **saved})
            summary.append(
                {
                    **names,
                    **bootstrap_estimate(sound["test_acc"].to_numpy()).columns("test_acc"),
                    **sound[["train_acc", "val_acc"]].mean(),
                    "repeats": len(sound),
                    "diverged": len(rows) - len(sound),
                    "saved_model": saved.get("saved_model", ""),
                    **summarise_skill(sound),
                }
            )
        classes = {"class": range(len(self.class_names)), "class_name": self.class_names}
        tables = {
            "summary": pd.DataFrame(summary).assign(synthetic=graph.synthetic),
            "runs": pd.concat(runs, ignore_index=True).assign(synthetic=graph.synthetic),
            "classes": pd.DataFrame(classes),
            **({"models": pd.DataFrame(models)} if models else {}),
        }
        return with_guarantees(tables, graph, self.cells)

    def _accuracy(self, model: TrainedModel) -> dict[str, Any]:
        graph, logits = self.trainer.task.graph, None if model.diverged else model.first_logits
        # Without validation nodes, a training gives no answer of its own.
        if model.first_logits is None and (outputs := answer(model, QueryGraph(graph.adjacency))):
            logits = outputs.logits
        return self.holdout.accuracy(logits, graph.labels)

    def _save(self, folder: Path, target: Target, model: TrainedModel) -> dict[str, Any]:
        """Saves the model, or its retraining with secret noise. Returns its name and accuracy."""
        cell, settings = target.cell, target.cell.method.settings()
        target, model = self.trainer.with_secret_noise(target, model)
        accuracy = self._accuracy(model)["test_acc"]  # on every host, since they query together
        if model.diverged or not is_writer():
            return {}
        name = model_folder(cell, {k: settings[k] for k in ABLATIONS if k in settings})
        save(folder / name, target, model, [other for other in self.cells if other is not cell])
        return {"saved_model": name, "test_acc": accuracy}
