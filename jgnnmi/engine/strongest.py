"""`strongest`: the best of several attacks, chosen on other evidence than it is scored on."""

import itertools
from collections.abc import Callable, Iterable

import pandas as pd

from jgnnmi.attacks.registry import ATTACKS, STRONGEST, Strongest
from jgnnmi.defences.protocol import adapted_attacks
from jgnnmi.defences.registry import DEFENCES
from jgnnmi.engine.notes import Notes
from jgnnmi.registry import Choice
from jgnnmi.results.tables import CELL

# Left out are those that equal one of these, need thousands of queries, or are for other outputs.
_CANDIDATES = ("mlp", "loss", "lira", "lira_offline", "base", "learned", "guided")


def is_wanted(attacks: Iterable[Choice]) -> bool:
    return any(isinstance(ATTACKS.resolve(choice).instance, Strongest) for choice in attacks)


def expanded(
    attacks: Iterable[Choice],
    is_allowed: Callable[[str], bool],
    defences: Iterable[Choice] | None,
    notes: Notes,
) -> list[Choice]:
    """With the attacks that `strongest` stands for in its place, the defences' own among them."""
    attacks = list(attacks)
    adapted = {d.name: adapted_attacks(d.instance) for d in map(DEFENCES.resolve, defences or ())}
    candidates = [*_CANDIDATES, *itertools.chain(*adapted.values())] * is_wanted(attacks)
    chosen = [c for c in attacks if not is_wanted([c])] + list(filter(is_allowed, candidates))
    for defence, names in adapted.items():
        if missing := [name for name in names if name not in chosen]:
            notes.warn(
                f"the defence {defence} was not attacked in its own terms, which understates its "
                f"leak; the attack {' and '.join(missing)} does that"
            )
    return chosen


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
