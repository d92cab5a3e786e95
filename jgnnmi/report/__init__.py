"""Figures and the page, from saved tables alone.

Each `plot_*` takes `Results` and returns a matplotlib figure, or raises `InputError` if those
results have nothing for it.
"""

from jgnnmi.report.change_plots import plot_changes, plot_tradeoff
from jgnnmi.report.export import to_latex, to_markdown
from jgnnmi.report.membership_plots import (
    plot_advantage,
    plot_calibration,
    plot_gap,
    plot_gap_against_advantage,
    plot_published,
    plot_risk,
    plot_roc,
)
from jgnnmi.report.page import redraw
from jgnnmi.report.privacy_plots import (
    plot_accuracy,
    plot_attack_against_epsilon,
    plot_links,
    plot_predictions,
    plot_verification,
)
from jgnnmi.report.setting_plots import plot_ablations, plot_against
from jgnnmi.report.structure_plots import (
    plot_class_coverage,
    plot_degrees,
    plot_js_divergence,
    plot_kl_divergence,
    plot_log_odds,
)

__all__ = [
    "plot_ablations",
    "plot_accuracy",
    "plot_advantage",
    "plot_against",
    "plot_attack_against_epsilon",
    "plot_calibration",
    "plot_changes",
    "plot_class_coverage",
    "plot_degrees",
    "plot_gap",
    "plot_gap_against_advantage",
    "plot_js_divergence",
    "plot_kl_divergence",
    "plot_links",
    "plot_log_odds",
    "plot_predictions",
    "plot_published",
    "plot_risk",
    "plot_roc",
    "plot_tradeoff",
    "plot_verification",
    "redraw",
    "to_latex",
    "to_markdown",
]
