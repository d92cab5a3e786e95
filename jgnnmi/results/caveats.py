"""Why low figures may not show that a model is safe. Every verdict takes these into account."""

from jgnnmi.attacks.registry import STRONG
from jgnnmi.results.tables import Results


def why_not_cleared(results: Results) -> list[str]:
    """Each reason why the result cannot show that little leaks."""
    doubts = [f"the inputs are in doubt: {each}" for each in _column(results, "doubts", "doubt")]
    return doubts + untried(results)


def untried(results: Results) -> list[str]:
    """The attacks that were called for and not run."""
    if reasons := _column(results, "untried", "reason"):
        return reasons
    # Folders of earlier releases have no such table.
    reasons = [note for note in results.notes if "was not attacked in its own terms" in note]
    if "control" not in results.summary and not results.summary["attack"].isin(STRONG).any():
        reasons.append("only weaker attacks ran (leave out --attacks)")
    return reasons


def understated(results: Results) -> list[str]:
    """Why the leak may be larger, though the inputs allow no better attack."""
    return _column(results, "understated", "reason")


def _column(results: Results, table: str, column: str) -> list[str]:
    return list(dict.fromkeys(results.tables.get(table, {}).get(column, ())))
