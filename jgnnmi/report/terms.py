"""Short explanations, each shown where its term first appears on a page."""

import re

# By the pattern that finds the term.
_TERMS = {
    r"members?|outsiders?": (
        "A member is a node that the model was trained on, and an outsider is any other."
    ),
    r"AUC": "The AUC is how often an attack ranks a member above an outsider; guessing gives 0.5.",
    r"TPR|(true|false) positive rate": (
        "The TPR is the share of members that an attack exposes, usually where it accuses 1% of "
        "the outsiders (the false positive rate)."
    ),
    r"splits?": "A split is one choice of which nodes are members.",
    r"controls?": "A control is an attack that never reads the model.",
    r"blind model": "A blind model was trained on other members, and so knows nothing of these.",
    r"shadows?": "A shadow is a like model that the attacker trains, to learn how members show.",
    r"cells?": (
        "A cell is one row of the results: a model, a way to sample and query, and an attack."
    ),
    r"targets?": "A target is a model under attack.",
    r"canar(y|ies)": "A canary is a node that we made unusual, to see how the most exposed fare.",
    r"advantage": "The advantage is the share of members found less that of outsiders accused.",
    r"ε|epsilon": (
        "Epsilon (ε) bounds what a private model can reveal; a smaller one is more private."
    ),
    r"exchangeable": "Exchangeable: members and outsiders are alike, but for having been chosen.",
    r"homophily": "Homophily is the share of a node's neighbours that are of its class.",
    r"degrees?": "A node's degree is its number of links.",
    r"posteriors?": "A posterior is the model's probabilities of the classes for one node.",
    r"inductive|transductive": (
        "Inductive training sees the members alone; transductive sees every node, and the "
        "members' labels."
    ),
    r"orig|all_edges|no_graph": (
        "A query carries every edge (all_edges), those within each side of the split (orig), or "
        "none (no_graph)."
    ),
    r"snowball": "Snowball sampling takes members along the links from a few starting nodes.",
}


class Explainer:
    def __init__(self) -> None:
        self._left = dict(_TERMS)

    def __call__(self, text: str) -> str:
        """The explanations of those terms in it that no earlier text has had."""
        found = [term for term in self._left if re.search(rf"\b({term})\b", text, re.IGNORECASE)]
        return " ".join(map(self._left.pop, found))
