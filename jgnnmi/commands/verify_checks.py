"""`verify`'s config, and the running and tabulating of its checks."""

import dataclasses
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from jgnnmi.canaries import degree_cut, verdicts
from jgnnmi.canaries.game import Game
from jgnnmi.canaries.inspections import Inspection
from jgnnmi.canaries.registry import CHECKS
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.columns import with_setting_columns
from jgnnmi.engine.configs import PRIVATE_SETTINGS, Execution, OwnCode, Privacy, method_settings
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import Pieces, run_in_folder
from jgnnmi.errors import InputError
from jgnnmi.methods.family import ABLATIONS
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import number, one_of, option, several, whole
from jgnnmi.privacy.accountant import parse_delta
from jgnnmi.registry import Choice
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import NO_VIOLATION, NOT_END_TO_END, VIOLATED, Results
from jgnnmi.results.variants import settings_table
from jgnnmi.seeds import Identity, seeded_rng

OVER_BOUND = "over_bound"
_NO_PROOF = (
    f"'{NO_VIOLATION}' is no proof of privacy: it says that these canaries and trials did not "
    "refute the claim"
)
_PrivateSettings: Any = method_settings("PrivateSettings", PRIVATE_SETTINGS)


class VerifyConfig(Execution, OwnCode, _PrivateSettings, Privacy):
    """Claims, and how to test them.

    The canaries' graphs are small, so four defaults are too: delta 1e-7, 10 epochs, a degree bound
    of 4, and batches of a quarter of the training nodes.
    """

    models: tuple[Choice, ...] = option(("gap_edp",), METHODS.parse, "private methods")
    trials: int = option(
        20_000,
        whole(1, verdicts.MOST_TRIALS),
        "scored runs on each of two neighbours; for one_run, canaries",
    )
    confidence: float = option(
        0.95,
        number(lambda share: 0.5 <= share < 1, "from 0.5 to below 1, such as 0.95"),
        "of each method's bound and verdict",
    )
    level: str | None = option(
        None, one_of("level", ("edge", "node")), "edge or node (default: each method's own)"
    )
    checks: tuple[str, ...] | None = option(
        None,
        several(one_of("check", CHECKS)),
        f"{', '.join(CHECKS)} (default: all that apply, except method)",
    )
    game: str = option(
        "pair", one_of("game", ("pair", "one_run")), "pair, many runs; or one_run, many canaries"
    )
    delta: float | None = option(None, parse_delta, "(default: 1e-7)")


@dataclasses.dataclass(frozen=True)
class Checklist:
    """One method at one budget, or a user's bare mechanism, and the checks of its claim."""

    cell: Cell | None  # None for a bare mechanism
    names: dict[str, Any]
    identity: Identity
    checks: Mapping[str, Game | Inspection]

    def counts(self, name: str) -> bool:
        """A canary over the degree bound counts toward the verdict only if no bound is claimed."""
        return name != OVER_BOUND or self.names["end_to_end"]

    @property
    def games(self) -> list[Game]:
        return [c for name, c in self.checks.items() if isinstance(c, Game) and self.counts(name)]

    def risk(self, config: VerifyConfig) -> float:
        """Each game's chance of a false alarm. An inspection is never wrong by chance."""
        return (1 - config.confidence) / max(1, len(self.games))


def run_checks(
    checklists: list[Checklist],
    config: VerifyConfig,
    notes: Notes,
    out: str | os.PathLike[str] | None,
    progress: bool,
) -> Results:
    _check_trials(checklists, config)
    notes.tell(_NO_PROOF)
    named = {repr((each.names, name)): (each, name) for each in checklists for name in each.checks}

    def work(pieces: Pieces, new_bar: NewBar) -> Results:
        def compute(missing: list[tuple[Checklist, str]]) -> Iterator[tuple[Any, Piece]]:
            advance = new_bar("checks", len(missing))
            for check in missing:
                row = _row(*check, config)
                advance()
                yield check, Piece(row)

        runs = pd.DataFrame(piece.facts for _, piece in pieces.each(named, compute))
        return _tabulate(runs, checklists, notes)

    # No flag can name a user's mechanism, so its saved flags must fail, not verify gap_edp.
    own_code = checklists[0].cell is None
    flags = {"models": ""} if own_code else {}
    inputs = {"the mechanism": checklists[0].names["model"]} if own_code else {}
    return run_in_folder(
        out, "verify", config, work, (), flags, inputs=inputs, own_code=own_code, progress=progress
    )


def _row(checklist: Checklist, name: str, config: VerifyConfig) -> dict[str, Any]:
    check, trials, fault = checklist.checks[name], config.trials, ""
    if isinstance(check, Game):
        rng = seeded_rng(config.seed, "verify", *checklist.identity, name)
        judge = verdicts.judge_pair if config.game == "pair" else verdicts.judge_one_run
        trials = min(trials, degree_cut.TRIALS) if name == OVER_BOUND else trials
        finding = judge(check, rng, trials, checklist.risk(config))
        claimed, mu = check.claim.epsilon, check.claim.mu or math.nan
    else:
        finding = verdicts.Finding(bool(fault := check()), 0.0, "none", 0.0)
        claimed, mu = checklist.names["epsilon"], math.nan
    figures, failed = finding._asdict(), VIOLATED if checklist.counts(name) else NOT_END_TO_END
    verdict = failed if figures.pop("violated") else NO_VIOLATION
    return {
        **checklist.names,
        **{"check": name, "verdict": verdict, "claimed_epsilon": claimed, "claimed_mu": mu},
        **figures,
        **{"game": config.game, "confidence": config.confidence, "trials": trials, "fault": fault},
    }


def _check_trials(checklists: list[Checklist], config: VerifyConfig) -> None:
    count = verdicts.fewest_pair_trials if config.game == "pair" else verdicts.fewest_canaries
    needed = [count(game.claim, each.risk(config)) for each in checklists for game in each.games]
    if None in needed:
        raise InputError(
            f"no number of trials up to {verdicts.MOST_TRIALS:,} could refute so weak a claim; "
            "verify the same code at a lower epsilon or delta"
        )
    if config.trials < (fewest := max(filter(None, needed), default=0)):
        raise InputError(
            f"with {config.trials:,} trials not even a perfect attacker could refute the claim at "
            f"a confidence of {config.confidence:g}; give at least {fewest:,} trials, or lower "
            "the confidence or epsilon"
        )


def _tabulate(runs: pd.DataFrame, checklists: list[Checklist], notes: Notes) -> Results:
    names = list(checklists[0].names)
    outside = runs["check"] == OVER_BOUND
    over_bound = runs[outside].reset_index(drop=True)
    runs = runs[~outside | runs.get("end_to_end", False)].reset_index(drop=True)
    kept = [*names, "epsilon_lower", "bound", "confidence", "trials", "game"]
    summary = pd.DataFrame(
        checks.loc[checks["epsilon_lower"].idxmax(), kept].to_dict()
        | {
            "verdict": VIOLATED if (checks["verdict"] == VIOLATED).any() else NO_VIOLATION,
            "checks": " ".join(checks["check"]),
        }
        for _, checks in runs.groupby(names, sort=False, dropna=False)
    )
    tables = {"summary": summary, "runs": runs}
    if outside.any():
        tables[OVER_BOUND] = over_bound
    if cells := [checklist.cell for checklist in checklists if checklist.cell]:
        return Results(with_setting_columns(tables, cells), notes.texts())
    empty = settings_table([(checklists[0].names["model"], {})], ABLATIONS)
    tables = {name: table.drop(columns="variant").merge(empty) for name, table in tables.items()}
    return Results(tables, notes.texts())
