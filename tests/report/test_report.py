"""The page in a browser, the figures, and users' names in each thing that a report writes."""

import csv
import dataclasses
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_legible, quick_study
from matplotlib.figure import Figure

import jgnnmi
from jgnnmi import InputError, report
from jgnnmi.cli.main import main
from jgnnmi.report.contents import FIGURES
from jgnnmi.report.guarantee_findings import limits_of
from jgnnmi.report.membership_findings import bound_findings, membership_findings
from jgnnmi.report.palette import QUERY_GRAPHS
from jgnnmi.report.selection import NothingToDrawError
from jgnnmi.report.wording import rounded_down

STORED = Path(__file__).parents[1] / "stored"
NAME = "<i id=mine>$x_1$ & \\y|"
CLASSES = ("=1+1", "$\\oops$", "a very long name of a class, with é and 漢")


@pytest.fixture(scope="module")
def folder(small, tmp_path_factory):
    graph = dataclasses.replace(small, name=NAME, class_names=CLASSES)
    out = tmp_path_factory.mktemp("report")
    quick_study(graph, out, samplers="random", attacks="loss", degree_control=True, report=True)
    return out


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_studys_figures_are_saved_and_legible(folder):
    results, drawn = jgnnmi.load_results(folder), set()
    for plot in FIGURES.values():
        try:
            figure = plot(results)
        except NothingToDrawError:
            continue
        assert isinstance(figure, Figure)
        assert_legible(figure)
        drawn.add(plot.__name__.removeprefix("plot_"))
    assert drawn == {
        *("advantage", "gap", "gap_against_advantage", "roc", "risk", "degrees", "class_coverage"),
        *("kl_divergence", "js_divergence", "log_odds", "calibration", "tradeoff"),
    }
    for name in drawn:
        assert (folder / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_a_figure_shows_the_tables_values_in_their_query_graphs_colours(folder):
    results = jgnnmi.load_results(folder)
    (axes,) = report.plot_advantage(results).axes
    cells = results.summary[results.summary["attack"] == "loss"]
    dots = {line.get_color(): line.get_xdata()[0] for line in axes.lines if line.get_ls() == "None"}
    for cell in cells.itertuples():
        assert dots[QUERY_GRAPHS[cell.edge_access]] == cell.advantage
    with pytest.raises(InputError, match="needs a summary table with chance_precision"):
        report.plot_links(results)


def test_the_page_in_a_browser(folder):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    address, asked, complaints = (folder / "report.html").as_uri(), [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)
        images = page.evaluate("[...document.images].map(i => i.naturalWidth > 0 && i.alt != '')")
        assert len(images) >= 20
        assert all(images)
        assert page.inner_text("h1") == f"Membership inference: {NAME}"
        assert page.locator("#mine").count() == 0
        headings = page.locator("h2").all_inner_texts()
        assert (headings[0], headings[-1]) == ("Findings", "Settings and versions")
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for width in (1366, 375):
            page.set_viewport_size({"width": width, "height": 800})
            rightmost = "Math.max(...[...document.querySelectorAll('body *')]"
            assert page.evaluate(rightmost + ".map(e => e.getBoundingClientRect().right))") <= width
    assert [url for url in asked if not url.startswith("data:")] == [address]
    assert complaints == []


def test_names_stay_text_in_latex_markdown_and_spreadsheets(folder):
    table = pd.DataFrame({"a_b": [NAME, "[x]~^%#"], "n": [0.12345, 2500]})
    assert report.to_latex(table).splitlines()[2:6] == [
        r"a\_b & n \\",
        r"\midrule",
        r"\textless{}i id=mine\textgreater{}\$x\_1\$ \& \textbackslash{}y\textbar{} & 0.123 \\",
        r"{[}x]\textasciitilde{}\textasciicircum{}\%\# & 2,500 \\",
    ]
    escaped = r"\<i id=mine\>\$x\_1\$ \& \\y\|"
    assert report.to_markdown(table).splitlines()[2] == f"| {escaped} | 0.123 |"
    assert escaped in (folder / "tables/summary.md").read_text()
    with (folder / "class_coverage.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["class_name"] == "'=1+1"
    coverage = jgnnmi.load_results(folder).tables["class_coverage"]
    assert tuple(coverage["class_name"]) == CLASSES


def test_the_findings_are_computed_from_the_tables(folder):
    results = jgnnmi.load_results(folder)
    best = results.summary[results.summary["attack"] == "loss"].nlargest(1, "auc").iloc[0]
    findings = dict(membership_findings(results))
    assert f"{best['edge_access']}) has an AUC" in findings["How much leaks"]
    interval = f"(95% interval {best['auc_low']:.2f} to {best['auc_high']:.2f})"
    assert f"AUC of {best['auc']:.2f} {interval}" in findings["How much leaks"]
    assert "excludes guessing" in findings["How sure that is"]
    assert "degree control" in findings["How much of it is the model's"]
    assert findings["What guarantee holds"].startswith("None")


def test_a_private_study_sets_its_advantage_beside_the_bounds_that_apply():
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=60))
    grid = {"models": "mlp_dp", "epsilons": 0.02, "setting": "transductive", "epochs": 2}
    grid |= {"edge_access": "all_edges", "attacks": "loss", "train_fractions": 0.5, "splits": 5}
    results = quick_study(graph, **grid, degree_control=True, accountant="rdp")
    bounds = results.tables["bounds"]
    applying = bounds[bounds["applies"]]
    assert set(applying["sampler"]) == {"random"}
    assert not applying["exceeded"].any()
    by_sampler = results.summary.groupby("sampler")["advantage_bound"].min()
    assert by_sampler["random"] == applying["value"].min()
    humphries = applying[applying["bound"] == "humphries"]["value"].iloc[0]
    assert humphries == pytest.approx(math.tanh(0.02), abs=0.003)
    assert pd.isna(by_sampler["snowball"])
    guarantee = dict(membership_findings(results))["What guarantee holds"]
    assert re.search(r"random 50%.* the Gaussian bound of 0.01", guarantee)
    assert "snowball picks a node for its neighbours" in guarantee
    figure = report.plot_attack_against_epsilon(results)
    assert ["no bound applies" in axes.get_title("left") for axes in figure.axes] == [False, True]
    assert_legible(figure)


@pytest.mark.parametrize(
    ("applies", "attack", "control", "words"),
    [
        (True, 0.05, 0, "within the Humphries bound of 0.20, which applies."),
        (True, 0.15, 0, "may be above or within"),
        (True, 0.5, 0, "which applies. Test the mechanism with verify."),
        (False, 0.5, 0.45, "The excess is due to the sampler, not to a broken mechanism"),
        (False, 0.9, 0.45, "The rest is unexplained, and this alone cannot tell"),
        (False, 0.5, 0, "So this alone cannot tell whether the mechanism is broken"),
    ],
)
def test_an_excess_is_blamed_on_the_sampler_only_if_a_control_explains_it(
    applies, attack, control, words
):
    advantage = pd.Series([attack, control])
    bounds = pd.DataFrame(
        {"dataset": "g", "setting": "transductive", "train_fraction": 0.5, "sampler": "snowball"}
        | {"model": "m", "epsilon": 1, "edge_access": "all_edges", "attack": ["loss", "degree"]}
        | {"unit": "node", "bound": "humphries", "value": 0.2, "applies": applies, "reason": "so"}
        | {"heldout_advantage": advantage, "exceeded": advantage - 0.1 > 0.2}
        | {"heldout_advantage_low": advantage - 0.1, "heldout_advantage_high": advantage + 0.1}
    )
    (sentence,) = bound_findings(jgnnmi.Results({"summary": bounds, "bounds": bounds}))
    assert words in sentence


@pytest.mark.parametrize(
    ("stored", "figure"), [("study_format_1", "advantage"), ("train_format_1", "accuracy")]
)
def test_report_draws_a_folder_of_an_earlier_release(stored, figure, tmp_path, capsys):
    folder = shutil.copytree(STORED / stored, tmp_path / "old")
    assert main(["report", f"--out={folder}"]) == 0
    assert capsys.readouterr().out.replace("\n", "").endswith("report.html")
    assert f"figures/{figure}.png" in (folder / "report.html").read_text()
    for path in (STORED / stored).glob("*.*"):
        assert path.read_bytes() == (folder / path.name).read_bytes()


def test_variants_of_one_method_keep_their_whole_names():
    cells = jgnnmi.load_results(STORED / "train_format_1").summary.query("model == 'gap_ndp'")
    for name, values in {"encoder": ["on", "off"], "hops": [1, 2], "max_degree": [5, 200]}.items():
        cells = pd.concat([cells.assign(**{name: value}) for value in values], ignore_index=True)
    results = jgnnmi.Results({"summary": cells})
    figure, ablations = report.plot_accuracy(results), report.plot_ablations(results)
    names = [" ".join(text.get_text().split()) for text in figure.legends[0].texts]
    assert names[-1] == "gap_ndp, hops 2, max_degree 200, encoder off"
    assert len(set(names)) == 8
    assert [axes.get_xlabel() for axes in ablations.axes] == np.repeat(
        ["hops", "max degree", "encoder"], 4
    ).tolist()
    assert_legible(figure)
    assert_legible(ablations)


def test_a_limit_of_some_guarantees_names_their_models():
    limits = limits_of(jgnnmi.load_results(STORED / "train_format_1").tables["guarantees"])
    assert "sage_edp: Features, labels and which nodes were trained on are not protected." in limits
    assert any(limit.startswith("Epsilon is for one model") for limit in limits)


def test_a_lower_bound_is_never_rounded_up():
    assert [rounded_down(x) for x in (0, 0.019, 2.579, 12.39, 129.9)] == [0, 0.01, 2.57, 12.3, 129]


def test_the_commands_workers_draw_the_very_same_files(folder, tmp_path):
    drawn = shutil.ignore_patterns("figures", "report.html")
    again = shutil.copytree(folder, tmp_path / "again", ignore=drawn)
    command = [sys.executable, "-m", "jgnnmi", "report", f"--out={again}"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    for file in (folder / "report.html", *folder.glob("figures/*")):
        assert (again / file.relative_to(folder)).read_bytes() == file.read_bytes()


def test_a_table_for_a_paper_has_chosen_columns_even_decimals_and_intervals():
    table = pd.DataFrame({"model": ["gap_ndp", "gcn"], "runs": [3, 1], "auc": [0.5, 0.9126]})
    table = table.assign(auc_low=[0.481, np.nan], auc_high=[0.52, np.nan], delta=[1e-5, np.nan])
    table = table.assign(epsilon_spent=[1.101, np.inf], epsilon_lower=[3.999, 0.07])
    headings = {"model": "Model", "auc": "AUC %", "runs": "n"}
    assert report.to_latex(table, columns=headings, decimals=2, intervals=True).splitlines()[
        :6
    ] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"Model & AUC \% & n \\",
        r"\midrule",
        r"gap\_ndp & 0.50 (0.48 to 0.52) & 3 \\",
        r"gcn & 0.91 & 1 \\",
    ]
    privacy = ["delta", "epsilon_spent", "epsilon_lower"]
    assert report.to_markdown(table, columns=privacy, decimals=2).splitlines()[2:] == [
        "| 1e-05 | 1.11 | 3.99 |",
        "|  | inf | 0.07 |",
    ]
    assert "low" not in report.to_latex(table.iloc[:, :5], decimals={"auc": 1}, intervals=True)
    for wrong in ({"columns": ["AUC"]}, {"decimals": {"AUC": 2}}):
        with pytest.raises(jgnnmi.InputError, match="no 'AUC'; it has model, runs"):
            report.to_latex(table, **wrong)
