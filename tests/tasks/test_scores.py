import numpy as np
import pandas as pd
import pytest
from helpers import aucs, first_finding
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi.cli.main import main


def models(boost, count=600):
    """Nine, whose scores show how easy each example is far more than its membership."""
    rng = np.random.default_rng(0)
    members = rng.random((9, count)) < 0.5
    return members, 3 * rng.normal(size=count) + boost * members + rng.normal(
        size=members.shape
    ) / 2


def audited(members, scores, **settings):
    shadows = {"shadow_scores": scores[1:], "shadow_members": members[1:]}
    return jgnnmi.audit_scores(members[0], scores[0], jgnnmi.AuditConfig(**settings), **shadows)


def test_shadows_find_what_the_score_alone_hides_on_any_scale():
    members, scores = models(1.5)
    found = aucs(audited(members, scores))
    assert found["loss"] == pytest.approx(roc_auc_score(members[0], scores[0]))
    assert found["loss"] < 0.7 < 0.9 < min(found["lira"], found["learned"])
    assert aucs(audited(members, -np.exp(-scores), attacks="lira"))["lira"] == pytest.approx(
        found["lira"]
    )


def test_only_shadows_can_clear_a_model(tmp_path, undrawn):
    members, scores = models(0)
    assert audited(members, scores, max_auc=0.6).passed
    alone = jgnnmi.audit_scores(
        members[0], scores[0], jgnnmi.AuditConfig(max_auc=0.6), out=tmp_path
    )
    assert not alone.passed and "No verdict can be given" in first_finding(tmp_path)[1]


def test_a_loss_without_its_minus_is_a_doubt():
    members, scores = models(4)
    with pytest.warns(UserWarning, match="give a loss with a minus"):
        assert not jgnnmi.audit_scores(
            members[0], -scores[0], jgnnmi.AuditConfig(max_auc=0.6)
        ).passed


def test_the_command_line_matches_ids_and_keeps_small_differences(tmp_path):
    members, scores = models(4)
    table = pd.DataFrame({"ID": [f"p{at}" for at in range(600)], "Score": 1 + scores[0] * 1e-10})
    (tmp_path / "scores.csv").write_text(
        "My model\n\n" + table[::-1].to_csv(index=False, sep=";", decimal=",")
    )
    (tmp_path / "members.txt").write_text("\n".join(table["ID"][members[0]]))
    files = {"scores": "scores.csv", "members": "members.txt", "out": "out"}
    assert main(["audit", "--noreport", *(f"--{k}={tmp_path / v}" for k, v in files.items())]) == 0
    results = jgnnmi.load_results(tmp_path / "out")
    assert aucs(results)["loss"] == pytest.approx(roc_auc_score(members[0], scores[0]))
    assert set(results.tables["risk"]["example"]) == set(table["ID"][members[0]])


@pytest.mark.parametrize(
    ("scores", "shadows", "message"),
    [
        (np.zeros((600, 2)), None, "one number for each example"),
        (np.r_[np.nan, np.zeros(599)], None, "finite"),
        (np.zeros(600), np.zeros((4, 599)), r"shape \(shadows, 600\)"),
        (np.zeros(599), None, "mask of 599"),
    ],
)
def test_bad_scores_are_refused(scores, shadows, message):
    members, _ = models(0)
    given = {} if shadows is None else {"shadow_scores": shadows, "shadow_members": members[1:5]}
    with pytest.raises(jgnnmi.InputError, match=message):
        jgnnmi.audit_scores(members[0], scores, **given)


@pytest.mark.parametrize(
    ("last", "message"), [("Total,1.5", "row of totals"), ('c,"1,234"', "no finite number")]
)
def test_a_doubtful_row_of_scores_is_refused(tmp_path, last, message):
    (tmp_path / "scores.csv").write_text(f"id,score\na,0.5\nb,1\n{last}\n")
    with pytest.raises(jgnnmi.InputError, match=message):
        jgnnmi.audit_scores(["a"], tmp_path / "scores.csv")


def test_series_and_frames_are_matched_by_their_labels():
    members, scores = models(1.5)
    order, config = (
        np.random.default_rng(0).permutation(600),
        jgnnmi.AuditConfig(attacks="loss,lira"),
    )
    shadows = {
        "shadow_scores": pd.DataFrame(scores[1:]),
        "shadow_members": pd.DataFrame(members[1:])[order[::-1]],
    }
    found = jgnnmi.audit_scores(
        pd.Series(members[0]), pd.Series(scores[0])[order], config, **shadows
    )
    assert dict(aucs(found)) == pytest.approx(
        dict(aucs(audited(members, scores, attacks="loss,lira")))
    )
