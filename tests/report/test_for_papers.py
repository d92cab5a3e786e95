"""Figures with every line, tables for LaTeX, and what a notebook shows."""

import warnings

import pandas as pd
import pytest
import rich.console
from helpers import STORED, assert_legible
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import jgnnmi
from jgnnmi import InputError, report
from jgnnmi.engine.progress import progress_bars
from jgnnmi.results.variants import labelled


def varied(stored, query, **settings):
    """Stored results with copies of some rows, in which `test_acc` and `auc` count the copies."""
    cells = jgnnmi.load_results(STORED / stored).summary.query(query)
    for name, values in settings.items():
        cells = pd.concat([cells.assign(**{name: value}) for value in values], ignore_index=True)
    counts = (1 + cells.index) / 100
    cells = cells.assign(test_acc=counts, **({"auc": counts} if "auc" in cells else {}))
    return jgnnmi.Results({"summary": cells, "settings": cells[["model", *settings]]})


def points(figure):
    lines = (line for axes in figure.axes for line in axes.lines if line.get_marker() != "None")
    return sorted(round(y, 6) for line in lines for y in line.get_ydata())


@pytest.mark.parametrize("as_saved", [lambda results: results, labelled])
def test_the_ablations_have_every_row(as_saved):
    results = varied("train_format_1", "model == 'gap_ndp'", hops=[1, 2], encoder=["on", "off"])
    figure = report.plot_ablations(as_saved(results))
    assert [axes.get_xlabel() for axes in figure.axes] == ["hops"] * 2 + ["encoder"] * 2
    assert points(figure) == sorted(2 * list(range(1, len(results.summary) + 1)))
    assert len({axes.get_title("left") for axes in figure.axes}) == 4
    assert_legible(figure)


@pytest.mark.parametrize(
    "models",
    [
        ["gap_inf", "gap_edp", "gap_ndp"],
        ["gap_edp", "gap_edp_wide", "gap_edp_deep", "gap_edp_thin"],
        [f"a model whose name is long, and {kind} only in its middle" for kind in ("this", "that")],
    ],
)
def test_each_line_of_the_accuracy_figure_has_a_legend_entry_of_its_own(models):
    results = varied("train_format_1", "model == 'gap_ndp'", model=models)
    (legend,) = report.plot_accuracy(jgnnmi.Results({"summary": results.summary})).legends
    looks = {(line.get_color(), line.get_linestyle()) for line in legend.legend_handles}
    assert len(looks) == len({text.get_text() for text in legend.texts}) == len(models)


def test_any_setting_is_an_axis():
    results = varied("study_format_1", "model == model.iloc[0]", weight_decay=[0.1, 0.0, 5e-4])
    figure = report.plot_against(results, "weight_decay")
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["0", "0.0005", "0.1"]
    assert points(figure) == sorted(results.summary["auc"].round(6))
    assert_legible(figure)
    assert report.plot_against(results, "edge_access", "test_acc").axes[0].get_ylabel()
    with pytest.raises(InputError, match="these do: dataset"):
        report.plot_against(results, "depth")


def test_a_pivot_table_keeps_its_index_and_headings():
    cells = pd.DataFrame(
        {"model": ["a_1", "b"] * 2, "epsilon": [1, 1, 4, 4], "auc": [0.5, 0.6, 0.7, 0.8]}
    )
    flat = cells.pivot_table(index="model", columns="epsilon", values="auc")
    assert report.to_latex(flat, decimals=2).splitlines()[2:5:2] == [
        r"model & 1 & 4 \\",
        r"a\_1 & 0.50 & 0.70 \\",
    ]
    levels = cells.pivot_table(index="model", columns="epsilon", values=["auc"])
    for decimals in (None, 1):
        lines = report.to_latex(levels, decimals=decimals).splitlines()
        assert lines[2:4] + lines[6:7] == [
            r"model & auc & auc \\",
            r" & 1 & 4 \\",
            r"b & 0.6 & 0.8 \\",
        ]
    assert report.to_markdown(levels).startswith("| model | auc, 1 | auc, 4 |")
    assert report.to_markdown(cells[2:]).startswith("| model | epsilon | auc |")


def test_mathematics_is_kept_only_when_asked_for():
    table = pd.DataFrame({r"$\epsilon_1$ in %": ["$5"]})
    assert r"$\epsilon_1$ in \% \\" in report.to_latex(table, mathematics=True)
    assert r"\$5 \\" in report.to_latex(table, mathematics=True)
    assert r"\$\textbackslash{}epsilon\_1\$" in report.to_latex(table)


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setattr(rich.console, "_is_jupyter", lambda: True)
    yield InteractiveShell.instance()
    InteractiveShell.clear_instance()


def test_a_notebook_shows_a_short_table_and_the_figure(notebook):
    stored = jgnnmi.load_results(STORED / "study_format_1")
    results = jgnnmi.Results(stored.tables, ("<script> & a doubt",))
    shown, _ = notebook.display_formatter.format(results)
    assert len(shown["text/plain"]) < 4000 and "<script> & a doubt" in shown["text/plain"]
    assert "<th>auc</th>" in shown["text/html"] and "<script>" not in shown["text/html"]
    shown, _ = notebook.display_formatter.format(report.plot_advantage(results))
    assert shown["image/png"]


def test_a_notebook_gets_a_bar_without_widgets(notebook):
    with (
        warnings.catch_warnings(action="error"),
        capture_output() as captured,
        progress_bars(True) as new_bar,
    ):
        advance = new_bar("targets", 2)
        advance(), advance()
    text = captured.outputs[-1].data["text/plain"]
    assert "targets" in text and "2/2" in text
