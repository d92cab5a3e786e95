"""A new private method from the library's mechanisms, trained beside GAP, attacked and verified."""

import dataclasses

import jax

import jgnnmi
from jgnnmi.methods import Fitted, Method, Query, Training
from jgnnmi.privacy import Budget, Guarantee, NoisySum, Sizes
from jgnnmi.training import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class Smoothing(Method):
    """An MLP that reads no edge, whose guesses are mixed with noisy sums of the neighbours'."""

    rounds: int = 1
    strength: float = 4.0
    epochs: int = 100

    @property
    def reach(self) -> int:
        return self.rounds

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        return budget.spend(budget.edge_unit, sizes, neighbours=NoisySum(count=self.rounds))

    def fit(self, run: Training) -> Fitted:
        weights, _ = self.classifier()(run.init_key, run.graph, run.train.labels)
        return Fitted(weights, cache=self.smoothed(weights, run))

    def predict(self, weights: dict, query: Query, cache: jax.Array | None = None) -> jax.Array:
        return self.smoothed(weights, query) if cache is None else cache

    def classifier(self) -> Run:
        return Run(jgnnmi.nn.MLP(self.classes), epochs=self.epochs)

    def smoothed(self, weights: dict, inputs: Training | Query) -> jax.Array:
        """The one place where edges are read."""
        logits = self.classifier().predict(weights, inputs.graph)
        noisy_sum = inputs.mechanisms["neighbours"]
        sums = noisy_sum(inputs.secret_key, jax.nn.softmax(logits), inputs.graph)
        return logits + self.strength * sums[1:].mean(axis=0)


def show(results: jgnnmi.Results, *columns: str) -> None:
    print(results.summary[["model", *columns]].to_string(index=False), end="\n\n")


if __name__ == "__main__":
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=600))
    mine = {"models": Smoothing(), "epsilons": 4}

    swept = ["gap_edp", Smoothing(rounds=1), Smoothing(rounds=2)]
    trained = jgnnmi.train(graph, jgnnmi.TrainConfig(models=swept, epsilons=4, repeats=2))
    show(trained, "rounds", "test_acc", "epsilon_spent")

    study = jgnnmi.StudyConfig(
        **mine, samplers="random", edge_access="all_edges", splits=2, attacks="loss"
    )
    show(jgnnmi.study(graph, study), "attack", "auc", "epsilon_spent")

    links = jgnnmi.LinkConfig(**mine, repeats=2, probed_edges=10)
    show(jgnnmi.infer_links(graph, links), "attack", "auc", "epsilon_spent")

    show(jgnnmi.verify(jgnnmi.VerifyConfig(**mine, trials=2000)), "verdict", "epsilon_lower")
