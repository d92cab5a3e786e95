"""Folders of earlier releases lack the tables and columns that now hold the caveats."""

import pandas as pd
from helpers import STORED

import jgnnmi
from jgnnmi.results.caveats import untried
from jgnnmi.results.tables import is_control


def test_a_folder_of_an_earlier_release_keeps_its_caveats():
    old = jgnnmi.load_results(STORED / "study_format_1")
    weak = jgnnmi.Results({"summary": pd.DataFrame({"attack": ["mlp", "degree"]})})
    assert untried(old) == untried(weak) == ["only weaker attacks ran (leave out --attacks)"]
    note = "the defence rounding:1 was not attacked in its own terms, which understates its leak"
    assert untried(jgnnmi.Results({"summary": pd.DataFrame({"attack": ["learned"]})}, (note,)))


def test_in_an_earlier_folder_a_name_that_is_ours_today_is_the_users_own_attack():
    summary = pd.DataFrame({"attack": ["features", "leave_one_out", "degree"]})
    assert list(is_control(summary)) == [False, False, True]
    assert untried(jgnnmi.Results({"summary": summary}))
