"""Audits a recommender by its embeddings: which ratings was it trained on, and whose?

The data is MovieLens's (Harper and Konstan 2015), in `ml-latest-small` under JGNNMI_DATA_DIR.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse.linalg import svds

import jgnnmi

ratings = pd.read_csv(Path(os.environ["JGNNMI_DATA_DIR"], "ml-latest-small", "ratings.csv"))
ratings = ratings[ratings["userId"] <= 200]
graph = jgnnmi.load_interactions(ratings)  # the users come first, and then the items


def embeddings(edges: np.ndarray) -> np.ndarray:
    """A matrix factorisation, from pairs of rows of the graph."""
    shape = graph.num_nodes, graph.num_nodes
    matrix = scipy.sparse.csr_array((np.ones(edges.shape[1]), tuple(edges)), shape)
    users, weights, items = svds(matrix[: graph.users, graph.users :], 16, random_state=0)
    return np.concatenate([users, items.T]) * np.sqrt(weights)


def train(features: np.ndarray, edges: np.ndarray) -> object:
    rows = embeddings(edges)
    return lambda features, edges: rows


# The model that is served, with its training ratings. Half were held out.
trained_on = ratings.sample(frac=0.5, random_state=0)
rows = pd.Index(graph.ids)
ends = [
    rows.get_indexer(f"{kind} " + trained_on[column].astype(str))
    for kind, column in (("user", "userId"), ("item", "movieId"))
]
served = embeddings(np.array(ends))

results = jgnnmi.audit(graph, trained_on, served, jgnnmi.AuditConfig(shadows=4), train=train)
print(results)
users = results.tables["risk_users"].query("attack == 'learned'")
print(users.nlargest(5, "exposed")[["user", "edges", "exposed"]].to_string(index=False))
