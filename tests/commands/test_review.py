import dataclasses
import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import leaking, mild_ridge

import jgnnmi
from jgnnmi.cli.main import main
from jgnnmi.data.graph import fingerprint
from jgnnmi.report.review_facts import ours

MEMBERS = np.arange(600) % 2 == 0


@pytest.fixture(scope="module")
def secret(medium):
    """Every id, class, category and name has the word telltale. One class and one town are rare."""
    towns = np.where(np.arange(600) < 3, 2, np.arange(600) // 7 % 2)
    return dataclasses.replace(
        medium,
        features=np.c_[medium.features.toarray(), np.eye(3)[towns]],
        labels=np.where(np.arange(600) < 4, 3, medium.labels),
        ids=[f"telltale{at}" for at in range(600)],
        class_names=[f"telltale class {at}" for at in range(4)],
        feature_names=[
            *(f"telltale_{at}" for at in range(60)),
            *(f"town=telltale{at}" for at in "abc"),
        ],
        name="telltale",
        schema=None,
    )


def telltale(features, edges, labels):
    weights = np.linalg.solve(
        features.T @ features + np.eye(63), features.T @ np.eye(5)[labels][:, :4]
    )
    return lambda features, edges: 5 * features @ weights


@pytest.fixture(scope="module")
def folders(secret, tmp_path_factory):
    root = tmp_path_factory.mktemp("telltale")
    model = telltale(secret.features[MEMBERS], None, secret.labels[MEMBERS])
    (root / "telltale.txt").write_text("\n".join(secret.ids[MEMBERS]))
    shared = {"report": False, "shadows": 4, "train_name": "telltale"}

    def swapped(features, edges):  # its doubt names the classes
        return model(features, edges)[:, [1, 0, 2, 3]]

    def telltale_unlearning(model, kept, deleted):
        return model

    with warnings.catch_warnings(action="ignore"):
        config = jgnnmi.AuditConfig(attacks="loss", save_scores=True, report=False)
        jgnnmi.audit(secret, root / "telltale.txt", swapped, config, out=root / "audit")
        config = jgnnmi.StudyConfig(
            models={"telltale": telltale},
            attacks={"telltale": jgnnmi.attacks.LiRA()},
            samplers={"telltale": jgnnmi.splits.SAMPLERS["random"]},
            edge_access="all_edges",
            splits=2,
            **shared,
        )
        jgnnmi.study(secret, config, out=root / "study")
        config = jgnnmi.DeletionConfig(max_auc=0.52, **shared)
        jgnnmi.audit_deletion(
            secret, config, train=telltale, unlearn=telltale_unlearning, out=root / "deletion"
        )
        config = jgnnmi.AttributeConfig(attribute="town", report=False)
        jgnnmi.infer_attributes(
            secret, config, members=MEMBERS, model=model, out=root / "attributes"
        )
        config = jgnnmi.PeopleConfig(ids="telltale7", splits=4, max_auc=0.5, **shared)
        jgnnmi.audit_people(secret, config, train=telltale, out=root / "people")
    return [str(root / name) for name in ("audit", "study", "deletion", "attributes", "people")]


def reviewed(folders, out, **gates):
    results = jgnnmi.review(jgnnmi.ReviewConfig(results=folders, **gates), out=out)
    return results, json.loads((out / "review.json").read_text())


def test_no_byte_of_a_review_tells_of_anyone(folders, secret, tmp_path):
    _, review = reviewed(folders, tmp_path / "out")
    files = sorted((tmp_path / "out").iterdir())
    assert [file.name for file in files] == ["review.html", "review.json"]
    assert "telltale class" in Path(folders[0], "doubts.csv").read_text()
    for content in (file.read_bytes() for file in files):
        assert (
            b"telltale" not in content.lower() and fingerprint(secret)[:8].encode() not in content
        )
        assert not re.search(rb"[0-9a-f]{12}", content)
    audit, _, deletion, attribute, people = review["folders"]
    assert audit["inputs_in_doubt"] and audit["needed_attacks_not_run"] == [
        "leave_one_out",
        "stand_in",
    ]
    assert [test["unlearning"]["way"] for test in deletion["tests"]] == ["own", "retrain"]
    assert attribute["tests"][0]["attribute"] == "town"
    assert sum(attribute["tests"][0]["sample"][side] for side in ("members", "non_members")) == 597
    assert not {"seed", "models"} & set(deletion["repeat"]["flags"])
    assert deletion["tests"][0]["attacker"]["model_access"] == "queries"
    assert people["gates"] == []  # one person's verdict is a figure about them


def test_it_gives_the_folders_figures_and_says_what_was_not_tested(folders, tmp_path):
    results, review = reviewed(folders[1:3], tmp_path)
    found, row = review["folders"][0]["tests"][0], jgnnmi.load_results(folders[1]).summary.iloc[0]
    assert list(found["result"]["auc"].values()) == pytest.approx(
        row[["auc", "auc_low", "auc_high"]].tolist(), abs=1e-4
    )
    assert [kind["kind"] for kind in review["kinds_of_attack"] if kind["tested"]] == [
        "membership inference"
    ]
    assert len(review["kinds_of_attack"]) == 6 and len(review["not_tested"]) == 3
    page = (tmp_path / "review.html").read_text()
    assert "claims no compliance" in page and "not themselves differentially private" in page
    assert not results.passed and "<strong>failed</strong>" in page


def test_a_group_under_ten_gets_no_figure(medium, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        config = jgnnmi.AuditConfig(attacks="loss", report=False, max_auc=0.6)
        jgnnmi.audit(medium, np.arange(9), leaking(medium, 0), config, out=tmp_path / "few")
    results, review = reviewed([tmp_path / "few"], tmp_path / "out")
    (folder,) = review["folders"]
    assert folder["gates_withheld"] and not results.passed
    (test,) = folder["tests"]
    assert (
        test["withheld"] and not {"result", "sample", "limit"} & set(test) and not folder["gates"]
    )


def test_it_takes_gates_and_refuses_a_folder_with_other_files(medium, tmp_path, capsys):
    jgnnmi.audit(
        medium,
        MEMBERS,
        mild_ridge(medium.features.toarray()[MEMBERS], None, medium.labels[MEMBERS]),
        jgnnmi.AuditConfig(report=False),
        out=tmp_path / "audit",
    )
    flags = ["review", f"--results={tmp_path}/audit"]
    statuses = [main([*flags, f"--out={tmp_path}/out", f"--max_auc={limit}"]) for limit in (0.5, 1)]
    assert statuses == [1, 0] and main([*flags, f"--out={tmp_path}/audit"]) == 2
    assert "must not be handed over" in capsys.readouterr().err


def test_every_stored_results_folder_can_be_reviewed(tmp_path):
    stored = sorted(
        file.parent for file in (Path(__file__).parents[1] / "stored").rglob("manifest.json")
    )
    _, review = reviewed(stored, tmp_path)
    assert len(review["folders"]) == len(stored) > 2
    assert any(folder["guarantees"] for folder in review["folders"])


def test_only_our_own_words_and_numbers_pass():
    assert (
        ours("noisy_training:0.5:4:4+mine:3,1e+06,Ann,gcn,rounding:Bob")
        == "noisy_training:0.5:4:4+own,1e+06,own,gcn,own"
    )
