"""Short explanations, each shown once, where its term first appears."""

import re
from collections.abc import Mapping

# By the pattern that finds the term.
TERMS = {
    r"members?": (
        "A member is an example, usually a node, that the model was trained on. Any other is a "
        "non-member."
    ),
    r"AUC": "The AUC is how often an attack ranks a member above a non-member; guessing gets 0.5.",
    r"TPR|FPR|(true|false) positive rate": (
        "The TPR at 1% FPR is the share of members that an attack exposes (the true positive rate) "
        "while it wrongly flags 1% of the non-members (the false positive rate)."
    ),
    r"balanced accuracy": "Balanced accuracy is the mean recall over the classes.",
    r"majority accuracy": "Majority accuracy is that of always predicting the commonest class.",
    r"utility": "Utility is the task's own figure on the non-members; higher is better.",
    r"gap": "The gap is train less test accuracy, in percent of the train accuracy.",
    r"advantage": "The advantage is the largest TPR - FPR over all thresholds.",
    r"null level": "The null level is the advantage that random scores get.",
    r"held-out": "The held-out advantage is at a threshold that was chosen on other examples.",
    r"splits?": "A split is one choice of which examples are members.",
    r"controls?": "A control is an attack that never reads the model.",
    r"blind model": "A blind model was trained on other members, and so knows nothing of these.",
    r"shadows?": "A shadow model is trained by the attacker as the target was, on known members.",
    r"cells?": (
        "A cell is one row of the results: a model, a way to sample and query, and an attack."
    ),
    r"targets?": "A target is a model under attack.",
    r"canar(y|ies)": "A canary is a node or an edge that we plant, to measure the worst case.",
    r"ε|epsilon": (
        "Epsilon (ε) bounds what a private model can reveal; a smaller one is more private."
    ),
    r"exchangeable": "Exchangeable: without a model, members and non-members look the same.",
    r"homophily": "Homophily is the share of a node's neighbours that are of its class.",
    r"degrees?": "A node's degree is its number of edges.",
    r"posteriors": "A posterior is the model's probabilities of the classes for one node.",
    r"inductive|transductive": (
        "Inductive training sees the members alone; transductive sees every node, and the "
        "members' labels."
    ),
    r"orig|all_edges|no_graph|query graph": (
        "The query graph has every edge (all_edges), those within each side of the split (orig), "
        "or none (no_graph)."
    ),
    r"snowball": "Snowball sampling takes members along the edges from a few starting nodes.",
}

# In link inference the secret is an edge, and the attacks score pairs of nodes.
LINK_TERMS = TERMS | {
    r"AUC": "The AUC is how often an attack ranks an edge above a non-edge; guessing gets 0.5.",
    r"TPR|FPR|(true|false) positive rate": (
        "The TPR at 1% FPR is the share of edges that an attack exposes (the true positive rate) "
        "while it wrongly flags 1% of the unlinked pairs (the false positive rate)."
    ),
    r"precision": "Precision is the share of edges among as many top guesses as there are edges.",
    r"same-class": "Same-class figures count only the pairs whose two nodes have the same class.",
}

DELETION_TERMS = TERMS | {
    r"AUC": (
        "The AUC is how often an attack ranks a deleted example above one that the model never "
        "saw; guessing gets 0.5."
    ),
    r"TPR|FPR|(true|false) positive rate": (
        "The TPR at 1% FPR is the share of the deleted that an attack exposes while it wrongly "
        "flags 1% of the never seen."
    ),
    r"controls?": "The control is a model that is trained anew without the deleted examples.",
}
ATTRIBUTE_TERMS = TERMS | {
    r"AUC": "The AUC is how often the attribute's values are ranked rightly; guessing gets 0.5.",
    r"imputation": "Imputation guesses the attribute from a node's other data and its neighbours.",
    r"leak": "The training's leak is the lead over imputation on members, less that on the others.",
}
_OF_EDGES = {
    r"members?": (
        "A member is an edge that the model was trained on. A non-member is a true edge that was "
        "held out."
    ),
    r"orig|all_edges|no_graph|query graph": (
        "The model answers on its training edges, which the attacker does not see (orig); on every "
        "true edge (all_edges); or on none (no_graph)."
    ),
    r"popularity": "Popularity is how many edges an item, or the two ends of an edge, have.",
    r"activity": "A user's activity is their number of edges.",
}


def terms_of(task: Mapping[str, str], usual: Mapping[str, str]) -> Mapping[str, str]:
    """In the words of a task, which is the row of the table `task`."""
    example = f"{'an' if task['example'][0] in 'aeiou' else 'a'} {task['example']}"
    own = {
        r"members?": f"A member is {example} that the model was trained on. Any other is a "
        "non-member.",
        r"utility": f"Utility, on the non-members, is {task['utility']}; higher is better.",
    }
    if task["example"] != "node":
        own[r"inductive|transductive"] = "Inductive training sees the members alone."
    return {**usual} | own | (_OF_EDGES if task["example"] == "edge" else {})


class Explainer:
    def __init__(self, terms: Mapping[str, str]) -> None:
        self._left = dict(terms)

    def __call__(self, text: str) -> str:
        """The explanations of those terms in `text` that were not in an earlier one."""
        found = [term for term in self._left if re.search(rf"\b({term})\b", text, re.IGNORECASE)]
        return " ".join(map(self._left.pop, found))
