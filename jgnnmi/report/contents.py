"""What a report holds: its title and findings by command, and its figures and tables in order."""

from typing import Any

from jgnnmi.report import change_findings as changes
from jgnnmi.report import change_plots, leakage_plots, privacy_plots, structure_plots
from jgnnmi.report import guarantee_findings as privacy
from jgnnmi.report.first_screen import links_in_short, membership_in_short
from jgnnmi.report.membership_findings import membership_findings

# Each command's title, the findings of its first screen, and any that follow in more detail.
COMMANDS: dict[str, tuple[Any, ...]] = {
    "study": ("Membership inference", membership_in_short, membership_findings),
    "reproduce": ("The published study, reproduced", membership_findings),
    "audit": ("Audit of a model", membership_in_short, membership_findings),
    "harden": ("Hardening a model", changes.hardening_in_short, changes.hardening_findings),
    "compare": ("A comparison", changes.comparison_in_short, changes.comparison_findings),
    "train": ("Accuracy and privacy", privacy.training_findings),
    "predict": ("Predictions", privacy.prediction_findings),
    "links": ("Link inference", links_in_short),
    "verify": ("A test of a privacy claim", privacy.verification_findings),
}

# A figure's caption is its function's docstring.
FIGURES = {
    "Accuracy against leakage": change_plots.plot_tradeoff,
    "What each change does": change_plots.plot_changes,
    "Advantage": leakage_plots.plot_advantage,
    "Advantage against epsilon": privacy_plots.plot_attack_against_epsilon,
    "Generalisation gap": leakage_plots.plot_gap,
    "Gap against advantage": leakage_plots.plot_gap_against_advantage,
    "Ours against the published cells": leakage_plots.plot_published,
    "ROC curves": leakage_plots.plot_roc,
    "Who is at risk": leakage_plots.plot_risk,
    "Calibration of the probabilities": leakage_plots.plot_calibration,
    "Degrees under sampling": structure_plots.plot_degrees,
    "Coverage of the classes": structure_plots.plot_class_coverage,
    "What edges do to a posterior": structure_plots.plot_kl_divergence,
    "How alike neighbours' posteriors are": structure_plots.plot_js_divergence,
    "Confidence in the true class": structure_plots.plot_log_odds,
    "Accuracy against epsilon": privacy_plots.plot_accuracy,
    "Ablations": privacy_plots.plot_ablations,
    "Link inference": privacy_plots.plot_links,
    "Lower bounds on epsilon": privacy_plots.plot_verification,
    "Predicted classes": privacy_plots.plot_predictions,
}
# The first of these that can be drawn stands on the first screen.
LEADING = ("tradeoff", "changes")
# These compare data sets. The others are drawn for each data set apart.
ACROSS_DATASETS = (leakage_plots.plot_gap_against_advantage, leakage_plots.plot_published)

# The columns of the settings stand at `variant`.
_NAMES = (
    "source results dataset setting train_fraction sampler model epsilon variant edge_access "
    "attack chosen blind_of check "
)

# Each table's heading, and those of its columns that a reader gets, after the names of its cells.
TABLES = {
    name: (heading, (_NAMES + columns).split())
    for name, heading, columns in [
        (
            "summary",
            "Results",
            "train_acc test_acc utility majority_acc balanced_acc gap advantage "
            "published_advantage null_advantage baseline_auc auc tpr_at_1pct auc_change canary_auc "
            "effect stage recommended precision chance_precision same_class_auc "
            "same_class_tpr_at_1pct  verdict epsilon_lower bound confidence "
            "trials cached epsilon_spent",
        ),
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
