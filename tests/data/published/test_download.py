"""Named sets are downloaded once, whole and checked."""

import dataclasses
import functools
import hashlib
import http.server
import os
import shutil
import socket
import threading

import pytest
from helpers import write_planetoid

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.data.graph import fingerprint
from jgnnmi.data.published.catalog import SOURCES, Source
from jgnnmi.data.published.planetoid import read_planetoid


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
