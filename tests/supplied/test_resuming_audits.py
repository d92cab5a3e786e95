"""An audit is a study of one supplied target, and resumes like one."""

import numpy as np
import pandas as pd
import pytest

import jgnnmi
from jgnnmi.engine import membership

MEMBERS = np.arange(200) % 2 == 0


def ridge(features, edges, labels):
    rows, wanted = features[labels >= 0], np.eye(3)[labels[labels >= 0]]
    weights = np.linalg.solve(rows.T @ rows + np.eye(60), rows.T @ wanted)
    return lambda features, edges: 5 * features @ weights


def audit(graph, out, **settings):
    """Its model knows every label, so the shadows are unlike it."""
    logits = 9 * np.eye(3)[graph.labels] + np.random.default_rng(0).normal(size=(200, 3))
    usual = {"attacks": "lira", "retrainings": 1, "attack_splits": 1, "same_code": True}
    config = jgnnmi.AuditConfig(**usual | settings, report=False, degree_control=False)
    return jgnnmi.audit(graph, MEMBERS, logits, config, train=ridge, out=out)


@pytest.mark.filterwarnings("ignore:the shadows are unlike")
def test_a_resumed_audit_does_only_the_rest_and_keeps_its_doubts(small, tmp_path, monkeypatch):
    whole = audit(small, tmp_path / "whole")
    assert "unlike the model" in " ".join(whole.tables["doubts"]["doubt"])

    scored, piece = [], membership.target_piece

    def counted(task, views, *rest):
        scored.append(views[0].names["split"])
        if scored == [0, 1]:
            raise KeyboardInterrupt
        return piece(task, views, *rest)

    monkeypatch.setattr(membership, "target_piece", counted)
    with pytest.raises(KeyboardInterrupt):
        audit(small, tmp_path / "cut")
    resumed = audit(small, tmp_path / "cut")

    assert scored == [0, 1, 1]
    assert resumed.notes == whole.notes and list(resumed.tables) == list(whole.tables)
    for name, table in whole.tables.items():
        pd.testing.assert_frame_equal(resumed.tables[name], table)
