import re
import shlex
from pathlib import Path

import pytest

from jgnnmi.cli.main import main
from jgnnmi.report.cautions import cautions

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page, with_commands=False):
    names = {}
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
        if kind == "python":
            exec(block, names)
        elif kind == "sh" and with_commands:
            assert main(shlex.split(block.replace("\\\n", ""))[1:]) == 0
    return names


def test_the_tutorial_finds_what_it_says(tmp_path, monkeypatch, optimised):
    monkeypatch.chdir(tmp_path)
    results = run_examples("tutorial.md", with_commands=True)["results"]
    auc = results.summary.set_index("attack")["auc"]
    assert auc["learned"] > auc["mlp"] > 0.55
    assert auc["degree"] == pytest.approx(0.5, abs=0.07)
    assert cautions(results) == []


def test_an_own_model_sampler_attack_and_splits_run_as_shown():
    names = run_examples("extending.md")
    mine, given = (names[name].summary.iloc[0] for name in ("mine", "given"))
    assert mine[["model", "sampler", "attack"]].tolist() == ["OneHop", "hubs_first", "margin"]
    assert (mine["exchangeable"], given["sampler"]) == ("no", "given")
    assert min(mine["auc"], given["auc"]) > 0.6


@pytest.mark.filterwarnings("ignore:.*(degree features|weights)")
def test_the_data_pages_examples_run():
    names = run_examples("data.md")
    assert list(names["from_frames"].ids) == ["ann", "bob"]
    assert (names["karate"].num_nodes, len(names["karate"].edges)) == (34, 78)


def test_an_own_mechanism_is_caught_as_shown():
    (row,) = run_examples("verify.md")["checked"].summary.itertuples()
    assert row.verdict == "violated"
    assert 1.5 < row.epsilon_lower < 2


def test_the_library_pages_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("library.md")
    assert names["trained"].losses.shape == names["swept"].losses.shape == (4, 50)
    assert names["trained"].losses == pytest.approx(names["swept"].losses, abs=1e-3)
    assert abs(names["trained"].losses - names["sharded"].losses).max() < 1e-3
    assert names["logits"].shape == (300, 5)
    assert (names["aucs"] > 0.55).tolist() == [True] * 4
    assert min(names["strong"]) > 0.65
    assert names["answers"].shape == (300, 5)
    assert names["by_rate"].losses.shape == (2, 50)
    assert 8 < names["twice"] < 16
    assert names["hops"].shape == (3, 300, 500)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
