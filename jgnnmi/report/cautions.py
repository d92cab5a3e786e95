"""What a reader must know before any figure: why a low one, or a high one, may mislead."""

from collections.abc import Iterator

import pandas as pd

from jgnnmi.report.selection import VIEW, groups, highest, matching
from jgnnmi.report.wording import Findings, counted, view_name
from jgnnmi.results.tables import Results, is_control
from jgnnmi.results.variants import labelled
from jgnnmi.splits.exchangeability import LEVEL

_SAMPLING = ["dataset", "train_fraction", "sampler"]
_MOST_NAMED = 3
_CLEAR = 1.25  # times half the width of a 95% interval, so that luck raises few alarms


def caution_findings(results: Results) -> Findings:
    if found := cautions(results):
        yield "Read this first", "\n".join(found)


def cautions(results: Results) -> list[str]:
    results = labelled(results)
    doubts = results.tables["doubts"]["doubt"] if "doubts" in results.tables else ()
    return [
        *_guessing(results.summary),
        *(f"The inputs are in doubt: {doubt}." for doubt in doubts),
        *_not_exchangeable(results),
        *_features_differ(results.summary),
    ]


def _guessing(summary: pd.DataFrame) -> Iterator[str]:
    if "target_at_chance" not in summary:
        return
    if "blind_of" in summary:
        summary = summary[summary["blind_of"] == ""]
    if "recommended" in summary:  # harden drops any other candidate that is at chance
        summary = summary.iloc[:1]
    trained = summary.filter(["utility", "majority_acc"]).notna().any(axis=1)
    targets = summary[trained].drop_duplicates([name for name in VIEW if name in summary])
    guessing = targets[targets["target_at_chance"]]
    for _, row in guessing.head(_MOST_NAMED).iterrows():
        if pd.isna(row["majority_acc"]):  # a task without classes
            yield f"No better than guessing: {view_name(row)}, with utility {row['utility']:.3g}."
            continue
        yield (
            f"No better than guessing: {view_name(row)} has {row['test_acc']:.1%} test accuracy, "
            f"and always predicting the commonest class gets {row['majority_acc']:.1%}. Its "
            f"balanced accuracy is {row['balanced_acc']:.1%}."
        )
    if (others := len(guessing) - _MOST_NAMED) > 0:
        yield f"The same holds for {counted(others, 'more cell')}; see target_at_chance."
    if len(guessing) and "auc" in summary:
        yield "A low attack figure on such a target says nothing about a model that has learned."


def _not_exchangeable(results: Results) -> Iterator[str]:
    verdicts = results.tables.get("exchangeability")
    if verdicts is None:
        return
    controls = results.summary[is_control(results.summary)].dropna(subset="auc")
    for verdict, _ in groups(verdicts[verdicts["p_value"] <= LEVEL], _SAMPLING):
        text = (
            f"Members differ from non-members even without the model ({verdict['sampler']} "
            f"split): {verdict['reason']}. They are not exchangeable, so part of an attack's "
            "success may not be due to the model."
        )
        if len(own := matching(controls, verdict, _SAMPLING)):
            best = highest(own)
            text += f" The {best['attack']} control reaches an AUC of {best['auc']:.2f}."
        yield text


def _features_differ(summary: pd.DataFrame) -> Iterator[str]:
    if not {"control", "scored_non_members"} <= set(summary):
        return
    rows = summary[is_control(summary) & (summary["attack"] == "features")].dropna(subset="auc")
    # One split gives no interval, so we take that of random scores on as many examples.
    by_luck = 2 / (6 * rows["scored_non_members"]) ** 0.5
    clear = rows[rows["auc"] - 0.5 > _CLEAR * (rows["auc"] - rows["auc_low"]).fillna(by_luck)]
    for _, own in groups(clear, _SAMPLING):
        yield (
            "Members and non-members differ in their features or labels: the features control, "
            f"which never reads the model, tells them apart with an AUC of {own['auc'].max():.2f}. "
            "An attack may be finding that difference, and not what the model has learned."
        )
