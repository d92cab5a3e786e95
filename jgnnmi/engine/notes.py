"""What a user must know about a result."""

import warnings

import pandas as pd

from jgnnmi.data.graph import Graph


class Notes:
    """Each is warned once, and kept with the tables."""

    def __init__(self) -> None:
        self._texts: dict[str, None] = {}
        self._doubts: dict[str, None] = {}
        self._limits: dict[str, None] = {}
        self._untried: dict[str, None] = {}

    def tell(self, text: str) -> None:
        self._texts[text] = None

    def warn(self, text: str) -> None:
        if text not in self._texts:
            warnings.warn(text, stacklevel=2)
        self.tell(text)

    def doubt(self, text: str) -> None:
        """A reason to distrust every figure, which is shown before them."""
        self.warn(text)
        self._doubts[text] = None

    def understate(self, text: str) -> None:
        """A reason why the leak may be larger than it is found, which stands with the verdict."""
        self.tell(text)
        self._limits[text] = None

    def untried(self, text: str) -> None:
        """An attack that was called for and not run, so that a low figure clears nothing."""
        self._untried[text] = None

    def tables(self) -> dict[str, pd.DataFrame]:
        kinds = {"doubts": {"doubt": self._doubts}, "understated": {"reason": self._limits}}
        kinds["untried"] = {"reason": self._untried}
        return {
            name: pd.DataFrame({k: list(v) for k, v in each.items()})
            for name, each in kinds.items()
            if all(each.values())
        }

    def texts(self) -> tuple[str, ...]:
        return tuple(self._texts)


def note_divergence(graph: Graph, runs: pd.DataFrame, notes: Notes) -> None:
    if diverged := runs["diverged"].sum():
        notes.warn(
            f"{graph.name}: {diverged} of {len(runs)} runs diverged and are in no mean "
            "(see diverged); try a lower learning_rate or smaller features"
        )


def note_chance(graph: Graph, summary: pd.DataFrame, notes: Notes) -> None:
    guessing = summary[summary["target_at_chance"] & summary["majority_acc"].notna()]
    if len(guessing):
        notes.warn(
            f"{graph.name}: {', '.join(guessing['model'].unique())} is no better than guessing "
            "where target_at_chance is true, so a low attack figure there clears nothing"
        )
