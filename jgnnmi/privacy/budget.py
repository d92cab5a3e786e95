"""What is asked for, and how it becomes a guarantee."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jgnnmi.errors import InputError, known_name
from jgnnmi.options import whole
from jgnnmi.privacy.accountant import calibrate_noise, parse_accountant, parse_delta, parse_epsilon
from jgnnmi.privacy.guarantee import DIRECTED_EDGE, NODE, UNDIRECTED_EDGE, UNITS, Guarantee
from jgnnmi.privacy.protocol import Mechanism, accountable, check_mechanism

DEGREE_RULES = CUT, BALANCED = "cut", "balanced"

# A release's delta is published, so by default it is one number for all graphs.
RELEASE_DELTA = 1e-7

_PUBLISHED_EPSILON = {NODE: 8.0, DIRECTED_EDGE: 4.0, UNDIRECTED_EDGE: 4.0}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sizes:
    """The counts of a training graph. The edge count is private: only delta may read it."""

    nodes: int
    train_nodes: int
    directed_edges: int

    def units(self, unit: str) -> int:
        edges = self.directed_edges
        return {NODE: self.nodes, DIRECTED_EDGE: edges, UNDIRECTED_EDGE: edges // 2}[unit]


@dataclasses.dataclass(frozen=True)
class Budget:
    """The privacy that is asked of a method.

    Attributes:
        epsilon: By default 4 at edge level and 8 at node level, as in the GAP paper.
        delta: By default the power of ten below one over the number of nodes, or directed edges.
            That reads the graph, so a release's default is `RELEASE_DELTA`, 1e-7.
        edge_unit: What an edge-level method is to protect: `undirected_edge` or `directed_edge`.
        accountant: As for `compute_epsilon`.
    """

    epsilon: float | None = None
    delta: float | None = None
    _: dataclasses.KW_ONLY
    edge_unit: str = UNDIRECTED_EDGE
    accountant: str = "tight"

    def __post_init__(self) -> None:
        parsed = {
            "epsilon": None if self.epsilon is None else parse_epsilon("epsilon", self.epsilon),
            "delta": None if self.delta is None else parse_delta("delta", self.delta),
            "edge_unit": known_name("edge unit", self.edge_unit, UNITS[1:]),
            "accountant": parse_accountant("accountant", self.accountant),
        }
        for name, value in parsed.items():
            object.__setattr__(self, name, value)

    def spend(
        self,
        unit: str,
        sizes: Sizes,
        degree_bound: int | None = None,
        *,
        degree_rule: str = CUT,
        shares: Mapping[str, float] | None = None,
        **mechanisms: Mechanism,
    ) -> Guarantee:
        """Gives the mechanisms the noise under which one run of each meets this budget.

        Args:
            unit: `node`, or this budget's `edge_unit`.
            sizes: For the default delta.
            degree_bound: What limits a node's reach, for a node-level method that reads edges.
            degree_rule: Under `cut`, graphs are cut to that degree, and the guarantee holds only
                for those that are within it already. Under `balanced`, each `NoisySum` becomes a
                `BalancedSum` of that degree, and it holds for any graph.
            shares: Each mechanism's part of the budget, by its name, as for `calibrate_noise`.
            **mechanisms: Each under the name by which `fit` and `predict` will ask for it.
        """
        unit = known_name("unit", unit, UNITS)
        if degree_bound is not None:
            degree_bound = whole(1)("degree_bound", degree_bound)
        epsilon = _PUBLISHED_EPSILON[unit] if self.epsilon is None else self.epsilon
        count = sizes.units(NODE if unit == NODE else DIRECTED_EDGE)
        delta = float(f"1e-{len(str(count))}") if self.delta is None else self.delta
        given = list(map(check_mechanism, mechanisms.values()))
        if known_name("degree rule", degree_rule, DEGREE_RULES) == BALANCED:
            given, degree_bound = [m.balanced(degree_bound) for m in given], None
        given = [accountable(m.sized(unit, degree_bound, sizes.nodes)) for m in given]
        if shares is not None and set(shares) != set(mechanisms):
            raise InputError(f"shares must name exactly these mechanisms: {', '.join(mechanisms)}")
        parts = None if shares is None else [shares[name] for name in mechanisms]
        if len(given) == 1 and not given[0].gaussian:
            noised: Any = [given[0].replace(epsilon=epsilon / max(given[0].count, 1))]
            delta = 0.0
        else:
            noised = calibrate_noise(
                given, epsilon, delta, accountant=self.accountant, shares=parts
            )
        reads_edges = any(m.count and m.reads_edges for m in noised)
        return Guarantee(
            unit=unit,
            budget=epsilon,
            delta=delta,
            accountant=self.accountant,
            mechanisms=dict(zip(mechanisms, noised, strict=True)),
            degree_bound=degree_bound if reads_edges else None,
        )
