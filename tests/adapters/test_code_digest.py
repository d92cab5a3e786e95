"""The hash of a user's training changes with what it computes, and with nothing else."""

import subprocess
import sys

import pytest

from jgnnmi.adapters.code_digest import code_digest

SCRIPT = """
import argparse, dataclasses, enum, functools, logging, pathlib
import numpy as np

RATE, FLAGS, TABLE = 0.01, argparse.Namespace(depth=2), np.arange(6)
KINDS, FOLDER, LOG = {"gcn", "gat", "sage"}, pathlib.Path("data"), logging.getLogger("mine")
UNUSED = 11

@dataclasses.dataclass
class Options:
    width: int = 16

class Length(enum.Enum):
    SHORT, LONG = 1, 2

LENGTH = Length.SHORT

class Slotted:
    __slots__ = ("size",)

SLOTTED = Slotted()
SLOTTED.size = 77

class Net:
    dropout = 0.5

    @staticmethod
    def scale():
        return 3

    def forward(self, rows):
        return np.maximum(rows, 0) * self.scale()

@functools.cache
def helper(steps):
    return steps + 5 if steps else helper(1)

def made(decay):
    def train(data, epochs=200):
        LOG.info("training %s %s", LENGTH is Length.LONG, SLOTTED)
        rates = [RATE * step for step in range(epochs)]
        return Net(), helper(FLAGS.depth), decay, rates, TABLE, KINDS, FOLDER, Options()
    return train

train = functools.partial(made(0.004), epochs=100)
"""


def digest_of(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return code_digest(names["train"])


@pytest.mark.parametrize(
    "change",
    [
        ("0.01", "0.02"),
        ("depth=2", "depth=3"),
        ("arange(6)", "arange(1, 7)"),
        ('"sage"', '"gin"'),
        ('"data"', '"other"'),
        ("= 16", "= 32"),
        ("0.5", "0.6"),
        ("return 3", "return 4"),
        ("np.maximum", "np.minimum"),
        ("+ 5", "- 5"),
        ("0.004", "0.005"),
        ("=200", "=300"),
        ("= Length.SHORT", "= Length.LONG"),
        ("77", "78"),
        ("=100", "=101"),
    ],
)
def test_it_changes_with(change):
    assert digest_of(SCRIPT.replace(*change)) != digest_of(SCRIPT)


def test_it_stays_with_comments_unused_values_and_a_new_process():
    edited = "# a note\n\n" + SCRIPT.replace("= 11", "= 12").replace(
        "    return train", "\n    return train"
    )
    assert digest_of(edited) == digest_of(SCRIPT)
    shown = "\nfrom jgnnmi.adapters.code_digest import code_digest; print(code_digest(train))"
    elsewhere = subprocess.check_output([sys.executable, "-c", SCRIPT + shown], text=True)
    assert elsewhere.strip() == digest_of(SCRIPT)


def test_it_follows_an_import_inside_the_function(tmp_path, monkeypatch):
    (tmp_path / "my_settings.py").write_text("EPOCHS = 3")
    monkeypatch.syspath_prepend(tmp_path)
    source = "def train(data):\n    from my_settings import EPOCHS\n    return EPOCHS"
    before = digest_of(source)
    sys.modules["my_settings"].EPOCHS = 4
    assert digest_of(source) != before
    del sys.modules["my_settings"]
