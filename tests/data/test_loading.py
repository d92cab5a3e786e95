import dataclasses
import functools
import hashlib
import http.server
import os
import pickle
import shutil
import socket
import threading

import numpy as np
import pytest
import scipy.sparse
from helpers import dense, write_planetoid

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.data.graph import fingerprint
from jgnnmi.data.published.catalog import SOURCES, Source
from jgnnmi.data.published.planetoid import read_planetoid

NODES = "node_id\tfeature\tlabel\n1\t0,1\t0\n0\t1,0.5\t1\n2\t1,1\t1\n"
EDGES = "node_id\tnode_id\n0\t1\n1\t0\n2\t2\n2\t1\n"


@pytest.mark.parametrize(
    ("name", "sizes", "homophily"),
    [
        ("cora", [2708, 5278, 7, 1433, 0, 0], 0.8252),
        ("citeseer", [3327, 4552, 6, 3703, 48, 15], 0.7166),
        ("pubmed", [19717, 44324, 3, 500, 0, 0], 0.7924),
        ("chameleon", [2277, 31371, 5, 2325, 0, 0], 0.2471),
    ],
)
def test_table_one(data_dir, name, sizes, homophily):
    graph = jgnnmi.load(name.upper(), data_dir)
    columns = ["nodes", "edges", "classes", "features", "isolated", "unlabelled"]
    assert jgnnmi.describe(graph).loc[0, columns].tolist() == sizes
    assert fingerprint(graph) == SOURCES[name].fingerprint
    # CiteSeer's usual figure takes its unlabelled nodes as class 0.
    filled = dataclasses.replace(graph, labels=np.maximum(graph.labels, 0))
    assert jgnnmi.describe(filled).loc[0, "homophily"] == pytest.approx(homophily, abs=5e-5)


def test_planetoid_rows_go_to_their_nodes(tmp_path):
    graph = jgnnmi.load(write_planetoid(tmp_path))
    assert dense(graph.features).tolist() == [[0, 1], [1, 1], [2, 1], [3, 1], [0, 0], [5, 1]]
    assert graph.labels.tolist() == [0, 1, 0, 0, -1, 1]
    assert graph.edges.tolist() == [[0, 1], [2, 4], [4, 5]]


def test_a_pickle_off_the_allow_list_is_refused_unrun(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (write_planetoid(tmp_path) / "ind.tiny.graph").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(InputError, match=r"mkdir, which is off the allow-list"):
        jgnnmi.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def matrix_with_a_stray_index():
    matrix = scipy.sparse.csr_matrix(np.ones((2, 2)))
    matrix.indices[0] = 10**6
    return matrix


@pytest.mark.parametrize(
    ("part", "content", "message"),
    [
        ("tx", b"\x80\x04cut", "ind.tiny.tx is refused"),
        ("tx", pickle.dumps(matrix_with_a_stray_index(), 4), "ind.tiny.tx is refused"),
        ("ty", pickle.dumps(np.array([[None, 1]]), 4), "not numbers"),
        ("ty", pickle.dumps(np.ones((2, 3)), 4), "one width"),
        ("allx", pickle.dumps([[1, 2]], 4), "one width"),
        ("graph", pickle.dumps([1], 4), "no adjacency lists"),
        ("graph", pickle.dumps({n: [9] for n in range(6)}, 4), "leads to no node"),
        ("graph", pickle.dumps({n: [[1]] for n in range(6)}, 4), "must form an array"),
        ("test.index", b"5\n5\n", "a node of its own"),
        ("test.index", b"5\n99999999999\n", "a node of its own"),
    ],
)
def test_damaged_planetoid_files_name_the_cause(tmp_path, part, content, message):
    (write_planetoid(tmp_path) / f"ind.tiny.{part}").write_bytes(content)
    with pytest.raises(InputError, match=message):
        jgnnmi.load(tmp_path)


def load_geom_gcn(folder, nodes=NODES, edges=EDGES):
    (folder / "out1_node_feature_label.txt").write_bytes(nodes.encode())
    (folder / "out1_graph_edges.txt").write_bytes(edges.encode())
    return jgnnmi.load(folder)


@pytest.mark.parametrize(
    "resave",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", ";"),
        lambda text: text.replace("\n", "\n\t\t\n\n"),
        lambda text: "Chameleon pages\n\n" + text + "# the end\n",
        lambda text: "2024 export\n" + text,
        lambda text: text.partition("\n")[2],
    ],
)
def test_geom_gcn_as_people_save_it(tmp_path, resave):
    graph = load_geom_gcn(tmp_path, resave(NODES), resave(EDGES))
    assert dense(graph.features).tolist() == [[1, 0.5], [0, 1], [1, 1]]
    assert graph.labels.tolist() == [1, 0, 1]
    assert graph.edges.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"nodes": NODES.replace("0.5", "half")}, "line 3: .*half"),
        ({"nodes": NODES.replace("0.5", "nan")}, "feature 1 of node 0 is nan"),
        ({"nodes": NODES.replace("1,1", "1")}, "line 4: 3 numbers"),
        ({"nodes": NODES.replace("\n2", "\n1")}, "missing or repeated"),
        ({"nodes": NODES.replace("feature\tlabel", "label\tfeature")}, "must have the columns"),
        ({"nodes": NODES.partition("\n")[0]}, "one row of id"),
        ({"nodes": NODES.replace("\t0\n", "\t\n").replace("\t1\n", "\t\n")}, "a cell is empty"),
        ({"edges": ""}, "edges.txt is empty"),
        ({"edges": EDGES + "0\t3\n"}, "leads to no node"),
        ({"edges": EDGES.replace("id\n0\t1", "id\n0\tone")}, "line 2: .*one"),
    ],
)
def test_damaged_geom_gcn_files_name_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_geom_gcn(tmp_path, **files)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"'coral'.*demo, cora, citeseer, pubmed, chameleon"):
        jgnnmi.load("coral")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Names a tiny set `tiny`, serves it on loopback, and yields its folder and the requests."""
    origin, requests = write_planetoid(tmp_path / "origin"), []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=origin))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    source = Source(
        read=read_planetoid,
        base_url=f"http://127.0.0.1:{server.server_port}/",
        checksums={f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in origin.iterdir()},
        fingerprint=fingerprint(jgnnmi.load(origin)),
    )
    monkeypatch.setitem(SOURCES, "tiny", source)
    monkeypatch.setenv("JGNNMI_DATA_DIR", str(tmp_path / "cache"))
    yield origin, requests
    server.shutdown()
    server.server_close()


def test_a_named_set_is_downloaded_once(served, tmp_path):
    origin, requests = served
    assert fingerprint(jgnnmi.load("tiny")) == fingerprint(jgnnmi.load(origin))
    assert len(requests) == len(list((tmp_path / "cache" / "tiny").iterdir())) == 6
    jgnnmi.load("tiny")
    assert len(requests) == 6


def test_a_download_with_a_wrong_checksum_is_not_kept(served, tmp_path):
    (served[0] / "ind.tiny.test.index").write_text("3\n5\n")
    with pytest.raises(InputError, match="SHA256"):
        jgnnmi.load("tiny")
    assert not (tmp_path / "cache" / "tiny" / "ind.tiny.test.index").exists()


def test_a_cut_off_download_leaves_what_was_there(served, tmp_path, monkeypatch):
    jgnnmi.load("tiny")
    (tmp_path / "cache" / "tiny" / "ind.tiny.graph").unlink()
    before = {file: file.read_bytes() for file in (tmp_path / "cache" / "tiny").iterdir()}
    handler = http.server.SimpleHTTPRequestHandler
    monkeypatch.setattr(handler, "copyfile", lambda _, file, client: client.write(file.read(9)))
    with pytest.raises(InputError, match=r"downloading ind\.tiny\.graph failed"):
        jgnnmi.load("tiny")
    assert before == {file: file.read_bytes() for file in (tmp_path / "cache" / "tiny").iterdir()}


def test_a_changed_file_is_neither_trusted_nor_replaced(served, tmp_path):
    index = shutil.copytree(served[0], tmp_path / "mine" / "tiny") / "ind.tiny.test.index"
    index.write_bytes(b"5\r\n3\r\n")
    assert jgnnmi.load("tiny", tmp_path / "mine").labels[5] == 1
    index.write_text("3\n5\n")
    with pytest.raises(InputError, match=r"wrong checksum for ind\.tiny\.test\.index"):
        jgnnmi.load("tiny", tmp_path / "mine")
    assert (index.read_text(), served[1]) == ("3\n5\n", [])


def test_offline_it_says_which_files_to_put_where(tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        monkeypatch.setitem(SOURCES, "cora", dataclasses.replace(SOURCES["cora"], base_url=url))
        with pytest.raises(InputError, match=f"Put these files in {tmp_path / 'cora'}") as caught:
            jgnnmi.load("cora", tmp_path)
    assert all(url + file in str(caught.value) for file in SOURCES["cora"].checksums)


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
def test_a_download_is_as_readable_as_any_new_file(served, tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        jgnnmi.load("tiny")
    finally:
        os.umask(before)
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("cache/tiny/*")} == {mode}


@pytest.mark.parametrize(
    ("answers", "status"), [([429], 0), ([503, 502, 429], 0), ([429] * 9, 3), ([404], 2)]
)
@pytest.mark.parametrize("redirected", [False, True])
def test_a_busy_server_is_asked_again(served, monkeypatch, answers, status, redirected):
    handler, waiting = http.server.SimpleHTTPRequestHandler, list(answers)
    serve = handler.do_GET

    def answer(self):
        if redirected and not self.path.startswith("/moved"):
            self.send_response(302)
            self.send_header("Location", f"/moved{self.path}")
            self.end_headers()
        elif waiting:
            self.send_error(waiting.pop())
        else:
            self.path = self.path.removeprefix("/moved")
            serve(self)

    monkeypatch.setattr(handler, "do_GET", answer)
    monkeypatch.setattr("jgnnmi.data.published.download._BACKOFF_SECONDS", 0)
    assert main(["describe", "--dataset=tiny"]) == status
