"""An attack on the weights: `learned`, with signals from the matrices that meet the features.

Training adds multiples of the members' feature rows to a first layer. So that layer, written as a
sum of all the nodes' rows, has its large terms at the members. The same holds for a basis that
was computed from their features.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from jgnnmi.attacks.learned import LearnedAttack, learned_scorer
from jgnnmi.attacks.leave_one_out import LeftOut
from jgnnmi.attacks.protocol import (
    Arrays,
    Attack,
    BatchScorer,
    Internals,
    Knowledge,
    Outputs,
    Scorer,
    Shadow,
)
from jgnnmi.attacks.query_signals import commonest
from jgnnmi.attacks.ridge import Ridge, built_once, weighted_rows
from jgnnmi.data.graph import Features
from jgnnmi.errors import InputError
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks import NodeTask

# By the power that weighs the features. Weight decay leaves a layer near an unweighted sum of
# rows, and a short run of Adam leaves it near one in which rare features count for more.
_RIDGES = {0.0: (0.01, 0.2), -0.25: (0.1,)}
_MOST_DIRECTIONS, _MAIN_DIRECTIONS = 128, 16


@dataclasses.dataclass(frozen=True)
class WeightsAttack(Attack):
    """`weights`: ours, for an attacker who has the model's file. No defence of answers stops it."""

    needs_task = NodeTask
    fewest_shadows = LearnedAttack.fewest_shadows
    needs_weights = learns_from_shadows = True

    def questions(self, graph: QueryGraph, features: int) -> list[QueryGraph]:
        return []

    def prepare(self, knowledge: Knowledge) -> Scorer:
        task, left_out = knowledge.task, LeftOut(knowledge)
        ridges = built_once(knowledge, _ridges)
        shadows = [Shadow(_undefended(each), members) for each, members in knowledge.shadows]

        def signals(model: Outputs, alone: np.ndarray) -> Iterator[np.ndarray]:
            alone = left_out.alone(model, alone)
            yield left_out(alone)
            hidden = _first_layer(_internals(model).parameters(), knowledge.features)
            # The linear map from those rows that best gives the logits.
            readout = np.linalg.lstsq(hidden, alone, rcond=1e-3)[0]
            for ridge in ridges:
                terms = ridge.residuals(hidden)  # each node's term in the sum, times the ridge
                yield np.sum(terms @ readout * task.pull(alone), axis=1)
                for rows in (terms, _main_directions(terms, _MAIN_DIRECTIONS)[0]):
                    yield np.log(np.sum(rows**2, axis=1) + 1e-12)

        score = learned_scorer(dataclasses.replace(knowledge, shadows=shadows), True, signals)
        return BatchScorer(lambda targets: score.each(list(map(_undefended, targets))))


def input_matrices(parameters: Arrays, features: int) -> dict[str, np.ndarray]:
    """Those that have an axis for the features, which is all that the attack reads."""
    return {
        name: each for name, each in parameters.items() if each.ndim > 1 and features in each.shape
    }


def _first_layer(parameters: Arrays, features: Features) -> np.ndarray:
    """The centred features times every such matrix, whichever way round it is stored."""
    width = features.shape[1]
    matrices = [np.zeros((width, 1))]
    for matrix in input_matrices(parameters, width).values():
        for axis in np.flatnonzero(np.equal(matrix.shape, width)):
            columns = np.moveaxis(matrix, axis, 0).reshape(width, -1).astype(float)
            matrices.append(columns / (np.linalg.norm(columns) + 1e-30))
    directions, sizes = _main_directions(np.hstack(matrices), _MOST_DIRECTIONS)
    hidden = np.asarray(features @ (directions * sizes))
    return hidden - hidden.mean(axis=0)


def _main_directions(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading left singular vectors and their values, from the Gram matrix of the columns."""
    squares, vectors = np.linalg.eigh(rows.T @ rows)
    count = np.clip(np.sum(squares > 1e-10 * squares[-1]), 1, most)
    sizes = np.sqrt(np.maximum(squares[-count:], 1e-60))
    return rows @ (vectors[:, -count:] / sizes), sizes


def _ridges(features: Features) -> list[Ridge]:
    weighted = ((weighted_rows(commonest(features), power), own) for power, own in _RIDGES.items())
    return [Ridge(rows, ridge) for rows, own in weighted for ridge in own]


def _internals(model: Outputs) -> Internals:
    if model.internals is None:
        raise InputError("this attack needs the weights of the target and of the shadows")
    return model.internals


def _undefended(model: Outputs) -> Outputs:
    return dataclasses.replace(_internals(model).outputs(), internals=model.internals)
