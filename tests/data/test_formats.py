"""Graphs come back whole from every format, and a damaged file gives our error alone."""

import gzip
import io
import json
import pickle
import struct
import zipfile

import hypothesis
import hypothesis.strategies as st
import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from helpers import dense, quick_study

import jgnnmi
from jgnnmi import InputError
from jgnnmi.data.graph import fingerprint
from jgnnmi.data.published.matlab import read_mat
from jgnnmi.nn import from_jraph, to_jraph

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")

NAMES = st.text(st.sampled_from(" ,;|\t\"'=07NAé中.-"), min_size=1, max_size=4).filter(
    lambda name: name == name.strip() and name.strip(',;|" \t')
)


@st.composite
def graphs(draw):
    ids = draw(st.lists(NAMES, min_size=5, max_size=9, unique=True))
    rng, nodes = np.random.default_rng(draw(st.integers(0, 999))), len(ids)
    features = rng.normal(size=(nodes, 4)) * (
        rng.random((nodes, 4)) < draw(st.sampled_from([0.1, 1]))
    )
    features[0, -1] = 1
    edges = np.r_[[(0, 1), (2, 3)], rng.integers(nodes, size=(draw(st.integers(0, 12)), 2))]
    return jgnnmi.Graph(features=features, labels=rng.permutation(nodes) % 3, edges=edges, ids=ids)


def frames(graph):
    nodes = pd.DataFrame(graph.features).add_prefix("f").assign(label=graph.labels, id=graph.ids)
    return pd.DataFrame(graph.ids[graph.edges], columns=["source", "target"]), nodes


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
@hypothesis.settings(max_examples=10)
@hypothesis.given(graphs())
def test_a_graph_comes_back_from_each_format(tmp_path_factory, name, graph):
    loaded = FORMATS[name](graph, tmp_path_factory.mktemp(name))()
    assert fingerprint(loaded) == fingerprint(graph)
    if name in list(FORMATS)[:6]:
        assert loaded.ids.tolist() == graph.ids.tolist()


@hypothesis.settings(max_examples=10)
@hypothesis.given(graphs())
def test_a_graph_comes_back_from_each_library(graph):
    theirs = networkx.Graph()
    theirs.add_nodes_from(
        (n, {"x": x, "label": y})
        for n, x, y in zip(graph.ids, graph.features, graph.labels, strict=True)
    )
    theirs.add_edges_from(graph.ids[graph.edges])
    copies = [from_jraph(to_jraph(graph, backend), graph.labels) for backend in ("csr", "jraph")]
    copies += [jgnnmi.from_networkx(theirs), jgnnmi.load_tables(*frames(graph))]
    copies += [
        jgnnmi.Graph(features=graph.features, labels=graph.labels, edges=3 * graph.adjacency)
    ]
    assert {fingerprint(copy) for copy in copies} == {fingerprint(graph)}
    assert "weights of edges are ignored" in copies[-1].notes[0]


def test_pytorch_geometrics_data(awkward):
    torch = pytest.importorskip("torch", reason="needs the oracle extra: make oracle")
    from torch_geometric.data import Data

    x, y, edges = (
        torch.tensor(part) for part in (awkward.features, awkward.labels, awkward.edges.T)
    )
    for features in (x.clone().requires_grad_(), x.to_sparse()):
        assert fingerprint(jgnnmi.from_pyg(Data(features, edges, y=y[:, None]))) == fingerprint(
            awkward
        )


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
def test_a_mutated_file_gives_a_graph_or_our_error(tmp_path, name, count=25):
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


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", [bool, "u1", "i2", "i8", "f4", "f8"])
def test_matlab_matrices_come_back(tmp_path, dtype, compressed):
    matrix = np.array([[0, 1, 0], [3, 0, 2]]).astype(dtype)
    content = {"note": {"a": "b"}, "dense": matrix, "S": scipy.sparse.csc_array(matrix)}
    scipy.io.savemat(tmp_path / "g.mat", content, do_compression=compressed)
    for read in read_mat(tmp_path / "g.mat", ("dense", "S")):
        assert dense(read).tolist() == matrix.tolist()


def test_a_header_that_claims_a_huge_size_is_refused(tmp_path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f4", "fortran_order": False, "shape": (10**7, 10**5)}
    )
    (tmp_path / "x.npy").write_bytes(claim.getvalue())
    with zipfile.ZipFile(tmp_path / "g.npz", "w") as archive:
        archive.writestr("node_features.npy", claim.getvalue())
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.coo_array((10**12, 3)))
    nodes = pd.DataFrame({"label": [0, 1]})
    with pytest.raises(InputError, match=r"g.npz: (Unable to allocate|EOF)"):
        jgnnmi.load(tmp_path / "g.npz")
    for name, message in {
        "x.npy": "greater than file size",
        "x.npz": "over the limit of 200,000,000",
    }.items():
        with pytest.raises(InputError, match=message):
            jgnnmi.load_tables([(0, 1)], nodes, tmp_path / name)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"models": "gat", "heads": 256, "hidden": 65_536},
            "gat on 200 nodes .* would take at least",
        ),
        ({"splits": 1_000_000, "attack_splits": 1000}, "so many splits"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_at_once(small, monkeypatch, settings, message):
    monkeypatch.setattr("jgnnmi.memory.host_memory", lambda: 4e9)
    monkeypatch.setattr("jgnnmi.engine.targets.stream", pytest.fail)
    with pytest.raises(InputError, match=message):
        quick_study(small, **settings)
