"""The figures of the study's Table I."""

import math

import numpy as np
import pandas as pd

from jgnnmi.data.graph import UNLABELLED, Graph


def describe(graph: Graph) -> pd.DataFrame:
    """One row of statistics. `edges` counts an undirected edge once."""
    degrees = np.bincount(graph.edges.ravel(), minlength=graph.num_nodes)
    labelled = graph.labels != UNLABELLED
    row = {
        "dataset": graph.name,
        "synthetic": graph.synthetic,
        "nodes": graph.num_nodes,
        "edges": len(graph.edges),
        "classes": len(np.unique(graph.labels[labelled])),
        "features": graph.features.shape[1],
        "homophily": _homophily(graph),
        "mean_degree": degrees.mean(),
        "isolated": np.count_nonzero(degrees == 0),
        "unlabelled": np.count_nonzero(~labelled),
    }
    return pd.DataFrame([row])


def _homophily(graph: Graph) -> float:
    """The mean share of a node's neighbours that have its label, among labelled nodes."""
    edges = graph.edges[(graph.labels[graph.edges] != UNLABELLED).all(axis=1)]
    if not len(edges):
        return math.nan
    alike = edges[np.equal(*graph.labels[edges].T)]
    degrees = np.bincount(edges.ravel(), minlength=graph.num_nodes)
    agreeing = np.bincount(alike.ravel(), minlength=graph.num_nodes)
    return float(np.mean(agreeing[degrees > 0] / degrees[degrees > 0]))
