"""Any model under audit, by one number for each example."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.adapters.holders import Holder
from jgnnmi.data.arrays import as_numbers, is_array_file
from jgnnmi.data.graph import is_path
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.node_table import ID_NAMES, TOTAL, read_ids
from jgnnmi.data.tables.table import Table, looks_numeric, plain
from jgnnmi.errors import InputError
from jgnnmi.supplied.base import Supplied
from jgnnmi.supplied.members import groups_of
from jgnnmi.supplied.opened import Opened
from jgnnmi.tasks.protocol import anonymous_examples
from jgnnmi.tasks.scores import Scores

_SCORE_NAMES = ("score", "scores")


class SuppliedScores(Supplied):
    def _open(self, data: Opened, model: Any) -> None:
        if self.config.models or self.config.defences or self.config.task:
            raise InputError("scores say nothing of a model, so give no models, defences or task")
        self.groups = groups_of(data.task.graph, data.members, data.validation, self._order)
        self._read(data.task, model)
        held_out = self.groups.validation
        self.scored = self.task if held_out is None else self.task.without_labels(held_out)
        self._check_members("a higher score must be a better fit, so give a loss with a minus")
        self.notes.understate(
            "only these scores were attacked, and they cannot show whether the model has learned"
        )


def opened_scores(
    members: Any, scores: Any, shadow_scores: Any, shadow_members: Any, encoding: str | None
) -> tuple[Opened, np.ndarray, tuple[Any, Any]]:
    """The task; the model's scores as one column; and the shadows' two arrays, in their order."""
    ids, values = _ids_and_values(scores, encoding)
    names = pd.Index(range(len(values)) if ids is None else ids).astype(str)
    is_mask = isinstance(members, pd.Series) and members.dtype == bool
    if is_mask and set(members.index.astype(str)) == set(names) and len(members) == len(names):
        members = members.set_axis(members.index.astype(str))[names].to_numpy()
    frames = [each for each in (shadow_scores, shadow_members) if isinstance(each, pd.DataFrame)]
    if len(frames) == 2 and not frames[0].index.equals(frames[1].index):
        raise InputError("shadow_scores and shadow_members must list the shadows in one order")
    shadow_scores, shadow_members = (
        _by_id(each, names) for each in (shadow_scores, shadow_members)
    )
    others = np.empty(0) if shadow_scores is None else as_numbers(shadow_scores, "shadow_scores")
    if shadow_scores is not None and (others.ndim != 2 or others.shape[1] != len(values)):
        raise InputError(
            f"shadow_scores must have shape (shadows, {len(values)}), not {others.shape}"
        )
    if not np.isfinite(every := np.append(values, others)).all():
        raise InputError("every score must be a finite number")
    examples = dataclasses.replace(anonymous_examples(None, len(values), ids=ids), name="scores")
    task = Scores(examples, np.sort(every))
    return (
        Opened(task, Holder(None), members, None),
        values[:, None],
        (shadow_scores, shadow_members),
    )


def _by_id(shadows: Any, names: pd.Index) -> Any:
    """A frame's columns are the examples' ids, unless they are only pandas' own numbers."""
    if not isinstance(shadows, pd.DataFrame):
        return shadows
    if sorted(shadows.columns.astype(str)) == sorted(names):
        return shadows.rename(columns=str)[names].to_numpy()
    if not isinstance(shadows.columns, pd.RangeIndex):
        raise InputError("a frame of shadows needs a column for each example, headed by its id")
    return shadows.to_numpy()


def _ids_and_values(given: Any, encoding: str | None) -> tuple[np.ndarray | None, np.ndarray]:
    if isinstance(given, pd.Series):
        given = given.rename("score").to_frame()
    if not (isinstance(given, pd.DataFrame) or (is_path(given) and not is_array_file(given))):
        values = as_numbers(given, "scores")
        if values.shape[1:] not in ((), (1,)) or values.size < 2:
            raise InputError(
                f"scores must be one number for each example, not shape {values.shape}"
            )
        return None, values.ravel().astype(float)

    def is_header(cells: list[str]) -> bool:
        return any(plain(cell) in _SCORE_NAMES for cell in cells)

    notes = LoadingNotes()
    table = Table.read(given, "scores", is_header, notes, encoding)
    if table.may_have_header and not looks_numeric(table.first_row[-1]):
        table = table.with_guessed_header(notes)
    found = table.named(_SCORE_NAMES) or (table.columns[-1:] if len(table.columns) < 3 else [])
    others = [column for column in table.columns if column not in found]
    ids = table.named(ID_NAMES) or others
    if len(found) != 1 or len(ids) > 1 or not len(table.frame):
        raise table.unclear("give a row for each example, and head two columns id and score")
    values = table.exact_numbers(found[0])
    if not np.isfinite(values).all():
        raise table.fault(~np.isfinite(values), "the score is no finite number")
    if not ids:
        return None, values
    names = read_ids(table, ids[0])
    if TOTAL.fullmatch(names[-1]):
        raise table.fault(len(names) - 1, f"{names[-1]!r} looks like a row of totals; delete it")
    return names.to_numpy(), values
