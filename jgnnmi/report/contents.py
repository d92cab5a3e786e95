"""What a report holds: each command's findings and tables, and the figures in their order."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jgnnmi.report import change_findings as changes
from jgnnmi.report import (
    change_plots,
    membership_plots,
    privacy_plots,
    setting_plots,
    structure_plots,
)
from jgnnmi.report import evidence_findings as evidence
from jgnnmi.report import guarantee_findings as privacy
from jgnnmi.report import terminal_tables as terminal
from jgnnmi.report.link_findings import link_findings
from jgnnmi.report.membership_findings import membership_findings
from jgnnmi.report.terms import ATTRIBUTE_TERMS, DELETION_TERMS, LINK_TERMS, TERMS, terms_of
from jgnnmi.report.verdict import membership_in_short
from jgnnmi.report.wording import Findings
from jgnnmi.results.tables import Results


class Contents(NamedTuple):
    """What the page and the terminal say of one command's results."""

    title: str
    tables: Callable[[Results], terminal.Tables]  # the terminal's; the page has all of `TABLES`
    findings: Callable[[Results], Findings]  # what the page opens with
    details: Callable[[Results], Findings] = lambda _: iter(())
    legend: str = ""  # printed under the terminal's tables
    terms: Mapping[str, str] = TERMS
    has_figures: bool = True


_STUDY = Contents(
    "Membership inference",
    terminal.study_tables,
    membership_in_short,
    membership_findings,
    legend="Controls such as degree, popularity, size, features and blind never read the target.",
)
COMMANDS = {
    "study": _STUDY,
    "audit": _STUDY._replace(title="Audit of a model"),
    "reproduce": Contents(
        "The published study, reproduced", terminal.reproduction_tables, membership_findings
    ),
    "harden": Contents(
        "Hardening a model",
        terminal.hardening_tables,
        changes.hardening_in_short,
        changes.hardening_findings,
        legend="AUC and TPR are the strongest attack's, and the change is from the search. A "
        "confirmed row is from fresh splits and stronger attacks, so compare it only with another.",
    ),
    "compare": Contents(
        "A comparison",
        terminal.comparison_tables,
        changes.comparison_in_short,
        changes.comparison_findings,
    ),
    "train": Contents(
        "Accuracy and privacy",
        terminal.training_tables,
        privacy.training_findings,
        legend="The column saved_model in summary.csv names each row's model.",
    ),
    "predict": Contents("Predictions", terminal.prediction_tables, privacy.prediction_findings),
    "calibrate": Contents(
        "Calibration",
        terminal.calibration_tables,
        privacy.calibration_findings,
        legend="These figures are rounded. Take the noise to use from --json.",
    ),
    "links": Contents(
        "Link inference",
        terminal.link_tables,
        link_findings,
        legend="The control features reads no model.",
        terms=LINK_TERMS,
    ),
    "deletion": Contents(
        "Deletion",
        evidence.deletion_tables,
        evidence.deletion_findings,
        legend="The cost is a share of one training.",
        terms=DELETION_TERMS,
    ),
    "attributes": Contents(
        "Attribute inference",
        evidence.attribute_tables,
        evidence.attribute_findings,
        terms=ATTRIBUTE_TERMS,
        has_figures=False,
    ),
    "people": Contents(
        "Some people's risk", evidence.people_tables, evidence.people_findings, has_figures=False
    ),
    "verify": Contents(
        "A test of a privacy claim",
        terminal.verification_tables,
        privacy.verification_findings,
        legend="A gaussian bound assumes a Gaussian trade-off curve; runs.csv has the general one.",
    ),
}
_GAP_PAPER = Contents(
    "The GAP paper, reproduced",
    terminal.gap_paper_tables,
    privacy.gap_paper_findings,
    legend="summary.csv has every budget of Figure 6, and grid.csv every choice of settings.",
)


def contents_of(command: str, results: Results) -> Contents:
    contents = _GAP_PAPER if "table_2" in results.tables else COMMANDS[command]
    if "task" not in results.tables:
        return contents
    task = results.tables["task"].iloc[0]
    title = f"{contents.title}, {task['task'].replace('_', ' ')}"
    return contents._replace(title=title, terms=terms_of(task, contents.terms))


# A figure's caption is its function's docstring.
FIGURES = {
    "Accuracy against leakage": change_plots.plot_tradeoff,
    "What each change does": change_plots.plot_changes,
    "Advantage": membership_plots.plot_advantage,
    "Advantage against epsilon": privacy_plots.plot_attack_against_epsilon,
    "Generalisation gap": membership_plots.plot_gap,
    "Gap against advantage": membership_plots.plot_gap_against_advantage,
    "Ours against the published cells": membership_plots.plot_published,
    "ROC curves": membership_plots.plot_roc,
    "Who is at risk": membership_plots.plot_risk,
    "Calibration of the probabilities": membership_plots.plot_calibration,
    "Degrees under sampling": structure_plots.plot_degrees,
    "Coverage of the classes": structure_plots.plot_class_coverage,
    "What edges do to a posterior": structure_plots.plot_kl_divergence,
    "How similar neighbours' posteriors are": structure_plots.plot_js_divergence,
    "Confidence in the true class": structure_plots.plot_log_odds,
    "Accuracy against epsilon": privacy_plots.plot_accuracy,
    "Ablations": setting_plots.plot_ablations,
    "Link inference": privacy_plots.plot_links,
    "Lower bounds on epsilon": privacy_plots.plot_verification,
    "Predicted classes": privacy_plots.plot_predictions,
}
# The first of these that can be drawn stands beside the verdict.
LEADING = ("tradeoff", "changes")
# These compare data sets. The others are drawn for each data set apart.
ACROSS_DATASETS = (membership_plots.plot_gap_against_advantage, membership_plots.plot_published)

# The columns of the settings stand at `variant`.
_NAMES = (
    "source results dataset setting train_fraction sampler model epsilon variant edge_access "
    "person attack chosen blind_of check "
)

# Each table's heading, and those of its columns that a reader gets, after the names of its cells.
TABLES = {
    name: (heading, (_NAMES + columns).split())
    for name, heading, columns in [
        (
            "table_2",
            "The paper's Table 2",
            "stand_in chosen_hops chosen_max_degree test_acc test_acc_low test_acc_high "
            "published_test_acc test_acc_difference",
        ),
        (
            "summary",
            "Results",
            "chosen_hops chosen_max_degree "
            "train_acc test_acc utility majority_acc balanced_acc gap advantage "
            "published_advantage null_advantage baseline_auc auc tpr_at_1pct auc_change canary_auc "
            "effect stage recommended precision chance_precision same_class_auc "
            "same_class_tpr_at_1pct verdict epsilon_lower bound confidence "
            "trials cached epsilon_spent imputation_auc non_member_auc "
            "lead leak leak_low leak_high",
        ),
        (
            "deletion",
            "Each way of unlearning",
            "auc auc_low auc_high tpr_at_1pct test_acc utility cost auc_with_older remaining_auc",
        ),
        ("worst_off", "The worst off", "group people auc auc_low auc_high tpr_at_1pct"),
        ("planted", "A planted leak", "auc found"),
        ("gates", "Gates", "figure value limit passed reason"),
        ("confirmation", "On fresh splits", "test_acc auc auc_low auc_high tpr_at_1pct"),
        ("canaries", "Canaries", "kind nodes auc auc_low auc_high"),
        (
            "retrained",
            "Other trainings",
            "trainings auc_min auc_max tpr_at_1pct_min tpr_at_1pct_max",
        ),
        (
            "agreement",
            "Difference from the paper",
            "figure cells mean_absolute_difference largest_absolute_difference",
        ),
        (
            "added",
            "What the model adds to the controls",
            "strongest_attack added_advantage added_advantage_low added_advantage_high added_auc",
        ),
        ("over_bound", "Over the degree bound", "verdict claimed_epsilon epsilon_lower bound"),
        ("controls", "Controls", "advantage null_advantage auc"),
        ("bounds", "Bounds on the advantage", "heldout_advantage bound value applies reason"),
        ("exchangeability", "Exchangeability", "exchangeable reason"),
        (
            "sampling",
            "Sampled graphs",
            "train_share train_degree train_degree_std graph_degree hub_bias classes_covered",
        ),
        ("degrees", "The paper's Table II", "train_degree train_degree_std published_train_degree"),
        (
            "guarantees",
            "Guarantees",
            "unit end_to_end delta epsilon_spent epsilon_joint module noise_std module_epsilon",
        ),
        ("attacks", "What the inputs allow", "allowed needs"),
    ]
}
