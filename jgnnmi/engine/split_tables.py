"""What a study's samplers do to the graph. Nothing here trains."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.graph import UNLABELLED, class_names
from jgnnmi.engine.draws import Draw
from jgnnmi.metrics.degrees import sampled_degree_distribution
from jgnnmi.splits.exchangeability import verdict_in


def sampling_tables(
    draws: Iterable[Draw], settings: Iterable[str], edge_access: Iterable[str]
) -> dict[str, pd.DataFrame]:
    """Each table has rows for each sampler and train fraction."""
    drawn = [list(own) for _, own in itertools.groupby(dict.fromkeys(draws), lambda d: d.sampling)]
    views, graph = list(itertools.product(settings, edge_access)), drawn[0][0].sampling.graph
    parts: dict[str, Any] = {"sampling": _sampling}
    if len(graph.edges):
        parts["degree_distribution"] = _degree_distribution
    if graph.num_classes > 1:
        parts["class_coverage"] = _class_coverage
    parts["exchangeability"] = lambda draws: _exchangeability(draws, views)
    return {
        name: pd.concat(
            (pd.DataFrame(_names(draws) | dict(part(draws))) for draws in drawn), ignore_index=True
        )
        for name, part in parts.items()
    }


def _names(draws: list[Draw]) -> dict[str, Any]:
    sampling = draws[0].sampling
    names = {"dataset": sampling.graph.name, "train_fraction": sampling.fraction}
    return names | {"sampler": sampling.name}


def _sampling(draws: list[Draw]) -> pd.DataFrame:
    """Table II. `hub_bias` is the members' mean degree in the whole graph over everyone's."""
    graph, splits = draws[0].sampling.graph, [draw.split for draw in draws]
    degrees = np.diff(graph.adjacency.indptr)
    each = pd.DataFrame(
        {
            "train_share": split.share,
            "train_degree": split.mean_degree,
            "graph_degree": degrees.mean(),
            "member_degree": degrees[split.members].mean(),
            "non_member_degree": degrees[~split.members].mean(),
            "classes_covered": len(set(graph.labels[split.members].tolist()) - {UNLABELLED}),
        }
        for split in splits
    )
    means = each.mean().to_frame().T
    means.insert(2, "train_degree_std", each["train_degree"].std())
    return means.assign(hub_bias=means["member_degree"] / means["graph_degree"], splits=len(splits))


def _degree_distribution(draws: list[Draw]) -> pd.DataFrame:
    """Shares of nodes by degree, pooled over the splits."""
    graph, splits = draws[0].sampling.graph, [draw.split for draw in draws]
    degrees = np.diff(graph.adjacency.indptr)

    def shares(values: Iterable[np.ndarray]) -> np.ndarray:
        counts = np.sum([np.bincount(v, minlength=degrees.max() + 1) for v in values], axis=0)
        return counts / counts.sum()

    table = pd.DataFrame(
        {
            "graph": shares([degrees]),
            "members": shares(degrees[split.members] for split in splits),
            "sampled": shares(
                np.bincount(s.edges.ravel(), minlength=len(degrees))[s.members] for s in splits
            ),
            "predicted": sampled_degree_distribution(degrees, np.mean([s.share for s in splits])),  # type: ignore[arg-type]
        }
    )
    return table[table.max(axis=1) > 1e-12].rename_axis("degree").reset_index()


def _class_coverage(draws: list[Draw]) -> pd.DataFrame:
    graph = draws[0].sampling.graph

    def counts(labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels[labels != UNLABELLED], minlength=graph.num_classes)

    nodes, members = counts(graph.labels), [counts(graph.labels[d.split.members]) for d in draws]
    table = pd.DataFrame({"class": range(len(nodes)), "class_name": class_names(graph)})
    table = table.assign(nodes=nodes, members=np.mean(members, axis=0))[nodes > 0]
    return table.assign(coverage=table["members"] / table["nodes"])


def _exchangeability(draws: list[Draw], views: list[tuple[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "setting": setting,
            "edge_access": access,
            **verdict_in(draws[0].exchangeability, setting, access)._asdict(),
        }
        for setting, access in views
    )
