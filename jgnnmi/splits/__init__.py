"""Samplers of training graphs, and the graphs that queries carry.

The classes draw on the host, for the commands. The functions are their pure forms.
"""

from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.samplers import PerClass, RandomNodes, Sampler, Snowball
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.splits.traced import (
    SplitMasks,
    attacker_split,
    induced_subgraph,
    query_graph,
    random_members,
    random_split,
    training_graph,
)
from jgnnmi.splits.traced_snowball import snowball_split

__all__ = [
    "SAMPLERS",
    "PerClass",
    "QueryGraph",
    "RandomNodes",
    "Sampler",
    "Snowball",
    "Split",
    "SplitMasks",
    "attacker_split",
    "induced_subgraph",
    "query_graph",
    "random_members",
    "random_split",
    "snowball_split",
    "training_graph",
]
