"""`strongest`: the best of several attacks, chosen on other evidence than it is scored on."""

from collections.abc import Iterable

import pandas as pd

from jgnnmi.attacks.registry import ATTACKS, STRONGEST, Strongest
from jgnnmi.registry import Choice
from jgnnmi.results.tables import CELL

# Left out are those that equal one of these, need thousands of queries, or are for other outputs.
CANDIDATES = ("mlp", "loss", "leave_one_out", "lira", "lira_offline", "base", "learned", "guided")


def is_wanted(attacks: Iterable[Choice]) -> bool:
    return any(isinstance(ATTACKS.resolve(choice).instance, Strongest) for choice in attacks)


def strongest_runs(runs: pd.DataFrame, fold: str) -> pd.DataFrame:
    """For each cell and fold, the runs of the attack with the highest AUC on the other folds."""
    chosen = []
    for _, cell in runs.groupby(list(CELL[:-1]), sort=False):
        aucs = cell.groupby([fold, "attack"], sort=False)["auc"].mean().unstack()
        for held_out in aucs.index:
            best = aucs.drop(held_out).mean().fillna(-1).idxmax()
            chosen.append(cell[(cell[fold] == held_out) & (cell["attack"] == best)])
    found = pd.concat(chosen)
    return found.assign(chosen=found["attack"], attack=STRONGEST)
