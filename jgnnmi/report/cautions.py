"""What a reader must know before any figure: why a low one, or a high one, may mislead."""

from collections.abc import Iterator

import pandas as pd

from jgnnmi.report.labels import VIEW, counted, groups, target_name
from jgnnmi.results.tables import Results, is_control
from jgnnmi.results.variants import labelled
from jgnnmi.splits.exchangeability import LEVEL

HEADING = "Read this first"

_MOST_NAMED = 3
_CLEAR = 1.25  # times half the width of a 95% interval, so that luck raises few alarms


def cautions(results: Results) -> list[str]:
    results = labelled(results)
    doubts = results.tables["doubts"]["doubt"] if "doubts" in results.tables else ()
    doubted = [f"The inputs are in doubt: {doubt}." for doubt in doubts]
    return [
        *_guessing(results.summary),
        *doubted,
        *_unlike_members(results),
        *_unlike_features(results.summary),
    ]


def _guessing(summary: pd.DataFrame) -> Iterator[str]:
    if "target_at_chance" not in summary:
        return
    if "blind_of" in summary:
        summary = summary[summary["blind_of"] == ""]
    if "recommended" in summary:  # a search drops its other candidates for that
        summary = summary.iloc[:1]
    names = [name for name in VIEW if name in summary]
    targets = summary.dropna(
        subset="utility" if "utility" in summary else "majority_acc"
    ).drop_duplicates(names)
    guessing = targets[targets["target_at_chance"]]
    for _, row in guessing.head(_MOST_NAMED).iterrows():
        if pd.isna(row["majority_acc"]):  # a task without classes
            yield f"No better than guessing: {target_name(row)}, of utility {row['utility']:.3g}."
            continue
        yield (
            f"No better than guessing: {target_name(row)} classifies {row['test_acc']:.1%} of the "
            f"test nodes rightly, and always naming the commonest class gets "
            f"{row['majority_acc']:.1%}. Its mean recall over the classes is "
            f"{row['balanced_acc']:.1%}."
        )
    if (others := len(guessing) - _MOST_NAMED) > 0:
        yield f"The same holds for {counted(others, 'more cell')}; see target_at_chance."
    if len(guessing) and "auc" in summary:
        yield "A low attack figure on such a target says nothing about a model that has learned."


def _unlike_members(results: Results) -> Iterator[str]:
    verdicts = results.tables.get("exchangeability")
    if verdicts is None:
        return
    split = ["dataset", "train_fraction", "sampler"]
    controls = results.summary[is_control(results.summary)].dropna(subset="auc")
    for verdict, _ in groups(verdicts[verdicts["p_value"] <= LEVEL], split):
        text = (
            f"Members differ from non-members before any model is read ({verdict['sampler']} "
            f"split). An attack's figure is all the model's only if the two are exchangeable, and "
            f"{verdict['reason']}."
        )
        own = controls[(controls[split] == verdict[split]).all(axis=1)]
        if len(own):
            best = own.loc[own["auc"].idxmax()]
            text += f" The {best['attack']} control reaches an AUC of {best['auc']:.2f}."
        yield text


def _unlike_features(summary: pd.DataFrame) -> Iterator[str]:
    if not {"control", "scored_non_members"} <= set(summary):
        return
    rows = summary[is_control(summary) & (summary["attack"] == "features")].dropna(subset="auc")
    # One split has no interval, so this is the one that a guess gets on so many nodes.
    by_luck = 2 / (6 * rows["scored_non_members"]) ** 0.5
    clear = rows[rows["auc"] - 0.5 > _CLEAR * (rows["auc"] - rows["auc_low"]).fillna(by_luck)]
    for _, alike in groups(clear, ["dataset", "train_fraction", "sampler"]):
        yield (
            "Members and non-members differ in their features or labels: the features control, "
            f"which never reads the model, tells them apart with an AUC of "
            f"{alike['auc'].max():.2f}. An attack may be finding that difference, and not what the "
            "model has learned of them."
        )
