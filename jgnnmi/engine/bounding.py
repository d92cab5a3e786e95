"""Sets a study's advantages beside the bounds that their guarantees give."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from jgnnmi.privacy.advantage import advantage_bounds
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.results.tables import CELL, TARGET
from jgnnmi.splits.exchangeability import YES

_VIEW = ["dataset", "setting", "train_fraction", "sampler", "edge_access"]
_MEASURED = ["unit", "heldout_advantage", "heldout_advantage_low", "heldout_advantage_high"]


def with_bounds(
    tables: Mapping[str, pd.DataFrame], guarantees: Mapping[tuple[Any, ...], Guarantee | None]
) -> dict[str, pd.DataFrame]:
    """Adds to `summary`, and adds `bounds` if a target has noise. `guarantees` are by `TARGET`.

    The advantage compared is the held-out one: the paper's maximum exceeds a small bound by chance.
    """
    cells = tables["summary"].merge(tables["exchangeability"], "left", on=_VIEW)
    rows, tightest = [], []
    for cell in cells.to_dict("records"):
        guarantee, bounds = guarantees.get(tuple(cell[name] for name in TARGET)), []
        if guarantee and guarantee.epsilon < math.inf:
            against = None if cell["exchangeable"] == YES else cell["reason"]
            bounds = advantage_bounds(guarantee, against)
        own = {name: cell[name] for name in [*CELL, "blind_of", "control", *_MEASURED]}
        low = cell["heldout_advantage_low"]
        rows += [own | bound._asdict() | {"exceeded": low > bound.value} for bound in bounds]
        tightest.append(min((bound.value for bound in bounds if bound.applies), default=math.nan))
    summary = tables["summary"].assign(exchangeable=cells["exchangeable"], advantage_bound=tightest)
    return {**tables, "summary": summary, **({"bounds": pd.DataFrame(rows)} if rows else {})}
