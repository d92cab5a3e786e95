"""ROC figures, intervals, and the study's analyses of degrees and posteriors."""

from jgnnmi.metrics.degrees import sampled_degree_distribution
from jgnnmi.metrics.posteriors import (
    js_divergence,
    kl_divergence,
    neighbour_divergence,
    true_class_log_odds,
)
from jgnnmi.metrics.traced_roc import advantage, auc, tpr_at_fpr

__all__ = [
    "advantage",
    "auc",
    "js_divergence",
    "kl_divergence",
    "neighbour_divergence",
    "sampled_degree_distribution",
    "tpr_at_fpr",
    "true_class_log_odds",
]
