"""`verify`: an empirical lower bound on epsilon, and a test of the claimed trade-off curve."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from jgnnmi.canaries import judging, trainings
from jgnnmi.canaries.game import Game, Suspect, draw_keys, vmapped
from jgnnmi.canaries.registry import CHECKS, PAIR_ONLY, WHOLE_METHOD
from jgnnmi.errors import InputError
from jgnnmi.experiments.config import VerifyConfig
from jgnnmi.experiments.planning import (
    Notes,
    check_batch_size,
    plan_variants,
    sample_guarantee,
    variant_names,
    with_whole_settings,
)
from jgnnmi.experiments.progress import progress_bars
from jgnnmi.experiments.recording import Pieces, recorded
from jgnnmi.keys import as_key
from jgnnmi.methods.registry import METHODS
from jgnnmi.privacy.claims import Claim
from jgnnmi.privacy.guarantee import NODE, Sizes
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import NO_VIOLATION, VIOLATED, Results
from jgnnmi.seeding import SHORT_KEY, seeded_rng

_DELTA = 1e-7
_MOST_CANARY_NODES = 1_000_000
_NO_PROOF = (
    f"'{NO_VIOLATION}' is no proof of privacy: it says that these canaries and trials did not "
    "refute the claim"
)


@dataclasses.dataclass(frozen=True)
class _Cell:
    names: dict[str, Any]
    games: Mapping[str, Game]


def verify(
    config: VerifyConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Tests the private methods' own code with canaries. No graph of yours is read.

    `summary` has a row for each method and budget, whose `verdict` and `epsilon_lower` hold at
    the stated confidence over all its checks together. `runs` has a row a check. `out` and
    `progress` are as in `study`.
    """
    config, notes = config or VerifyConfig(), Notes()
    return _judged(_plan_cells(config, notes), config, notes, out, progress, own_code=False)


def verify_mechanism(
    mechanism: Callable[[Any, Any], Any],
    config: VerifyConfig,
    *,
    neighbours: tuple[Any, Any] | None = None,
    gaussian: bool = False,
    traced: bool = True,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Tests your own mechanism against the config's one epsilon and its delta (by default 0).

    Args:
        mechanism: Takes its randomness and an input, and returns an array or a pytree of them.
            In the `one_run` game the input is a mask of the canaries that are included, and the
            result is one array with a row of scores for each canary.
        config: The claim, the game, its trials and its confidence.
        neighbours: For the `pair` game, two inputs that differ in one protected unit.
        gaussian: Whether you claim the Gaussian trade-off curve, a stronger and far more easily
            refuted claim than epsilon and delta alone.
        traced: Whether `mechanism` is a JAX function of a key, which is then vmapped. If not, it
            gets a NumPy generator and is called in a loop.
        out: As in `study`.
        progress: As in `study`.
    """
    if len(config.epsilons or ()) != 1 or config.epsilons == (math.inf,):
        raise InputError("give the claim to test as one finite epsilon, in the config's epsilons")
    if gaussian and config.delta is None:
        raise InputError("a Gaussian claim needs a delta")
    if len(neighbours or ()) != (2 if config.game == "pair" else 0):
        raise InputError("the pair game needs two neighbours, and the one_run game takes none")
    (epsilon,), delta = config.epsilons or (), config.delta or 0.0
    claim = Claim.gaussian(epsilon, delta) if gaussian else Claim(epsilon, delta)

    def with_raw_key(key: jax.Array, given: Any) -> Any:
        return flat(mechanism(as_key(key), given), jax.numpy)

    def flat(outputs: Any, arrays: Any) -> Any:
        return arrays.concatenate([arrays.ravel(leaf) for leaf in jax.tree.leaves(outputs)])

    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        given = neighbours[included.item()] if neighbours else included
        if traced:
            seen = vmapped(with_raw_key, draw_keys(rng, runs, SHORT_KEY), given)
        else:
            seen = np.stack([flat(mechanism(rng, given), np) for _ in range(runs)])
        if seen.shape[1] % len(included):
            raise InputError(
                f"the mechanism must return a row for each of {len(included)} canaries"
            )
        return seen.reshape(runs * len(included), -1)

    name = getattr(mechanism, "__name__", type(mechanism).__name__)
    names = {"model": name, "epsilon": epsilon, "delta": delta, "unit": "own"}
    names |= {"hops": None, "max_degree": None, "encoder": ""}
    cells = [_Cell(names, {"mechanism": Game(claim, observe)})]
    return _judged(cells, config, Notes(), out, progress, own_code=True)


def _plan_cells(config: VerifyConfig, notes: Notes) -> list[_Cell]:
    for model in config.models:
        _check_level(model, config.level)
    if math.inf in (config.epsilons or ()):
        raise InputError("an infinite epsilon claims nothing; give finite epsilons")
    canaries = config.trials if config.game == "one_run" else 1
    trained = trainings.train_nodes(canaries)
    sizes = Sizes(nodes=trained, train_nodes=trained, directed_edges=trained)
    small = {"epochs": 10, "max_degree": 4, "batch_size": trained // 4}
    config = dataclasses.replace(config, delta=config.delta or _DELTA)
    variants = plan_variants(config.models, config, trainings.CLASSES, sizes, notes, small)
    check_batch_size(config, variants, sizes)
    cells = []
    for variant in variants:
        for guarantee in filter(None, variant.guarantees):
            suspect = Suspect(variant.method, guarantee, config.backend)
            if (1 + suspect.probes) * (config.trials if canaries > 1 else 500) > _MOST_CANARY_NODES:
                raise InputError(
                    f"the canaries and their neighbours would be over {_MOST_CANARY_NODES:,} nodes "
                    "at once; lower max_degree, or the trials of one_run"
                )
            names = variant_names(variant, guarantee)
            names |= {"delta": guarantee.delta, "unit": guarantee.unit}
            cells.append(_Cell(names, _games(variant.model, suspect, config)))
    if not all(WHOLE_METHOD in cell.games for cell in cells):
        notes.tell(f"add {WHOLE_METHOD} to the checks to test whole trainings too, which is slower")
    return cells


def _check_level(model: str, asked: str | None) -> None:
    def level(name: str) -> str | None:
        guarantee = sample_guarantee(name)
        return None if guarantee is None else "node" if guarantee.unit == NODE else "edge"

    if level(model) is None or asked not in (None, level(model)):
        would_do = [name for name in METHODS if level(name) and asked in (None, level(name))]
        raise InputError(
            f"{model} has no guarantee{f' at {asked} level' * bool(asked)} to verify; "
            f"these have one: {', '.join(would_do)}"
        )


def _games(model: str, suspect: Suspect, config: VerifyConfig) -> dict[str, Game]:
    names = [name for name in CHECKS if config.game == "pair" or name not in PAIR_ONLY]
    games = {name: game for name in names if (game := CHECKS[name](suspect))}
    usual = [name for name in games if name != WHOLE_METHOD] or [WHOLE_METHOD]
    if chosen := {name: games[name] for name in config.checks or usual if name in games}:
        return chosen
    raise InputError(
        f"{model} has none of those checks in the {config.game} game; it has {', '.join(games)}"
    )


def _judged(
    cells: list[_Cell],
    config: VerifyConfig,
    notes: Notes,
    out: str | os.PathLike[str] | None,
    progress: bool,
    own_code: bool,
) -> Results:
    judge, fewest = {
        "pair": (judging.judge_pair, judging.fewest_pair_trials),
        "one_run": (judging.judge_one_run, judging.fewest_canaries),
    }[config.game]
    checks = [
        (cell, check, game, (1 - config.confidence) / len(cell.games))
        for cell in cells
        for check, game in cell.games.items()
    ]
    _check_trials([fewest(game.claim, risk) for _, _, game, risk in checks], config)
    notes.tell(_NO_PROOF)
    common = {"game": config.game, "confidence": config.confidence, "trials": config.trials}

    def compute(missing: list[int]) -> Iterator[Piece]:
        with progress_bars(progress) as new_bar:
            on_checked = new_bar("checks", len(missing))
            for cell, check, game, risk in map(checks.__getitem__, missing):
                rng = seeded_rng(config.seed, "verify", *cell.names.values(), check)
                finding = judge(game, rng, config.trials, risk)._asdict()
                row = {**cell.names, "check": check}
                row["verdict"] = VIOLATED if finding.pop("violated") else NO_VIOLATION
                row["claimed_epsilon"] = game.claim.epsilon
                row["claimed_mu"] = game.claim.mu or math.nan
                on_checked()
                yield Piece(row | finding | common)

    def work(pieces: Pieces) -> Results:
        runs = pd.DataFrame(piece.facts for piece in pieces.each(range(len(checks)), compute))
        return _tabulate(runs, list(cells[0].names), notes)

    # No flag names a user's mechanism, and an empty list fails rather than verify another.
    flags = {"models": ""} if own_code else {}
    inputs = {"the mechanism": cells[0].names["model"]} if own_code else {}
    return recorded(out, "verify", config, work, (), flags, inputs=inputs, own_code=own_code)


def _check_trials(needed: list[int | None], config: VerifyConfig) -> None:
    if None in needed:
        raise InputError(
            f"no number of trials up to {judging.MOST_TRIALS:,} could refute so weak a claim; "
            "verify the same code at a lower epsilon or delta"
        )
    if config.trials < (fewest := max(filter(None, needed))):
        raise InputError(
            f"with {config.trials:,} trials not even a perfect attacker could refute the claim at "
            f"a confidence of {config.confidence:g}; give at least {fewest:,} trials, or lower "
            "the confidence or epsilon"
        )


def _tabulate(runs: pd.DataFrame, names: list[str], notes: Notes) -> Results:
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
    return Results({name: with_whole_settings(t) for name, t in tables.items()}, notes.texts())
