"""Brings a user's numeric columns to a size that trains. It is part of a model, not of the graph.

Zero stays zero, so sparse features stay sparse and a blanked node stays blank.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.sparse

from jgnnmi._cpu.tiles import TiledMatrix, by_column
from jgnnmi.data.graph import Features
from jgnnmi.nn.sparse import SparseMatrix

KEY = "scaling"  # in a model's weights
INFER, SQUASH, KEEP = "infer", "squash", "keep"

# A `centre` and a `scale` for each feature. A scale of zero leaves its feature as it is.
Scaling = dict[str, Any]

_FAR = 2  # spreads from zero, past which a column is centred
_ORDINARY_SCALES, _ORDINARY_LARGEST = (0.25, 4), 20
_DIVISORS = 1e-37, 1e37  # a device may multiply by the inverse, which must not round to zero
_MOST_VALUES = 2_000_000  # quantiles need no more


@dataclasses.dataclass(frozen=True, eq=False)
class Scaler:
    """Gives the scaling for the features that one training sees, or None if they need none.

    Attributes:
        ranges: A row a feature: its declared lowest and highest value, or NaN.
        others: For the features without a range: `INFER` their scales from the rows, only `SQUASH`
            their large values, or `KEEP` them.
    """

    ranges: np.ndarray
    others: str

    def __call__(self, features: Features) -> Scaling | None:
        low, high = self.ranges.T
        middle, half = (low + high) / 2, (high - low) / 2
        far = np.abs(middle) > _FAR * half
        size = np.where(far, half, np.abs(middle) + half).clip(*_DIVISORS)
        declared = np.array([middle * far, size])
        others = inferred(features) if self.others == INFER else np.c_[[0, self.others == SQUASH]]
        centre, scale = np.where(np.isnan(half), others, declared).astype(np.float32)
        return {"centre": centre, "scale": scale} if scale.any() else None

    def wanted(self, features: Features) -> np.ndarray:
        """The features without a range that are not of an ordinary size."""
        return np.isnan(self.ranges[:, 0]) & (inferred(features)[1] > 0) & (_largest(features) > 0)


def inferred(features: Features) -> np.ndarray:
    """The centres and the scales, from quantiles that no wild value moves."""
    count = features.shape[1]
    values = features if isinstance(features, np.ndarray) else features.data
    if np.all((values == 0) | (values == 1)):
        return np.zeros((2, count))
    sample = scipy.sparse.coo_array(features[:: -(-features.size // _MOST_VALUES)], dtype=float)

    def spread(centre: np.ndarray) -> np.ndarray:
        distances = pd.Series(np.abs(sample.data - centre[sample.col]))
        quartiles = distances.where(distances > 0).groupby(sample.col).quantile(0.75, "lower")
        return quartiles.reindex(range(count)).to_numpy()

    filled = np.bincount(sample.col, minlength=count) / sample.shape[0]
    median = pd.Series(sample.data).groupby(sample.col).median().reindex(range(count)).to_numpy()
    reach = _FAR * spread(median)
    # Where there are zeros, the usual value must not join them.
    centre = median - np.copysign(reach, median) * (filled < 1)
    centre = np.where((filled > 0.5) & (np.abs(median) > reach), centre, 0)

    largest, scale = _largest(features), spread(centre)
    scale = np.where(np.isnan(scale), np.where(largest > 0, largest, 1), scale).clip(*_DIVISORS)
    ordinary = (centre == 0) & (scale == scale.clip(*_ORDINARY_SCALES))
    ordinary &= largest <= _ORDINARY_LARGEST
    if ordinary.all():
        return np.zeros((2, count))
    # A column that training never saw filled may be huge later, and its weights are random.
    return np.array([centre, np.where(ordinary & (largest > 0), 0, scale)])


def _largest(features: Features) -> np.ndarray:
    if isinstance(features, np.ndarray):
        return np.maximum(features.max(axis=0), -features.min(axis=0))
    return abs(features).max(axis=0).toarray().ravel()


def with_scaling(weights: dict[str, Any], scaling: Scaling | None) -> dict[str, Any]:
    return {**weights, KEY: scaling} if scaling else weights


def scaled(features: Any, scaling: Scaling | None) -> Any:
    """Features on the host stay there."""
    if scaling is None:
        return features
    arrays: Any = np if isinstance(features, np.ndarray | scipy.sparse.csr_array) else jnp

    def change(values: Any, columns: Any) -> Any:
        centre, scale = (arrays.asarray(scaling[name])[columns] for name in ("centre", "scale"))
        with np.errstate(over="ignore"):
            sizes = ((values - centre) / arrays.where(scale > 0, scale, 1)).clip(-3e38, 3e38)
        # Past 1 it grows so slowly that a tail of any length keeps its order, and stays under 6.
        tails = 1 + arrays.log1p(arrays.log(arrays.maximum(abs(sizes), 1)))
        squashed = arrays.where(abs(sizes) > 1, arrays.sign(sizes) * tails, sizes)
        return arrays.where((scale > 0) & (values != 0), squashed, values)

    if isinstance(features, TiledMatrix):
        return by_column(features, change)
    if isinstance(features, SparseMatrix):
        return features.with_values(change(features.values, features.columns))
    if isinstance(features, scipy.sparse.csr_array):
        parts = change(features.data, features.indices), features.indices, features.indptr
        return scipy.sparse.csr_array(parts, shape=features.shape)
    return change(features, slice(None))
