import jax
import numpy as np
import pytest
from helpers import first_finding, ridge

import jgnnmi
from jgnnmi import DeletionConfig, audit_deletion
from jgnnmi.cli.main import main
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.deletion_draws import deletion_draws
from jgnnmi.engine.targets import Target, Trainer
from jgnnmi.errors import TrainingError
from jgnnmi.methods import GCNMethod
from jgnnmi.methods.unlearning import Unlearned


def by_way(results):
    return results.tables["deletion"].set_index("unlearning")


def unchanged(model, kept, deleted):
    return model


def anew(model, kept, deleted):
    return ridge(*kept)


def test_fine_tuning_leaves_the_deleted_and_training_anew_does_not(wide, tmp_path, undrawn):
    config = DeletionConfig(splits=3, shadows=8, epochs=30, max_auc=0.62, ascent_weight=1)
    results = audit_deletion(wide, config, out=tmp_path)
    ways = by_way(results)
    assert list(ways.index) == ["none", "fine_tune", "gradient_ascent", "retrain"]
    assert ways["auc"]["fine_tune"] > 0.7 and ways["auc"]["retrain"] == pytest.approx(0.5, abs=0.07)
    assert ways["auc_with_older"]["retrain"] > 0.7
    assert ways["cost"].tolist() == pytest.approx([0, 1 / 3, 2 / 3, 1])
    assert (ways["remaining_auc"] > 0.6).all() and (ways["deleted"] == 100).all()
    loss = results.summary.query("attack == 'loss'").set_index("unlearning")["auc"]
    assert loss["none"] > loss["fine_tune"] > loss["gradient_ascent"]
    assert not results.passed and "retrain" not in set(results.tables["gates"]["unlearning"])
    assert "After none: the deleted examples can still be told" in first_finding(tmp_path)[1]
    assert "would have shown an AUC of" in (tmp_path / "report.html").read_text()


def test_a_model_that_is_trained_anew_does_not_depend_on_who_was_deleted(small):
    task, config = jgnnmi.tasks.NodeClassification(small), jgnnmi.StudyConfig()
    splits = [draw.split for draw in deletion_draws(small, config, 2, 0.5, 20)]
    trainer, method = (
        Trainer(task, None),
        Unlearned(GCNMethod(classes=3, epochs=5), "retrain", classes=3),
    )
    cell = Cell("gcn", method, {}, False, trainer.sizes(splits, "inductive"), None, None)
    targets = [Target(cell, split, "inductive", ("the same",)) for split in splits]
    first, second = (
        jax.tree.map(np.asarray, model.weights) for _, model in trainer.trained(targets)
    )
    assert jax.tree.all(jax.tree.map(np.array_equal, first["after"], second["after"]))
    assert not jax.tree.all(jax.tree.map(np.array_equal, first["before"], second["before"]))


def test_edges_are_deleted_too(small):
    config = DeletionConfig(
        task="link_prediction", unlearning="fine_tune", splits=2, shadows=4, epochs=30
    )
    ways = by_way(audit_deletion(small, config))
    assert ways["auc"]["fine_tune"] > 0.6 and ways["auc"]["retrain"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_an_own_function_gets_what_is_kept_and_what_is_deleted(wide, setting):
    seen = []

    def forget(model, kept, deleted):
        rows = [{row.tobytes() for row in f[y >= 0]} for f, _, y in (kept, deleted)]
        seen.append((*map(len, rows), len(rows[0] & rows[1]), len(kept[0])))
        return ridge(*kept)

    config = DeletionConfig(deleted=120, shadows=4, setting=setting, max_auc=0.7)
    results = audit_deletion(wide, config, train=ridge, unlearn=forget)
    assert seen == [(300, 120, 0, 300 if setting == "inductive" else 600)] * 5
    assert results.passed and by_way(results)["auc_with_older"]["forget"] > 0.8


def test_a_function_that_forgets_nothing_fails_the_gate(wide):
    results = audit_deletion(
        wide, DeletionConfig(shadows=4, max_auc=0.7), train=ridge, unlearn=unchanged
    )
    assert not results.passed and by_way(results)["auc"]["unchanged"] > 0.8


def test_a_changed_unlearning_function_is_run_anew(wide, tmp_path):
    config, found = DeletionConfig(shadows=4, shadow_dir=tmp_path), []
    for way in (anew, unchanged):

        def forget(*given, way=way):
            return way(*given)

        with pytest.warns(match="has changed") if found else np.errstate():
            found.append(
                by_way(audit_deletion(wide, config, train=ridge, unlearn=forget))["auc"]["forget"]
            )
    assert found[0] < 0.65 < 0.8 < found[1]


def test_a_training_that_ignores_its_members_clears_nothing(wide):
    model = ridge(wide.features.toarray(), None, wide.labels)
    with pytest.warns(UserWarning, match="even in the model from before"):
        results = audit_deletion(
            wide,
            DeletionConfig(shadows=4, max_auc=0.7),
            train=lambda f, e, y: model,
            unlearn=unchanged,
        )
    assert not results.passed


def test_twenty_real_deletions_show_only_a_large_leak(wide, tmp_path, undrawn):
    members, deleted = np.arange(600) < 300, np.arange(280, 300)
    model = ridge(wide.features.toarray()[:280], None, wide.labels[:280])
    results = audit_deletion(
        wide,
        DeletionConfig(shadows=4, max_auc=0.55),
        train=ridge,
        unlearn=anew,
        members=members,
        deleted=deleted,
        model=model,
        out=tmp_path,
    )
    way = by_way(results).loc["anew"]
    assert (way["deleted"], way["never_seen"], way["is_real"]) == (20, 200, True)
    assert way["auc_low"] < 0.5 and np.isnan(way["auc_with_older"]) and not results.passed
    page = (tmp_path / "report.html").read_text()
    assert "What 20 deleted examples can show" in page and "would have shown an AUC of 0.7" in page


def test_the_command_line_finds_real_deletions_that_were_not_made(tmp_path):
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=200))
    features, members = graph.features.toarray(), np.arange(600) < 300
    np.save(
        tmp_path / "logits.npy",
        ridge(features[members], None, graph.labels[members])(features, None),
    )
    np.save(tmp_path / "members.npy", members)
    (tmp_path / "deleted.txt").write_text("\n".join(map(str, range(270, 300))))
    flags = [
        f"--{file.partition('.')[0]}={tmp_path / file}"
        for file in ("logits.npy", "members.npy", "deleted.txt", "out")
    ]
    flags += ["--demo_nodes=600", "--demo_classes=3", "--demo_features=200", "--unlearning=none"]
    assert (
        main(["deletion", *flags, "--shadows=4", "--epochs=30", "--max_auc=0.6", "--noreport"]) == 1
    )
    assert by_way(jgnnmi.load_results(tmp_path / "out"))["auc_low"]["none"] > 0.55


def failing(model, kept, deleted):
    raise KeyError("lost")


@pytest.mark.parametrize(
    ("settings", "given", "error", "message"),
    [
        (
            {},
            {"train": ridge, "unlearn": failing},
            TrainingError,
            "unlearning function failed with KeyError",
        ),
        (
            {},
            {"train": ridge, "unlearn": lambda *_: None},
            jgnnmi.InputError,
            "must return a model",
        ),
        ({}, {"unlearn": anew}, jgnnmi.InputError, "needs train"),
        ({"unlearning": "fine_tune"}, {"train": ridge}, jgnnmi.InputError, "a model's own loss"),
        ({"models": "gap_edp"}, {}, jgnnmi.InputError, "no privacy"),
        ({"deleted": 50}, {}, jgnnmi.InputError, "over twice as many"),
        (
            {"unlearning": "none"},
            {"deleted": [], "members": range(99), "model": np.eye(200, 3)},
            jgnnmi.InputError,
            "is empty",
        ),
        ({}, {"deleted": [1, 2]}, jgnnmi.InputError, "both the deleted examples and the model"),
        (
            {},
            {"deleted": [1, 999], "members": range(99), "model": np.eye(200, 3)},
            jgnnmi.InputError,
            r"deleted\[1\].* no node '999'",
        ),
    ],
)
def test_mistakes_are_named(small, settings, given, error, message):
    with pytest.raises(error, match=message):
        audit_deletion(small, DeletionConfig(**settings), **given)
