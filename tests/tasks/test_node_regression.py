import numpy as np
import pandas as pd
import pytest
from helpers import aucs
from sklearn.metrics import r2_score, roc_auc_score

import jgnnmi
from jgnnmi.cli.main import main
from jgnnmi.tasks import NodeRegression


@pytest.fixture(scope="module")
def task(small):
    values = 5000 + 1000 * (small.labels + np.random.default_rng(0).normal(size=200) / 3)
    values[:5] = np.nan
    return NodeRegression(small, values)


def ridge(features, edges, values):
    known = ~np.isnan(values)
    rows, mean = features[known], values[known].mean()
    weights = np.linalg.solve(
        rows.T @ rows + 0.5 * np.eye(rows.shape[1]), rows.T @ (values[known] - mean)
    )
    return lambda features, edges: features @ weights + mean


def test_a_gcn_learns_values_in_any_unit_and_leaks_them(task):
    config = jgnnmi.StudyConfig(samplers="random", splits=2, shadows=4, edge_access="all_edges")
    results = jgnnmi.study(task, config)
    assert results.summary["utility"].min() > 0.3 and aucs(results)["learned"] > 0.65
    assert results.tables["task"]["utility"].item() == "R²"


def test_an_audit_matches_scikit_learn_and_hides_values_as_nan(task):
    members, seen = np.arange(200) % 2 == 0, []
    features, known = task.graph.features.toarray(), ~np.isnan(task.values)
    model = ridge(features, None, np.where(members, task.values, np.nan))

    def train(features, edges, values):
        seen.append(values)
        return ridge(features, edges, values)

    config = jgnnmi.AuditConfig(shadows=4, setting="transductive")
    results = jgnnmi.audit(task, members, model, config, train=train)
    guesses, tested = model(features, None), known & ~members
    assert results.summary["utility"][0] == pytest.approx(
        r2_score(task.values[tested], guesses[tested]), abs=1e-4
    )
    wanted = roc_auc_score(members[known], -abs(guesses - task.values)[known])
    assert aucs(results)["loss"] == pytest.approx(wanted, abs=1e-3)
    assert aucs(results)["learned"] > wanted
    assert len(seen) == 4 and all(np.nanmin(v) > 1000 and np.isnan(v).sum() > 95 for v in seen)


def test_the_command_line_reads_a_column_of_numbers(task, tmp_path, capsys):
    values = np.where(np.arange(200) == 9, -1, task.values).round(2)  # -1 is a value like any
    nodes = pd.DataFrame(
        {"id": range(200), "price": values, "rooms": task.graph.features.sum(axis=1)}
    )
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    pd.DataFrame(task.graph.edges, columns=["source", "target"]).to_csv(
        tmp_path / "edges.csv", index=False
    )
    np.save(tmp_path / "guesses.npy", np.nan_to_num(values) + 100 * (np.arange(200) % 2))
    np.save(tmp_path / "members.npy", np.arange(200) % 2 == 0)
    flags = [
        f"--{name}={tmp_path / file}"
        for name, file in {
            "nodes": "nodes.csv",
            "edges": "edges.csv",
            "logits": "guesses.npy",
            "members": "members.npy",
            "out": "out",
        }.items()
    ]
    flags += ["--label_column=price", "--attacks=loss", "--noreport"]
    assert main(["audit", *flags]) == 2
    assert "--task=node_regression" in capsys.readouterr().err
    assert main(["audit", *flags, "--task=node_regression"]) == 0
    results = jgnnmi.load_results(tmp_path / "out")
    assert aucs(results)["loss"] == 1 and results.summary["scored_non_members"].max() == 98
    assert main(["audit", f"--flagfile={tmp_path}/out/run.flags", f"--out={tmp_path}/again"]) == 0


def test_classes_and_private_methods_are_refused(small, task):
    with pytest.raises(jgnnmi.InputError, match="not for node_regression, but for node_class"):
        jgnnmi.study(small, jgnnmi.StudyConfig(task="node_regression"))
    with pytest.raises(jgnnmi.InputError, match="not for node_classification, but for node_regr"):
        jgnnmi.train(task.graph)
    with pytest.raises(jgnnmi.InputError, match="gap_ndp is for node classification"):
        jgnnmi.study(task, jgnnmi.StudyConfig(models="gap_ndp"))
