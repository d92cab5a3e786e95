"""A graph's size, degrees and homophily."""

import numpy as np
import pandas as pd

from jgnnmi.data.graph import UNLABELLED, Graph


def describe(graph: Graph) -> pd.DataFrame:
    """Returns a graph's statistics as a table of one row.

    `edges` counts an undirected edge once.
    """
    degrees = np.bincount(graph.edges.ravel(), minlength=graph.num_nodes)
    labelled = graph.labels != UNLABELLED
    row = {
        "dataset": graph.name,
        "synthetic": graph.synthetic,
        "nodes": graph.num_nodes,
        "edges": len(graph.edges),
        "classes": len(np.unique(graph.labels[labelled])),
        "features": graph.features.shape[1],
        "homophily": pd.Series(node_homophily(graph)).mean(),
        "mean_degree": degrees.mean(),
        "isolated": np.count_nonzero(degrees == 0),
        "unlabelled": np.count_nonzero(~labelled),
    }
    return pd.DataFrame([graph._described(row)])


def node_homophily(graph: Graph) -> np.ndarray:
    """The share of a labelled node's labelled neighbours that are of its class, or else NaN."""
    edges = graph.edges[(graph.labels[graph.edges] != UNLABELLED).all(axis=1)]
    alike = edges[np.equal(*graph.labels[edges].T)]
    agreeing, degrees = (np.bincount(e.ravel(), minlength=graph.num_nodes) for e in (alike, edges))
    return np.where(degrees > 0, agreeing / np.maximum(degrees, 1), np.nan)
