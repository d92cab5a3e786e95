"""What a user must know about a result."""

import warnings

import pandas as pd

from jgnnmi.data.graph import Graph

_NOTES = "notes"
# The kinds of note that verdicts heed. Each becomes a table with this one column.
_COLUMNS = {"doubts": "doubt", "understated": "reason", "untried": "reason"}


class Notes:
    """Each note is warned of at most once, and kept with the tables."""

    def __init__(self) -> None:
        self._by_kind: dict[str, dict[str, None]] = {kind: {} for kind in (_NOTES, *_COLUMNS)}

    def tell(self, text: str) -> None:
        self._by_kind[_NOTES][text] = None

    def warn(self, text: str) -> None:
        if text not in self._by_kind[_NOTES]:
            warnings.warn(text, stacklevel=2)
        self.tell(text)

    def doubt(self, text: str) -> None:
        """A reason to distrust every figure. It is shown before them, and fails a gate."""
        self.warn(text)
        self._by_kind["doubts"][text] = None

    def understate(self, text: str) -> None:
        """A reason why the leak may be larger than we found. It is shown with the verdict."""
        self.tell(text)
        self._by_kind["understated"][text] = None

    def untried(self, text: str) -> None:
        """An attack that was needed and not run. A low figure then clears nothing."""
        self._by_kind["untried"][text] = None

    def saved(self) -> dict[str, list[str]]:
        return {kind: list(texts) for kind, texts in self._by_kind.items()}

    def restore(self, saved: dict[str, list[str]]) -> None:
        for kind, texts in saved.items():
            self._by_kind[kind] |= dict.fromkeys(texts)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            kind: pd.DataFrame({column: list(self._by_kind[kind])})
            for kind, column in _COLUMNS.items()
            if self._by_kind[kind]
        }

    def texts(self) -> tuple[str, ...]:
        return tuple(self._by_kind[_NOTES])


def note_failures(graph: Graph, runs: pd.DataFrame, summary: pd.DataFrame, notes: Notes) -> None:
    """Warns of trainings that diverged, and of models that learned nothing."""
    if diverged := runs["diverged"].sum():
        notes.warn(
            f"{graph.name}: {diverged} of {len(runs)} runs diverged and are in no mean "
            "(see diverged); try a lower learning_rate or smaller features"
        )
    guessing = summary[summary["target_at_chance"] & summary["utility"].notna()]
    if len(guessing):
        notes.warn(
            f"{graph.name}: {', '.join(guessing['model'].unique())} is no better than guessing "
            "where target_at_chance is true, so a low attack figure there clears nothing"
        )
