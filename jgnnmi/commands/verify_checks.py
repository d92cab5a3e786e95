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
from jgnnmi.engine.results_folder import Pieces, recorded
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

_OVER_BOUND = "over_bound"
_NO_PROOF = (
    f"'{NO_VIOLATION}' is no proof of privacy: it says that these canaries and trials did not "
    "refute the claim"
)


_PrivateSettings: Any = method_settings("PrivateSettings", PRIVATE_SETTINGS)


@dataclasses.dataclass(frozen=True, kw_only=True)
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
        f"{', '.join(CHECKS)} (default: all that a method has, but method)",
    )
    game: str = option(
        "pair", one_of("game", ("pair", "one_run")), "pair, many runs; or one_run, many canaries"
    )
    delta: float | None = option(None, parse_delta, "(default: 1e-7)")


@dataclasses.dataclass(frozen=True)
class Case:
    """One claim. `over_bound` counts toward its verdict only if the claim is for any graph."""

    cell: Cell | None  # None for a user's bare mechanism
    names: dict[str, Any]
    identity: Identity
    checks: Mapping[str, Game | Inspection]
    over_bound: Game | None = None

    @property
    def games(self) -> list[Game]:
        claimed = [*self.checks.values(), self.over_bound if self.covers_any_graph else None]
        return [check for check in claimed if isinstance(check, Game)]

    @property
    def covers_any_graph(self) -> bool:
        return bool(self.names.get("end_to_end"))

    def risk(self, config: VerifyConfig) -> float:
        """Each game's share. An inspection is never wrong by chance."""
        return (1 - config.confidence) / max(1, len(self.games))


def judged(
    cases: list[Case],
    config: VerifyConfig,
    notes: Notes,
    out: str | os.PathLike[str] | None,
    progress: bool,
) -> Results:
    fewest = verdicts.fewest_pair_trials if config.game == "pair" else verdicts.fewest_canaries
    _check_trials(
        [fewest(g.claim, case.risk(config)) for case in cases for g in case.games], config
    )
    notes.tell(_NO_PROOF)
    checks = [(case, name) for case in cases for name in case.checks]
    checks += [(case, _OVER_BOUND) for case in cases if case.over_bound]

    def work(pieces: Pieces, new_bar: NewBar) -> Results:
        def compute(missing: list[tuple[Case, str]]) -> Iterator[tuple[tuple[Case, str], Piece]]:
            advance = new_bar("checks", len(missing))
            for check in missing:
                row = _row(*check, config)
                advance()
                yield check, Piece(row)

        named = {repr((check[0].names, check[1])): check for check in checks}
        runs = pd.DataFrame(piece.facts for _, piece in pieces.each(named, compute))
        return _tabulate(runs, cases, notes)

    # No flag names a user's mechanism, and an empty list fails rather than verify another.
    own_code = cases[0].cell is None
    flags = {"models": ""} if own_code else {}
    inputs = {"the mechanism": cases[0].names["model"]} if own_code else {}
    return recorded(
        out, "verify", config, work, (), flags, inputs=inputs, own_code=own_code, progress=progress
    )


def _row(case: Case, name: str, config: VerifyConfig) -> dict[str, Any]:
    check, trials, fault = case.checks.get(name, case.over_bound), config.trials, ""
    if isinstance(check, Game):
        rng = seeded_rng(config.seed, "verify", *case.identity, name)
        judge = verdicts.judge_pair if config.game == "pair" else verdicts.judge_one_run
        trials = min(trials, degree_cut.TRIALS) if name == _OVER_BOUND else trials
        finding = judge(check, rng, trials, case.risk(config))
        claimed, mu = check.claim.epsilon, check.claim.mu or math.nan
    else:
        assert check is not None
        finding = verdicts.Finding(bool(fault := check()), 0.0, "none", 0.0)
        claimed, mu = case.names["epsilon"], math.nan
    unclaimed = name == _OVER_BOUND and not case.covers_any_graph
    figures, failed = finding._asdict(), NOT_END_TO_END if unclaimed else VIOLATED
    verdict = failed if figures.pop("violated") else NO_VIOLATION
    return {
        **case.names,
        **{"check": name, "verdict": verdict, "claimed_epsilon": claimed, "claimed_mu": mu},
        **figures,
        **{"game": config.game, "confidence": config.confidence, "trials": trials, "fault": fault},
    }


def _check_trials(needed: list[int | None], config: VerifyConfig) -> None:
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


def _tabulate(runs: pd.DataFrame, cases: list[Case], notes: Notes) -> Results:
    names = list(cases[0].names)
    outside = runs["check"] == _OVER_BOUND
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
    tables = {"summary": summary, "runs": runs} | (
        {_OVER_BOUND: over_bound} if outside.any() else {}
    )
    if cells := [case.cell for case in cases if case.cell]:
        return Results(with_setting_columns(tables, cells), notes.texts())
    empty = settings_table([(cases[0].names["model"], {})], ABLATIONS)
    tables = {name: table.drop(columns="variant").merge(empty) for name, table in tables.items()}
    return Results(tables, notes.texts())
