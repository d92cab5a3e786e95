"""`audit`: the attacks that its inputs allow, and the inputs that it refuses."""

import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
from helpers import (
    MEMBERS,
    SMALL,
    default_audit,
    quick_audit,
    ridge,
)
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi import AuditConfig, InputError
from jgnnmi.cli.main import main


@pytest.fixture(scope="module")
def logits(small):
    features = small.features.toarray()
    return ridge(features, None, np.where(MEMBERS, small.labels, -1))(features, None)


def test_outputs_alone_allow_few_attacks_and_say_what_the_rest_need(small, logits):
    results = default_audit(small, logits, attack_splits=1)
    assert results.summary["attack"].tolist() == [
        "mlp",
        "gap_mlp",
        "loss",
        "leave_one_out",
        "stand_in",
        "degree",
        "prior",
        "label",
        "features",
    ]
    p = scipy.special.softmax(logits, axis=1)[np.arange(200), small.labels]
    assert results.summary["auc"][2] == pytest.approx(roc_auc_score(MEMBERS, p))
    assert results.tables["attacks"].set_index("attack")["needs"]["lira"] == "shadows"
    with pytest.raises(InputError, match=r"lira needs shadows.*allow mlp, gap_mlp, loss"):
        quick_audit(small, logits, attacks="lira")


def test_saved_shadows_equal_the_training_function_that_made_them(small, logits):
    features, saved = small.features.toarray(), []

    def train(own, edges, labels):
        saved.append((ridge(own, edges, labels)(features, None), labels >= 0))
        return ridge(own, edges, labels)

    settings = {"attacks": "lira,base,learned", "setting": "transductive"}
    trained = quick_audit(small, logits, train=train, **settings)
    outputs, members = map(np.array, zip(*saved[:8], strict=True))
    loaded = quick_audit(small, logits, shadow_logits=outputs, shadow_members=members, **settings)
    pd.testing.assert_frame_equal(loaded.summary, trained.summary)
    assert trained.summary["auc"][:3].min() > 0.65


def test_saved_shadows_must_not_give_the_members_away(small, logits):
    rng = np.random.default_rng(0)
    design, outputs = rng.random((6, 200)).argsort(axis=0) < 3, rng.normal(size=(5, 200, 3))

    def run(members, masks, **settings):
        saved = {"shadow_logits": outputs, "shadow_members": masks}
        return quick_audit(small, lambda *_: outputs[0][::-1], members, **saved, **settings)

    with pytest.raises(InputError, match="shadow 0 has the model's own members"):
        run(design[0], design[:5])
    with pytest.raises(InputError, match=r"learned needs .* independently.*allow .*lira"):
        run(design[0], design[1:], attacks="learned")
    assert run(MEMBERS, design[1:], attacks="learned").summary["queries"][0] == 1


def test_shadows_get_as_many_labels_as_the_model(small, logits):
    sparse = dataclasses.replace(small, labels=np.where(np.arange(200) < 60, small.labels, -1))
    counts = []

    def train(features, edges, labels):
        counts.append(((labels >= 0).sum(), len(labels)))
        return ridge(features, edges, labels)

    quick_audit(
        sparse,
        logits,
        [*range(30), 199],
        train=train,
        attacks="lira",
        shadows=2,
        setting="inductive",
    )
    assert set(counts) == {(30, 31)}


def test_risk_stands_under_the_users_own_ids(small, logits, tmp_path):
    ids = ["=1+1", "007", "NA", *(f"n{row}" for row in range(3, 200))]
    named, members = dataclasses.replace(small, ids=ids), ids[:100]
    jgnnmi.audit(
        named, members[::-1], logits, AuditConfig(attacks="loss", report=False), out=tmp_path
    )
    assert jgnnmi.load_results(tmp_path).tables["risk"]["node"].tolist() == members
    assert ",'=1+1," in (tmp_path / "risk.csv").read_text()


def test_the_command_trains_built_in_shadows_and_can_be_repeated(logits, tmp_path, capsys):
    np.save(tmp_path / "p.npy", scipy.special.softmax(logits, axis=1))
    np.savetxt(tmp_path / "members.txt", np.flatnonzero(MEMBERS))
    files = [f"--logits={tmp_path / 'p.npy'}", f"--members={tmp_path / 'members.txt'}"]
    shadows = ["--models=gcn", "--hidden=8", "--epochs=30", "--shadows=2", "--attacks=lira"]
    assert main(["audit", *SMALL, "--noreport", *files, *shadows, f"--out={tmp_path / 'a'}"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    for part in ("What the model adds", "learned: at least 4 shadows", "read as probabilities"):
        assert part in printed
    assert main(["audit", f"--flagfile={tmp_path / 'a/run.flags'}", f"--out={tmp_path / 'b'}"]) == 0
    assert (tmp_path / "a/summary.csv").read_text() == (tmp_path / "b/summary.csv").read_text()
    assert main(["audit", *files]) == 2


@pytest.mark.parametrize(
    ("members", "change", "message"),
    [
        (MEMBERS, lambda z: z[:100], r"shape \(100, 3\), not \(200, 3\)"),
        (MEMBERS, lambda z: z[:, 0], r"shape \(200, 1\), and is no known form"),
        (MEMBERS, lambda z: np.where(z == z[7, 1], np.nan, z), "nan in row 7, column 1"),
        (MEMBERS, lambda z: lambda *_: "text", "array of numbers"),
        (MEMBERS, lambda z: lambda *_: (z, z[:, :2]), "array of numbers"),
        (MEMBERS, lambda z: np.eye(3)[z.argmax(1)] * (z != z[7]), "row 7 sums to 0"),
        ([0, 200], None, r"members\[1\]: demo has no node '200'"),
        ([0, -1], None, "no node '-1'"),
        ([3, 3], None, "listed twice"),
        (MEMBERS.astype(int), None, "0/1 mask"),
        (MEMBERS[:50], None, "mask of 200 nodes"),
        (range(200), None, "no non-members"),
        ([], None, "no members"),
    ],
)
def test_bad_inputs_are_refused(small, logits, members, change, message):
    with pytest.raises(InputError, match=message):
        quick_audit(small, change(logits) if change else logits, members)


@pytest.mark.parametrize(
    ("words", "write"),
    [
        (("train", "val", "test"), {"index": False}),
        (("Train", "Validation", "Test"), {"sep": ";", "encoding": "utf-8-sig"}),
        (("training", "dev", "testing"), {"index": False, "header": False}),
        (("train", "valid", ""), {"index": False}),
    ],
)
def test_one_file_of_splits_gives_three_groups(small, logits, tmp_path, words, write):
    held_out, file = np.arange(200) % 10 == 1, tmp_path / "split.csv"
    table = pd.DataFrame(
        {"id": range(200), "split": np.select([MEMBERS, held_out], words[:2], words[2])}
    )
    table[::-1].to_csv(file, **write)
    table[held_out].to_csv(tmp_path / "own.csv", index=False)
    p = scipy.special.softmax(logits, axis=1)[np.arange(200), small.labels]
    for members, validation in [
        (file, None),
        (file, file),
        (MEMBERS, file),
        (MEMBERS, tmp_path / "own.csv"),
    ]:
        config = AuditConfig(attacks="loss", degree_control=False)
        (run,) = (
            jgnnmi.audit(small, members, logits, config, validation=validation)
            .runs[:1]
            .itertuples()
        )
        assert (run.scored_members, run.scored_non_members) == (100, 80)
        assert run.auc == pytest.approx(roc_auc_score(MEMBERS[~held_out], p[~held_out]))


def test_the_pytorch_geometric_example():
    pytest.importorskip("torch_geometric", reason="needs the oracle extra: make oracle")
    example = Path(__file__).parents[2] / "examples" / "audit_pyg.py"
    results = runpy.run_path(str(example))["results"]
    auc = results.summary.set_index("attack")["auc"]
    assert auc["learned"] > max(auc["loss"], 0.6)
    assert results.runs["scored_non_members"][0] == 250
