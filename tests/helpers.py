import pickle

import jax
import numpy as np
import scipy.sparse

import jgnnmi


def assert_trees_close(actual, expected, tolerance=1e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=False)


def random_params(model, graph):
    """Weights of the model's shapes with no zero bias, which would hide where a bias is added."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, jax.random.key(0), graph)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)


def quick_study(graph, out=None, given=None, **settings):
    quick = {"hidden": 8, "epochs": 30, "attack_epochs": 5, "splits": 2, "attack_splits": 2}
    quick |= {"degree_control": False, "report": False}
    return jgnnmi.study(graph, jgnnmi.StudyConfig(**quick | settings), splits=given, out=out)


def dense(features):
    return features if isinstance(features, np.ndarray) else features.toarray()


def write_planetoid(folder, name="tiny"):
    """Six nodes. Node i has the features (i, 1); node 4 has no row; the index is not sorted."""
    folder.mkdir(parents=True, exist_ok=True)
    parts = {
        "allx": scipy.sparse.csr_matrix([[0.0, 1], [1, 1], [2, 1]]),
        "tx": scipy.sparse.csr_matrix([[5.0, 1], [3, 1]]),
        "ally": np.array([[1, 0], [0, 1], [1, 0]]),
        "ty": np.asfortranarray([[0, 1], [1, 0]]),
        "graph": {0: [1, 1, 0], 1: [0], 2: [4], 3: [], 4: [2, 5], 5: [4]},
    }
    for part, content in parts.items():
        (folder / f"ind.{name}.{part}").write_bytes(pickle.dumps(content, protocol=4))
    (folder / f"ind.{name}.test.index").write_text("5\n3\n")
    return folder
