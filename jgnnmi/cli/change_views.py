"""`harden` and `compare`, for the terminal."""

from pathlib import Path

from jgnnmi.cli.terminal import (
    dataset_title,
    number,
    rows_of,
    show_cautions,
    show_findings,
    show_footer,
    show_table,
    with_interval,
)
from jgnnmi.report import change_findings as findings
from jgnnmi.results.tables import Results

_HARDENING_LEGEND = (
    "AUC and TPR (at 1% FPR) are the strongest attack's, and Change is the AUC's in the search. "
    "* is from fresh splits and stronger attacks, so it compares only with another *."
)


def show_hardening(results: Results, out: Path) -> None:
    show_cautions(results)
    rows = (
        [
            cell.defence.replace("+", " +") + " *" * (cell.stage == "confirmed"),
            "recommended" if cell.recommended else cell.effect,
            *(number(value, 3) for value in (cell.test_acc, cell.auc, cell.tpr_at_1pct)),
            with_interval(cell.auc_change, cell.auc_change_low, cell.auc_change_high),
        ]
        for cell in rows_of(results.summary)
    )
    header = ["Defence", "Effect", "Test", "AUC", "TPR", "Change"]
    show_table(dataset_title(results.summary.iloc[0]), header, rows, text_columns=2)
    show_findings([*findings.hardening_in_short(results), *findings.hardening_findings(results)])
    show_footer([_HARDENING_LEGEND], results, out)


def show_comparison(results: Results, out: Path) -> None:
    for name, cells in results.summary.groupby("results", sort=False):
        rows = (
            [
                f"{cell['model']}\n{cell['sampler']}, {cell['edge_access']}",
                cell["attack"],
                cell["effect"],
                *(
                    with_interval(*(cell[f"{figure}_change{end}"] for end in ("", "_low", "_high")))
                    for figure in ("auc", "tpr_at_1pct", "test_acc")
                ),
            ]
            for cell in cells.to_dict("records")
        )
        header = ["Model", "Attack", "Effect", "AUC", "TPR", "Test"]
        show_table(f"{name} less {cells['baseline'].iloc[0]}", header, rows, text_columns=3)
    show_findings([*findings.comparison_in_short(results), *findings.comparison_findings(results)])
    show_footer([], results, out)
