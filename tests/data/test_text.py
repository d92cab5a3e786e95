"""A file's text is read in the named encoding, and within the memory."""

import tracemalloc
from pathlib import Path

import pytest
from data.samples import NODES, assert_as_meant, load, written

from jgnnmi import InputError
from jgnnmi.data.text import read_text

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t")])
def test_another_encoding_is_named_by_its_flag(encoding, separator):
    nodes = written(NODES.to_csv(index=False, sep=separator), encoding=encoding)
    with pytest.raises(InputError, match="--encoding=cp1252 or utf-16"):
        load(nodes)
    assert_as_meant(load(nodes, encoding=encoding))
    with pytest.raises(InputError, match="one such as cp1252"):
        load(nodes, encoding="rot13")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        (
            "n.xls",
            lambda n: Path(n).write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\0"),
            ".xls, .* not read",
        ),
        ("n.zip", NODES.to_csv, ".zip, .* not read"),
        ("n.pkl", NODES.to_pickle, "pickles .* not read"),
        ("n.csv", NODES.to_parquet, "must end in .*parquet"),
        ("n.json", NODES.to_json, r"\.json files are not read"),
    ],
)
@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_a_format_that_is_not_read_is_refused(name, write, message, encoding):
    write(name)
    with pytest.raises(InputError, match=message):
        load(name, encoding=encoding)


@pytest.mark.parametrize("name", ["nodes.csv", "nodes.csv.gz"])
def test_reading_text_reserves_memory_for_the_file_alone(name, monkeypatch):
    NODES.to_csv(name)
    monkeypatch.setattr("jgnnmi.data.text.host_memory", lambda: 12 * 10**9)
    tracemalloc.start()
    try:
        assert "thé" in read_text(Path(name))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
    monkeypatch.setattr("jgnnmi.data.text.host_memory", lambda: 12 * 70)
    NODES.iloc[[0] * 20].to_csv(name)
    with pytest.raises(InputError, match="too much for the memory"):
        read_text(Path(name))
