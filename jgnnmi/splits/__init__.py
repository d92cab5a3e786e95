"""Samplers of training graphs, and the graphs that queries carry."""

from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.samplers import PerClass, RandomNodes, Sampler, Snowball
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.splits.traced import induced_subgraph, random_members

__all__ = [
    "SAMPLERS",
    "PerClass",
    "QueryGraph",
    "RandomNodes",
    "Sampler",
    "Snowball",
    "Split",
    "induced_subgraph",
    "random_members",
]
