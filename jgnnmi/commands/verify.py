"""`verify`: an empirical lower bound on epsilon, and a test of the claimed trade-off curve."""

import dataclasses
import math
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgnnmi.canaries import degree_cut, whole_method
from jgnnmi.canaries.game import Game, PrivateMethod, draw_keys, vmapped
from jgnnmi.canaries.registry import BOUNDING, CHECKS, LABEL, PAIR_ONLY, WHOLE_METHOD
from jgnnmi.commands.verify_checks import OVER_BOUND, Checklist, VerifyConfig, run_checks
from jgnnmi.engine.cells import Cell, check_batch_size, plan_cells, sample_guarantee, task_with
from jgnnmi.engine.configs import executed_as_configured
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.keys import as_key
from jgnnmi.methods.family import ABLATIONS, FOR_CANARIES
from jgnnmi.methods.registry import METHODS
from jgnnmi.privacy.budget import Sizes
from jgnnmi.privacy.claims import Claim
from jgnnmi.privacy.guarantee import NODE
from jgnnmi.registry import Choice
from jgnnmi.results.tables import Results
from jgnnmi.seeds import SHORT_KEY

_DELTA = 1e-7
_MOST_CANARY_NODES = 1_000_000
_NOT_COVERED = (
    "verify tests parts of the code on small graphs. It does not cover your graph's degrees, "
    "categories or scaling, the accounting at your sizes, the ledger, small errors in DP-SGD's "
    "noise, or leaks through floating point"
)


@executed_as_configured
def verify(
    config: VerifyConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Tests the private methods' own code with canaries. No graph of yours is read.

    `summary` has a row for each method and budget, whose `verdict` and `epsilon_lower` hold at
    the stated confidence over all its checks together. `runs` has a row for each check, and
    `over_bound` one for each canary over a degree bound, where no claim is made. `out` and
    `progress` are as in `study`.

    Examples:
        >>> config = VerifyConfig(models="gap_edp", checks="aggregation", trials=500)
        >>> verify(config).summary["verdict"].item()
        'no violation found'
    """
    config, notes = config or VerifyConfig(), Notes()
    return run_checks(_checklists(config, notes), config, notes, out, progress)


@executed_as_configured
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
    names = {"model": name, "epsilon": epsilon, "delta": delta, "unit": "own", "variant": ""}
    identity = name, epsilon, delta, "own", *ABLATIONS.values()
    checklist = Checklist(None, names, identity, {"mechanism": Game(claim, observe)})
    return run_checks([checklist], config, Notes(), out, progress)


def _checklists(config: VerifyConfig, notes: Notes) -> list[Checklist]:
    for model in config.models:
        _check_level(model, config.level)
    if math.inf in (config.epsilons or ()):
        raise InputError("an infinite epsilon claims nothing; give finite epsilons")
    canaries = config.trials if config.game == "one_run" else 1
    trained = whole_method.train_nodes(canaries)
    sizes = Sizes(nodes=trained, train_nodes=trained, directed_edges=trained)
    small = {"epochs": 10, "batch_size": trained // 4, **FOR_CANARIES}
    config = dataclasses.replace(config, delta=config.delta or _DELTA)
    cells = plan_cells(config.models, config, task_with(whole_method.CLASSES), sizes, notes, small)
    check_batch_size(config, cells)
    checklists = [_checklist(cell, config, notes) for cell in cells]
    notes.tell(_NOT_COVERED)
    if not all({WHOLE_METHOD, LABEL} & set(checklist.checks) for checklist in checklists):
        notes.tell(f"the {WHOLE_METHOD} check, which is slower, measures whole trainings' noise")
    return checklists


def _checklist(cell: Cell, config: VerifyConfig, notes: Notes) -> Checklist:
    guarantee = cell.guarantee
    assert guarantee is not None
    private = PrivateMethod(cell.method, guarantee)
    canaries = config.trials if config.game == "one_run" else 500
    if (1 + private.probes) * canaries > _MOST_CANARY_NODES:
        raise InputError(
            f"the canaries and their neighbours would be over {_MOST_CANARY_NODES:,} nodes at "
            "once; lower the degree bound, or the trials of one_run"
        )
    checks = _checks(cell.model, private, config)
    if BOUNDING in checks and (over_bound := degree_cut.over_bound_game(private)):
        checks[OVER_BOUND] = over_bound
    elif guarantee.degree_bound:
        notes.tell(
            f"{cell.model} is not end to end over its degree bound; showing it takes the "
            f"{BOUNDING} check, and a bound up to {degree_cut.LARGEST_BOUND}"
        )
    names = cell.names | {"delta": guarantee.delta, "unit": guarantee.unit}
    names["end_to_end"] = guarantee.degree_bound is None
    return Checklist(cell, names, (*cell.identity, guarantee.delta, guarantee.unit), checks)


def _check_level(model: Choice, asked: str | None) -> None:
    def level(name: Choice) -> str | None:
        guarantee = sample_guarantee(name)
        return None if guarantee is None else "node" if guarantee.unit == NODE else "edge"

    if level(model) is None or asked not in (None, level(model)):
        would_do = [name for name in METHODS if level(name) and asked in (None, level(name))]
        lacks = f"guarantee at {asked} level" if asked else "guarantee"
        raise InputError(f"{model} has no {lacks} to verify; these have one: {', '.join(would_do)}")


def _checks(model: str, private: PrivateMethod, config: VerifyConfig) -> dict[str, Any]:
    names = [name for name in CHECKS if config.game == "pair" or name not in PAIR_ONLY]
    games = {name: game for name in names if (game := CHECKS[name](private))}
    usual = [name for name in games if name != WHOLE_METHOD] or [WHOLE_METHOD]
    if chosen := {name: games[name] for name in config.checks or usual if name in games}:
        return chosen
    raise InputError(
        f"{model} has none of those checks in the {config.game} game; it has {', '.join(games)}"
    )
