"""Users, items, and who has interacted with what."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.graph import Graph

USER, ITEM = "user", "item"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Interactions(Graph):
    """A graph whose edges each join a user to an item. `load_interactions` makes one.

    The users are its first nodes, and the items the rest. Their `ids` are such as `user 7` and
    `item 7`. A model's embeddings have a row for each, in that order.

    Attributes:
        users: How many there are.
        times: For each of `edges`, when it first occurred. With these, a study's members are the
            earliest edges.
    """

    users: int
    times: np.ndarray | None = None

    _tasks = ("link_prediction",)

    def _described(self, usual: dict[str, Any]) -> dict[str, Any]:
        own = {name: usual[name] for name in ("dataset", "synthetic", "edges", "isolated")}
        return own | {"users": self.users, "items": self.num_nodes - self.users}

    def _further_content(self) -> tuple[Any, ...]:
        ranks = () if self.times is None else np.unique(self.times, return_inverse=True)[1]
        return self.users, ranks

    def __repr__(self) -> str:
        items = self.num_nodes - self.users
        return (
            f"Interactions({self.name}: {self.users} users, {items} items, {len(self.edges)} edges)"
        )


def interactions_of(
    pairs: np.ndarray, users: Any, items: Any, times: Any = None, name: str = "graph"
) -> Interactions:
    """`pairs` are places among the ids `users` and `items`. A repeated one counts once."""
    codes = pairs[:, 0].astype(np.int64) * len(items) + pairs[:, 1]
    if times is not None:  # sorted by code, as the edges will be
        times = pd.Series(times).groupby(codes).min().to_numpy()
    return Interactions(
        features=np.ones((len(users) + len(items), 1)),
        labels=np.repeat([0, 1], [len(users), len(items)]),
        edges=pairs + np.array([0, len(users)]),
        ids=np.array(
            [*(f"{USER} {each}" for each in users), *(f"{ITEM} {each}" for each in items)]
        ),
        class_names=(USER, ITEM),
        name=name,
        users=len(users),
        times=times,
    )
