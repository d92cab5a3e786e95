"""What a reader must know before any figure: why a low one, or a high one, may mislead."""

from collections.abc import Iterator

import pandas as pd

from jgnnmi.attacks.registry import CONTROLS
from jgnnmi.report.labels import VIEW, counted, groups, target_name
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import labelled
from jgnnmi.splits.exchangeability import LEVEL

HEADING = "Read this first"

_MOST_NAMED = 3


def cautions(results: Results) -> list[str]:
    results = labelled(results)
    doubts = results.tables["doubts"]["doubt"] if "doubts" in results.tables else ()
    doubted = [f"The inputs are in doubt: {doubt}." for doubt in doubts]
    return [*_guessing(results.summary), *doubted, *_unlike_members(results)]


def _guessing(summary: pd.DataFrame) -> Iterator[str]:
    if "target_at_chance" not in summary:
        return
    if "blind_of" in summary:
        summary = summary[summary["blind_of"] == ""]
    if "recommended" in summary:  # a search drops its other candidates for that
        summary = summary.iloc[:1]
    names = [name for name in VIEW if name in summary]
    targets = summary.dropna(subset="majority_acc").drop_duplicates(names)
    guessing = targets[targets["target_at_chance"]]
    for _, row in guessing.head(_MOST_NAMED).iterrows():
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
    controls = results.summary[results.summary["attack"].isin(CONTROLS)].dropna(subset="auc")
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
