"""The examples in the docstrings are run, and each main function has one."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jgnnmi

PACKAGE = Path(jgnnmi.__file__).parent
MODULES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
    for file in sorted(PACKAGE.rglob("*.py"))
    if re.search(r"^ +>>> ", file.read_text(), re.M)
]
MAIN = "study audit harden train predict calibrate verify infer_links compare reproduce load"


@pytest.mark.filterwarnings("ignore:.*guessing")
@pytest.mark.parametrize("name", MODULES)
def test_its_examples_run_as_shown(name, tmp_path, monkeypatch, undrawn, request):
    if name.endswith("reproduce"):  # which reads Cora
        monkeypatch.setenv("JGNNMI_DATA_DIR", str(request.getfixturevalue("data_dir").resolve()))
        request.getfixturevalue("optimised")
    monkeypatch.chdir(tmp_path)
    usual = {"jgnnmi": jgnnmi, "jax": jax, "np": np, "pd": pd}
    failed, tried = doctest.testmod(importlib.import_module(name), extraglobs=usual)
    assert tried and not failed


def test_each_main_function_has_an_example():
    assert [n for n in MAIN.split() if ">>> " not in inspect.getdoc(getattr(jgnnmi, n))] == []
