"""Graphs come back whole from every format, and a damaged file gives our error alone."""

import gzip
import json
import pickle
import struct

import hypothesis
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from data.samples import frames, graphs, load, written
from helpers import dense

import jgnnmi
from jgnnmi import InputError
from jgnnmi.data.graph import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


def test_published_layouts_with_indices_or_without_features(tmp_path):
    written("node_id\tfeature\tlabel\n1\t5,2,4\t1\n0\t3\t0", "out1_node_feature_label.txt")
    written("node_id\tnode_id\n0\t1", "out1_graph_edges.txt")
    assert dense(jgnnmi.load(tmp_path).features).tolist() == [
        [0, 0, 0, 1, 0, 0],
        [0, 0, 1, 0, 1, 1],
    ]
    matrix = load().adjacency
    parts = {
        f"adj_{name}": getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")
    }
    np.savez("bare.npz", labels=[0, 1, 0, 1], **parts)
    with pytest.warns(UserWarning, match="has no features"):
        assert (dense(jgnnmi.load("bare.npz").features) == np.eye(4)).all()


def as_text(suffix, **options):
    def write(graph, folder):
        paths = folder / f"edges{suffix}", folder / f"nodes{suffix}"
        for frame, path in zip(frames(graph), paths, strict=True):
            frame.to_parquet(path) if suffix == ".parquet" else frame.to_csv(
                path, index=False, **options
            )
        return lambda: jgnnmi.load_tables(*paths)

    return write


def with_features(name, save):
    def write(graph, folder):
        edges, nodes = frames(graph)
        save(folder / name, graph.features)
        return lambda: jgnnmi.load_tables(edges, nodes[["id", "label"]], folder / name)

    return write


def layout(write):
    return lambda graph, folder: (write(graph, folder), lambda: jgnnmi.load(folder))[1]


@layout
def heterophilous(graph, folder):
    np.savez(
        folder / "g.npz", node_features=graph.features, node_labels=graph.labels, edges=graph.edges
    )


@layout
def gnn_benchmark(graph, folder):
    matrices = {"adj": graph.adjacency, "attr": scipy.sparse.csr_array(graph.features)}
    parts = {
        f"{k}_{p}": getattr(m, p)
        for k, m in matrices.items()
        for p in ("data", "indices", "indptr", "shape")
    }
    np.savez_compressed(folder / "g.npz", labels=graph.labels, **parts)


@layout
def ogb(graph, folder):
    (folder / "raw").mkdir()
    for name, table in {
        "node-feat": graph.features,
        "node-label": graph.labels,
        "edge": graph.edges,
    }.items():
        pd.DataFrame(table).to_csv(folder / "raw" / f"{name}.csv.gz", header=False, index=False)


@layout
def linqs(graph, folder):
    options = {"sep": "\t", "header": False}
    pd.DataFrame(graph.features).assign(y=[f"c{y}" for y in graph.labels]).to_csv(
        folder / "g.content", **options
    )
    pd.DataFrame(graph.edges).to_csv(folder / "g.cites", index=False, **options)


@layout
def geom_gcn(graph, folder):
    rows = [
        f"{at}\t{','.join(map(str, x))}\t{graph.labels[at]}\n"
        for at, x in enumerate(graph.features)
    ]
    (folder / "out1_node_feature_label.txt").write_text("node_id\tfeature\tlabel\n" + "".join(rows))
    np.savetxt(folder / "out1_graph_edges.txt", graph.edges, "%d")


@layout
def planetoid(graph, folder):
    x, y = scipy.sparse.csr_matrix(graph.features), np.eye(3)[graph.labels]
    lists = dict(enumerate(graph.adjacency.tolil().rows))
    for part, content in {
        "allx": x[:3],
        "tx": x[3:],
        "ally": y[:3],
        "ty": y[3:],
        "graph": lists,
    }.items():
        (folder / f"ind.g.{part}").write_bytes(pickle.dumps(content, 4))
    np.savetxt(folder / "ind.g.test.index", range(3, graph.num_nodes), "%d")


FORMATS = {
    "csv": as_text(".csv"),
    "tsv": as_text(".tsv.gz", sep="\t"),
    "semicolons": as_text(".csv", sep=";", decimal=","),
    "parquet": as_text(".parquet"),
    "npy": with_features("x.npy", np.save),
    "npz": with_features(
        "x.npz", lambda path, x: scipy.sparse.save_npz(path, scipy.sparse.csc_array(x))
    ),
    **{"heterophilous": heterophilous, "gnn_benchmark": gnn_benchmark, "ogb": ogb},
    **{"linqs": linqs, "geom_gcn": geom_gcn, "planetoid": planetoid},
}


@pytest.mark.parametrize("name", FORMATS)
@hypothesis.settings(max_examples=6)
@hypothesis.given(graphs())
def test_a_graph_comes_back_from_each_format(tmp_path_factory, name, graph):
    loaded = FORMATS[name](graph, tmp_path_factory.mktemp(name))()
    assert fingerprint(loaded) == fingerprint(graph)
    if name in list(FORMATS)[:6]:
        assert loaded.ids.tolist() == graph.ids.tolist()


def with_json(graph, folder):
    edges, nodes = frames(graph)
    (folder / "x.json").write_text(json.dumps({name: [at] for at, name in enumerate(graph.ids)}))
    return lambda: jgnnmi.load_tables(edges, nodes, folder / "x.json")


def school(graph, folder):
    fields = np.c_[np.ones((graph.num_nodes, 5)), 2000 + graph.labels, graph.labels].astype("u2")
    scipy.io.savemat(folder / "g.mat", {"A": graph.adjacency, "local_info": fields})
    return lambda: jgnnmi.load(folder, min_class_size=1)


def mutated(rng, content):
    at, span = rng.integers(len(content)), rng.integers(1, 9)
    middle = [
        b"",
        rng.bytes(span),
        b"\xff" * span,
        content[at : at + 2 * span],
        b'"',
        b"\n",
        b"9" * 12,
    ]
    return (
        content[:at]
        if rng.random() < 0.1
        else content[:at] + middle[rng.integers(len(middle))] + content[at + span :]
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*FORMATS, "json", "school"])
def test_a_mutated_file_gives_a_graph_or_our_error(tmp_path, name, count=15):
    rng = np.random.default_rng(0)
    graph = jgnnmi.Graph(
        features=rng.normal(size=(6, 2)),
        labels=[0, 1, 2] * 2,
        edges=[(0, 1), (2, 3), (4, 1)],
        ids=list("abcdef"),
    )
    load = (FORMATS | {"json": with_json, "school": school})[name](graph, tmp_path)
    files, refused = {file: file.read_bytes() for file in sorted(tmp_path.rglob("*.*"))}, 0
    for _ in range(count):
        file = list(files)[rng.integers(len(files))]
        inside = file.suffix == ".gz" and rng.random() < 0.7
        file.write_bytes(
            gzip.compress(mutated(rng, gzip.decompress(files[file])))
            if inside
            else mutated(rng, files[file])
        )
        try:
            assert np.isfinite(dense(load().features)).all()
        except InputError:
            refused += 1
        file.write_bytes(files[file])
    assert refused


def test_files_that_would_crash_scipy_are_refused(tmp_path, awkward):
    load = school(awkward, tmp_path)
    whole, values = (tmp_path / "g.mat").read_bytes(), struct.pack("<II", 4, 30 * 7 * 2)
    for tag, message in {(200, 30 * 7 * 2): "type 200", (4, 2**31): "claims 2,147,483,648"}.items():
        (tmp_path / "g.mat").write_bytes(whole.replace(values, struct.pack("<II", *tag)))
        with pytest.raises(InputError, match=message):
            load()
    parts = {"data": [1.0], "indices": [0], "indptr": [0, 10**6, 0], "shape": [2, 2]}
    np.savez(tmp_path / "x.npz", format="csc", **parts)
    with pytest.raises(InputError, match="index pointers"):
        jgnnmi.load_tables([(0, 1)], pd.DataFrame({"label": [0, 1]}), tmp_path / "x.npz")
