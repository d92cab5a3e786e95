import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi import AuditConfig, InputError
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.cli.main import main
from jgnnmi.data.tables.members import member_mask
from jgnnmi.data.tables.outputs import as_logits
from jgnnmi.engine import attack_rows

SMALL = ["--demo_nodes=200", "--demo_classes=3", "--demo_features=60", "--noreport"]
MEMBERS = np.arange(200) % 2 == 0


def ridge(features, edges, labels):
    """Reads no edge, and overfits."""
    rows, wanted = features[labels >= 0], np.eye(3)[labels[labels >= 0]]
    weights = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(rows.shape[1]), rows.T @ wanted)
    return lambda features, edges: 5 * features @ weights


@pytest.fixture(scope="module")
def logits(small):
    features = small.features.toarray()
    return ridge(features, None, np.where(MEMBERS, small.labels, -1))(features, None)


def audit(graph, members, model, **settings):
    inputs = {
        k: settings.pop(k) for k in ("train", "shadow_logits", "shadow_members") if k in settings
    }
    config = AuditConfig(**{"attack_epochs": 3, "attack_splits": 1} | settings)
    return jgnnmi.audit(graph, members, model, config, **inputs)


def test_outputs_alone_allow_few_attacks_and_say_what_the_rest_need(small, logits):
    results = audit(small, MEMBERS, logits)
    assert results.summary["attack"].tolist() == [
        "mlp",
        "gap_mlp",
        "loss",
        "leave_one_out",
        "degree",
        "prior",
        "label",
        "features",
    ]
    p = scipy.special.softmax(logits, axis=1)[np.arange(200), small.labels]
    assert results.summary["auc"][2] == pytest.approx(roc_auc_score(MEMBERS, p))
    assert results.tables["attacks"].set_index("attack")["needs"]["lira"] == "shadows"
    with pytest.raises(InputError, match=r"lira needs shadows.*allow mlp, gap_mlp, loss"):
        audit(small, MEMBERS, logits, attacks="lira")


def test_saved_shadows_equal_the_training_function_that_made_them(small, logits):
    features, saved = small.features.toarray(), []

    def train(own, edges, labels):
        saved.append((ridge(own, edges, labels)(features, None), labels >= 0))
        return ridge(own, edges, labels)

    settings = {"attacks": "lira,base,learned", "setting": "transductive"}
    trained = audit(small, MEMBERS, logits, train=train, **settings)
    outputs, members = map(np.array, zip(*saved[:8], strict=True))
    loaded = audit(
        small, MEMBERS, logits, shadow_logits=outputs, shadow_members=members, **settings
    )
    pd.testing.assert_frame_equal(loaded.summary, trained.summary)
    assert trained.summary["auc"][:3].min() > 0.65


def test_saved_shadows_must_not_give_the_members_away(small, logits):
    rng = np.random.default_rng(0)
    design, outputs = rng.random((6, 200)).argsort(axis=0) < 3, rng.normal(size=(5, 200, 3))

    def run(members, masks, **settings):
        saved = {"shadow_logits": outputs, "shadow_members": masks}
        return audit(small, members, lambda *_: outputs[0][::-1], **saved, **settings)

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

    audit(
        sparse,
        [*range(30), 199],
        logits,
        train=train,
        attacks="lira",
        shadows=2,
        setting="inductive",
    )
    assert set(counts) == {(30, 31)}


def test_pandas_inputs_are_read_by_their_index_and_percentages_as_probabilities(small, logits):
    table, mask = (
        each.sample(frac=1, random_state=0) for each in (pd.DataFrame(logits), pd.Series(MEMBERS))
    )
    np.testing.assert_array_equal(as_logits(small, table, "")[0], logits)
    np.testing.assert_array_equal(member_mask(small, mask), MEMBERS)
    percentages = 100 * scipy.special.softmax(logits, axis=1)
    expected = scipy.special.log_softmax(logits, axis=1)
    np.testing.assert_allclose(as_logits(small, percentages, "")[0], expected, atol=1e-9)


def test_ids_are_not_taken_for_comments_nor_a_header_for_an_id(small, tmp_path):
    (tmp_path / "members").write_text('# a comment\n#4\n"#7"\n')
    tagged = dataclasses.replace(small, ids=[f"#{row}" for row in range(200)])
    assert np.flatnonzero(member_mask(tagged, tmp_path / "members")).tolist() == [4, 7]
    pd.Series([7, 4]).to_csv(tmp_path / "members", index=False)
    with pytest.raises(InputError, match="header that pandas writes"):
        member_mask(small, tmp_path / "members")


# test_strong_attacks.py has such tests for these.
SLOW = ("gbase_informed", "guided", "label_only", "averaged", "strongest")
QUICK = [name for name in ATTACKS if name not in SLOW]


def test_no_shadow_attack_sees_the_targets_membership(small, logits, monkeypatch):
    found, figures = [], attack_rows.heldout_advantage
    monkeypatch.setattr(
        attack_rows, "heldout_advantage", lambda s, *rest: found.append(s) or figures(s, *rest)
    )
    names = [name for name in QUICK if ATTACKS[name].fewest_shadows]
    scores = []
    for members in (MEMBERS, np.random.default_rng(0).permutation(MEMBERS)):
        found.clear()
        audit(small, members, lambda *_: logits, train=ridge, attacks=names, shadows=4, layers=1)
        scores.append(found[: len(names)])
    np.testing.assert_array_equal(*scores)


def test_against_a_model_that_ignores_its_training_data_every_attack_is_at_chance(optimised):
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=2500, classes=3, features=20, mean_degree=1))
    rng = np.random.default_rng(0)

    def train(*_):
        weights = rng.normal(size=(20, 3))
        return lambda features, edges: (
            features @ weights + np.bincount(edges[0], minlength=2500)[:, None] * weights[0]
        )

    attacks, members = QUICK, rng.permutation(2500) < 1250
    settings = {"attacks": attacks, "shadows": 4, "scored_share": 0.7, "layers": 1}
    summary = audit(graph, members, train(), train=train, **settings).summary
    assert set(summary["attack"]) == set(attacks)
    assert (summary["auc"] - 0.5).abs().max() < 0.046  # 3.3 standard errors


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
    assert main(["audit", *SMALL, *files, *shadows, f"--out={tmp_path / 'a'}"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    for part in ("What the model adds", "learned: 4 shadows", "read as probabilities"):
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
        audit(small, members, change(logits) if change else logits)


@pytest.mark.parametrize(
    "write",
    [
        lambda table, path: table.to_csv(path),
        lambda table, path: table.to_csv(path, index=False),
        lambda table, path: table.to_csv(path, index=False, header=False, sep="\t"),
        lambda table, path: table[::-1].to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
        lambda table, path: np.savetxt(path, table, header="logits"),
        lambda table, path: path.write_text(
            "My model\r\n\r\n" + table.add_prefix("Class ").to_csv(index_label="Node") + ",,,\n"
        ),
    ],
)
def test_tables_of_logits_as_people_save_them(small, logits, tmp_path, write):
    write(pd.DataFrame(logits), tmp_path / "logits.csv")
    np.testing.assert_allclose(as_logits(small, tmp_path / "logits.csv", "")[0], logits)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b\n0,1.5,\n1,2.5,\n2,3.5,", "3 rows of 2 cells"),
        ("0,73\n0,05\n0,4", "decimal commas between commas"),
        ("a,b\nn/a,1.5\n1,2.5\n2,3.5", "line 2: .*'n/a'"),
    ],
)
def test_a_table_is_not_misread_for_a_lost_column_or_a_bad_first_row(tmp_path, text, message):
    graph = jgnnmi.Graph(features=np.eye(3), labels=[0, 1, 1], edges=[])
    (tmp_path / "logits.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        as_logits(graph, tmp_path / "logits.csv", "")


@pytest.mark.parametrize(
    "text",
    ["4\n7", "\ufeffNode ID\r\n 7 \r\n\r\n4.0\r\n", "My list\nid;\n4;\n7;", '# kept\n"4"\n7'],
)
def test_lists_of_members_as_people_save_them(small, tmp_path, text):
    (tmp_path / "members.csv").write_text(text)
    assert np.flatnonzero(member_mask(small, tmp_path / "members.csv")).tolist() == [4, 7]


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


def test_a_pickled_array_is_refused(small, tmp_path):
    np.save(tmp_path / "logits.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="cannot read"):
        as_logits(small, tmp_path / "logits.npy", "")


def test_the_pytorch_geometric_example():
    pytest.importorskip("torch_geometric", reason="needs the oracle extra: make oracle")
    example = Path(__file__).parents[2] / "examples" / "audit_pyg.py"
    results = runpy.run_path(str(example))["results"]
    auc = results.summary.set_index("attack")["auc"]
    assert auc["learned"] > max(auc["loss"], 0.6)
    assert results.runs["scored_non_members"][0] == 250
