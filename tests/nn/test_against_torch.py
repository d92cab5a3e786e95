import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_trees_close, random_params

import jgnnmi
from jgnnmi.attacks.mlp import MLPAttack, Weights, host_batches
from jgnnmi.nn import GAT, GCN, MLP, GraphSAGE, to_jraph
from jgnnmi.nn.perceptron import BatchNorm
from jgnnmi.training import Run

REASON = "needs the oracle extra: make oracle"
torch = pytest.importorskip("torch", reason=REASON)
pyg = pytest.importorskip("torch_geometric.nn", reason=REASON)

each_kind = pytest.mark.parametrize("kind", [GCN, GraphSAGE, GAT, MLP])


def torch_layer(kind, fan_in, width, heads):
    if kind is GAT:
        return pyg.GATConv(fan_in, width, heads)
    return {GCN: pyg.GCNConv, GraphSAGE: pyg.SAGEConv, MLP: torch.nn.Linear}[kind](fan_in, width)


def our_weights(layer, read=lambda tensor: tensor):
    """A torch layer's weights, or with `read` their gradients, under our names."""
    t = {name: read(tensor).detach().numpy().copy() for name, tensor in layer.named_parameters()}
    if isinstance(layer, pyg.SAGEConv):
        own = {"kernel": t["lin_r.weight"].T, "bias": t["lin_l.bias"]}
        return {"neighbour_kernel": t["lin_l.weight"].T, "own": own}
    weights = {"kernel": t.get("lin.weight", t.get("weight")).T, "bias": t["bias"]}
    if isinstance(layer, pyg.GATConv):
        weights["attention"] = np.concatenate([t["att_src"], t["att_dst"]])
    return weights


class Twin(torch.nn.ModuleList):
    def __init__(self, model, graph):
        torch.manual_seed(0)
        kind, heads = type(model), getattr(model, "heads", 1)
        first = torch_layer(kind, graph.features.shape[1], model.hidden, heads)
        super().__init__([first, torch_layer(kind, model.hidden * heads, model.classes, 1)])
        self.x = torch.tensor(np.array(to_jraph(graph, "jraph").nodes))
        self.edges = (
            () if kind is MLP else (torch.tensor(np.array(graph.adjacency.nonzero())).long(),)
        )

    def forward(self):
        return self[1](self[0](self.x, *self.edges).relu(), *self.edges)

    def params(self, *read):
        return {"params": {f"layer_{i}": our_weights(each, *read) for i, each in enumerate(self)}}

    def set_params(self, params):
        """Numbers every torch weight, to find where each of ours belongs."""
        count = sum(tensor.numel() for tensor in self.parameters())
        torch.nn.utils.vector_to_parameters(torch.arange(count).float(), self.parameters())
        flat = np.empty(count, np.float32)
        jax.tree.map(lambda at, leaf: flat.put(at.astype(int), leaf), self.params(), params)
        torch.nn.utils.vector_to_parameters(torch.tensor(flat), self.parameters())


@each_kind
@pytest.mark.parametrize("backend", ["csr", "jraph"])
def test_outputs_and_gradients_match(awkward, kind, backend):
    model, graph = kind(3, hidden=6), to_jraph(awkward, backend)
    params, twin = random_params(model, graph), Twin(model, awkward)
    twin.set_params(params)
    twin().sin().sum().backward()

    def score(params):
        return jnp.sin(logits := model.apply(params, graph)).sum(), logits

    expected = twin.params(lambda tensor: tensor.grad), twin().detach().numpy()
    assert_trees_close(jax.jit(jax.grad(score, has_aux=True))(params), expected, 1e-4)


@each_kind
def test_initialisation_has_the_same_ranges(kind):
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=2, features=90))
    model = kind(150, hidden=120)
    ours = jax.jit(model.init)(jax.random.key(0), to_jraph(graph, "csr"))
    theirs = Twin(model, graph).params()
    for got, wanted in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert np.abs(got).max() == pytest.approx(np.abs(wanted).max(), rel=0.06)
        assert np.std(got) == pytest.approx(wanted.std(), rel=0.2)


@each_kind
def test_a_run_follows_torchs_adam(awkward, kind):
    model, graph, key = kind(3, hidden=6), to_jraph(awkward, "csr"), jax.random.key(0)
    trained = jax.jit(Run(model, epochs=15, weight_decay=0.01))(key, graph, awkward.labels)

    twin = Twin(model, awkward)
    twin.set_params(jax.jit(model.init)(jax.random.split(key)[0], graph))
    optimizer, losses = torch.optim.Adam(twin.parameters(), 0.01, weight_decay=0.01), []
    for _ in range(15):
        optimizer.zero_grad()
        labels = torch.tensor(awkward.labels).long()
        loss = torch.nn.functional.cross_entropy(twin(), labels, ignore_index=-1)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert_trees_close(tuple(trained), (twin.params(), np.array(losses)), 2e-4)


def test_the_attacker_follows_a_torch_loop_with_a_short_last_batch():
    rng, attack = np.random.default_rng(0), MLPAttack(epochs=8)
    rows, membership = rng.random((70, 4), np.float32), rng.random(70) < 0.3
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(4, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))

    def params():
        hidden, output = our_weights(network[0]), our_weights(network[2])
        stacked = np.vstack([hidden["kernel"], hidden["bias"]])
        return Weights(stacked, output["kernel"][:, 0], output["bias"][0])

    ours = jax.jit(attack._fit)(params(), rows, membership, host_batches(attack, 70))
    optimizer = torch.optim.Adam(network.parameters(), 0.001)
    for batch in host_batches(attack, 70):
        batch = batch[batch >= 0]
        optimizer.zero_grad()
        logits, targets = network(torch.tensor(rows[batch]))[:, 0], torch.tensor(membership[batch])
        torch.nn.functional.binary_cross_entropy_with_logits(logits, targets.float()).backward()
        optimizer.step()
    assert_trees_close(ours, params())


def test_batch_norm_matches_and_ignores_padding():
    rows, theirs = (
        np.random.default_rng(0).normal(3, 2, (9, 4)).astype("f4"),
        torch.nn.BatchNorm1d(4),
    )
    padded, present = np.vstack([rows, np.full((3, 4), 99, "f4")]), np.arange(12) < 9
    variables = BatchNorm().init(jax.random.key(0), padded, None, False)
    trained, updated = BatchNorm().apply(variables, padded, present, True, mutable=["batch_stats"])
    assert_trees_close(trained[:9], theirs(torch.tensor(rows)).detach().numpy())
    leaf = torch.tensor(rows, requires_grad=True)
    torch.nn.BatchNorm1d(4)(leaf).sin().sum().backward()

    def score(rows):
        outputs, _ = BatchNorm().apply(variables, rows, present, True, mutable=["batch_stats"])
        return jnp.sin(outputs[:9]).sum()

    assert_trees_close(jax.grad(score)(padded)[:9], leaf.grad.numpy())
    evaluated = BatchNorm().apply(variables | updated, rows, None, False)
    assert_trees_close(evaluated, theirs.eval()(torch.tensor(rows)).detach().numpy())
