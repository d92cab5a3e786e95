"""A PyTorch Geometric module is audited as its user runs it, or refused with the remedy."""

import copy

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi import AuditConfig, InputError
from jgnnmi.splits.split import QueryGraph

geometric = pytest.importorskip("torch_geometric", reason="needs the oracle extra: make oracle")
torch = pytest.importorskip("torch")
nn, F = geometric.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore:.*(are ignored|Sparse|torch.jit)")

NODES, WIDTH = 240, 40


@pytest.fixture
def data():
    torch.manual_seed(0)
    y, sources, places = torch.arange(NODES) % 3, torch.arange(500) % NODES, torch.randperm(NODES)
    pairs = torch.stack([sources, (sources + 3 * torch.randint(1, 79, (500,))) % NODES])
    return geometric.data.Data(
        x=torch.randn(NODES, WIDTH) + 0.8 * torch.eye(WIDTH)[y],
        y=y,
        edge_index=geometric.utils.coalesce(pairs),
        train_mask=places < 100,
        val_mask=(places >= 100) & (places < 130),
        test_mask=places >= 130,
    )


class Net(torch.nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.first, self.last = nn.GCNConv(WIDTH, 16), torch.nn.Linear(16, classes)

    def forward(self, x, edge_index):
        return self.last(self.first(x, edge_index).relu())


def plain(model, data):
    return model(data.x, data.edge_index)


def fitted(model, data, call=plain, mask=None, epochs=30):
    mask = data.train_mask if mask is None else mask
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(epochs):
        optimizer.zero_grad()
        F.cross_entropy(call(model.train(), data)[mask], data.y[mask]).backward()
        optimizer.step()
    return model.eval()


def own_auc(logits, data, members=None, others=None):
    members = data.train_mask if members is None else members
    scored = members | (data.test_mask if others is None else others)
    loss = F.cross_entropy(logits.detach().double()[scored], data.y[scored], reduction="none")
    return pytest.approx(roc_auc_score(members[scored], -loss), abs=1e-3)


def audit(data, model, members=None, **settings):
    given = {k: settings.pop(k) for k in ("train", "call", "validation") if k in settings}
    usual = {"attacks": "loss", "degree_control": False, "retrainings": 0}
    return jgnnmi.audit(data, members, model, AuditConfig(**usual | settings), **given)


def auc(*inputs, **settings):
    return audit(*inputs, **settings).summary["auc"][0]


def test_an_optional_input_that_the_data_has_needs_a_call(data):
    class Profiled(Net):
        def forward(self, x, edge_index, profile=None):
            return super().forward(x if profile is None else x + profile, edge_index)

    def call(model, data):
        return model(data.x, data.edge_index, data.profile)

    data.profile = 2 * torch.randn(NODES, WIDTH)
    model = fitted(Profiled(), data, call)
    with pytest.raises(InputError, match=r"with or without profile.*call=lambda"):
        audit(data, model)
    assert auc(data, model, call=call) == own_auc(call(model, data), data)


def test_a_module_of_the_whole_data_gets_every_attribute(data):
    class Placed(Net):
        def forward(self, data):
            return super().forward(data.x + (0 if data.pos is None else data.pos), data.edge_index)

    data.pos = 2 * torch.randn(NODES, WIDTH)
    model = fitted(Placed(), data, lambda model, data: model(data))
    assert auc(data, model) == own_auc(model(data), data)


@pytest.mark.parametrize(
    ("kind", "has", "passed"),
    [
        ("gat", ["edge_weight", "edge_attr"], {"edge_attr": "edge_attr"}),
        ("gcn", ["edge_attr"], {"edge_weight": "edge_attr"}),
        ("compiled", ["edge_weight"], {"edge_weight": "edge_weight"}),
        ("gcn", ["edge_weight"], {}),
        ("gcn", ["strength"], {"edge_weight": "strength"}),
    ],
)
def test_a_stock_model_gets_the_edge_data_that_its_user_passes(data, kind, has, passed):
    def call(model, data):
        return model(data.x, data.edge_index, **{k: data[name] for k, name in passed.items()})

    for name in has:
        is_row = (kind, name) == ("gat", "edge_attr")
        data[name] = 9 * torch.rand((data.num_edges, 4) if is_row else data.num_edges) ** 3
    model = nn.GAT(WIDTH, 16, 2, 3, edge_dim=4) if kind == "gat" else nn.GCN(WIDTH, 16, 2, 3)
    right = own_auc(call(fitted(model, data, call), data), data)
    model = torch.compile(model, backend="eager") if kind == "compiled" else model
    with pytest.raises(InputError, match=f"the data has .*{has[0]}.*call=lambda"):
        audit(data, model)
    assert auc(data, model, call=call) == right


def test_a_function_of_arrays_is_not_given_the_wrong_edge_data(data):
    data.edge_weight, data.edge_attr = torch.rand(2, data.num_edges)
    with pytest.raises(InputError, match="both edge_weight and edge_attr"):
        audit(data, lambda x, edges, edge_attr: x[:, :3])
    with pytest.raises(InputError, match="w may be meant for them"):
        audit(data, lambda x, edges, w=None: x[:, :3])


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_shadows_and_queries_carry_each_attribute_with_its_node_or_edge(data, setting):
    data.node, data.name, data.title = torch.arange(NODES), list(map(str, range(NODES))), "mine"
    data.ends, data.scale = data.edge_index.T.clone(), torch.tensor(2.0)
    data.adj_t = geometric.utils.to_torch_csr_tensor(data.edge_index.flip(0), size=NODES)
    before, sizes = data.clone(), set()

    def call(model, part):
        assert torch.equal(part.x, data.x[part.node])
        assert torch.equal(part.node[part.edge_index.T], part.ends)
        assert torch.equal(part.adj_t.to_dense().T.nonzero(), part.edge_index.T)
        assert part.name == list(map(str, part.node.tolist()))
        assert (part.title, part.scale) == ("mine", 2)
        sizes.add((part.num_nodes, part.num_edges))
        return plain(model, part)

    def train(part):
        assert part.train_mask.sum() == 100 and (part.y[part.test_mask] == -1).all()
        assert torch.equal(part.node[part.val_mask], data.node[data.val_mask])
        return fitted(Net(), part, call, epochs=20)

    model = fitted(Net(), data, epochs=20)
    settings = {"attacks": "learned", "shadows": 4, "setting": setting}
    assert auc(data, model, call=call, train=train, **settings) > 0.6
    assert (NODES, 0) in sizes
    assert (min(sizes)[0] < NODES) == (setting == "inductive")
    assert all(torch.equal(data[k], before[k]) for k in ("x", "y", "train_mask", "edge_index"))


@pytest.mark.parametrize(
    "layer",
    [
        lambda cached: nn.SSGConv(WIDTH, 3, alpha=0.1, K=2, cached=cached),
        lambda cached: nn.SGConv(WIDTH, 3, cached=cached),
        lambda cached: nn.GCNConv(WIDTH, 3, cached=cached),
    ],
)
def test_a_layer_that_caches_answers_each_query(data, layer):
    model, fresh, seen = fitted(layer(True), data), layer(False), []
    fresh.load_state_dict(model.state_dict())

    class Asking(jgnnmi.attacks.Attack):
        def prepare(self, knowledge):
            def score(outputs):
                seen.extend(outputs.ask([QueryGraph(scipy.sparse.csr_array((NODES, NODES)))]))
                return outputs.logits[:, 0]

            return score

    audit(data, model, attacks=Asking())
    np.testing.assert_allclose(seen[0], fresh(data.x, data.edge_index[:, :0]).detach(), atol=1e-5)


def test_of_several_splits_the_members_own_is_used(data):
    places = torch.rand(NODES, 10).argsort(dim=0)
    data.train_mask, data.test_mask = places < 100, places >= 160
    data.val_mask = ~(data.train_mask | data.test_mask)

    def train(data):
        return fitted(Net(), data, mask=data.train_mask[:, 3])

    model, members = train(data), data.train_mask[:, 3]
    right = own_auc(plain(model, data), data, members, data.test_mask[:, 3])
    assert auc(data, model, members, train=train, shadows=2, setting="transductive") == right
    with pytest.raises(InputError, match=r"10 splits.*train_mask\[:, 0\]"):
        audit(data, model)
    with pytest.raises(InputError, match="no training mask of its own"):
        audit(jgnnmi.from_pyg(data), model)
    data.test_mask = data.test_mask[:, 3]  # one for all splits, as in WikiCS
    assert auc(data, model, members) == right
    data.train_mask = members
    with pytest.raises(InputError, match="several splits have these members"):
        audit(data, model, members)
    assert auc(data, model, members, validation=data.val_mask[:, 3]) == right


@pytest.mark.parametrize("form", ["module", "function", "noise"])
def test_a_model_that_answers_at_random_is_averaged(data, form):
    class Dropping(Net):
        def forward(self, x, edge_index):
            if form == "noise":
                return super().forward(x, edge_index) + 20 * torch.randn(len(x), 3)
            return super().forward(F.dropout(x, 0.5), edge_index)

    model = fitted(Dropping(), data, epochs=60)
    with torch.no_grad():
        draws = torch.stack([plain(model, data) for _ in range(300)])
    right = own_auc(draws.mean(dim=0), data).expected
    assert np.mean([own_auc(draw, data).expected for draw in draws[:20]]) < right - 0.05

    def function(x, edges):
        return model(torch.as_tensor(x), torch.as_tensor(edges))

    results = audit(data, function if form == "function" else model)
    assert results.summary["auc"][0] == pytest.approx(right, abs=0.025)
    assert "answers at random" in " ".join(results.notes)
    if form != "function":
        assert auc(data, model) == results.summary["auc"][0]


@pytest.mark.parametrize(("unknown", "columns"), [(2, 3), (2, 2), (2, None), (0, 3)])
def test_a_class_that_is_in_no_mask_is_no_label(data, unknown, columns):
    for name in ("train_mask", "val_mask", "test_mask"):
        data[name] = data[name] & (data.y != unknown)

    def train(data):
        assert not (data.y[data.train_mask] == unknown).any()
        return fitted(Net(columns or int(data.y.max()) + 1), data)

    model = train(data)
    settings = {"attacks": "loss,learned", "shadows": 4, "setting": "transductive"}
    with pytest.warns(UserWarning, match=f"no mask has a node of class {unknown}"):
        results = audit(data, model, train=train, **settings)
    assert results.summary["auc"][0] == own_auc(plain(model, data), data)
    assert not results.summary["target_at_chance"].any() and "doubts" not in results.tables


@pytest.mark.parametrize(
    "packed", [lambda h, z: (h, z), lambda h, z: [z, h.sum()], lambda h, z: {"h": h, "out": z}]
)
def test_the_logits_are_found_among_outputs_and_a_kept_activation_is_no_obstacle(data, packed):
    class Keeping(Net):
        def forward(self, x, edge_index):
            self.hidden = self.first(x, edge_index).relu()
            self.history = [{"last": self.last(self.hidden)}]
            return packed(self.hidden, self.last(self.hidden))

    model, twin = Keeping(), fitted(Net(), data)
    model.load_state_dict(twin.state_dict())
    plain(model, data)
    assert auc(data, model) == own_auc(plain(twin, data), data)


def test_what_cannot_be_run_or_read_names_the_remedy(data):
    class Twice(Net):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index), x[:, :3]

    class Needy(Net):
        def forward(self, x, edge_index, w):
            return x

    for model in (Twice(), Needy(), torch.nn.Sequential(torch.nn.Linear(WIDTH, 3))):
        with pytest.raises(InputError, match="call=lambda"):
            audit(data, model)
    with pytest.raises(InputError, match="needs a model"):
        audit(data, data.x[:, :3], call=plain)


def test_required_inputs_are_taken_from_the_data_by_name(data):
    class Typed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.RGCNConv(WIDTH, 3, 2)

        def forward(self, x, edge_index, edge_type):
            return self.layer(x, edge_index, edge_type)

    class Featural(Net):
        def forward(self, x):
            return self.last(self.first.lin(x).relu())

    data.edge_type = torch.randint(2, (data.num_edges,))
    for make, call in [
        (Typed, lambda model, data: model(data.x, data.edge_index, data.edge_type)),
        (Featural, lambda model, data: model(data.x)),
    ]:

        def train(data, make=make, call=call):
            return fitted(make(), data, call, epochs=10)

        model = train(data)
        results = audit(data, model, train=train, shadows=2, setting="inductive")
        assert results.summary["auc"][0] == own_auc(call(model, data), data)
        assert "understated" not in results.tables


def test_a_sparse_adjacency_stands_for_the_edges(data):
    class Sparse(Net):
        def forward(self, x, adj_t):
            return super().forward(x, adj_t)

    def train(data):
        return fitted(Sparse(), data, lambda model, data: model(data.x, data.adj_t), epochs=15)

    data.edge_weight = torch.rand(data.num_edges)
    data = geometric.transforms.ToSparseTensor()(data)
    model = train(data)
    found = auc(data, model, train=train, attacks="loss,learned", shadows=4, setting="inductive")
    assert found == own_auc(model(data.x, data.adj_t), data)


@pytest.mark.parametrize("reads", ["nothing", "x", "x and, once, the edges"])
def test_a_module_that_keeps_its_graph_is_audited_on_its_one_answer(data, reads):
    class Holding(Net):
        def __init__(self, data):
            super().__init__()
            self.data = data

        def forward(self):
            return Net.forward(self, self.data.x, self.data.edge_index)

    class OfFeatures(Holding):
        def forward(self, x):
            return Net.forward(self, x, self.data.edge_index)

    class Caching(Holding):
        def forward(self, x, edge_index):
            return Net.forward(self, x, self.data.edge_index)

    make = {"nothing": Holding, "x": OfFeatures}.get(reads, Caching)

    def train(data):
        return fitted(make(data), data, lambda model, _: Holding.forward(model), epochs=15)

    model = train(data)
    results = audit(data, model, train=train, shadows=2, setting="transductive")
    assert results.summary["auc"][0] == own_auc(Holding.forward(model), data)
    assert "a graph of its own" in results.tables["understated"]["reason"].item()
    with pytest.raises(InputError, match="give setting='transductive'"):
        audit(data, model, train=train)
    with pytest.raises(InputError, match="leave edge_access at all_edges"):
        audit(data, model, edge_access="no_graph")


def test_a_training_that_is_not_afresh_on_its_argument_is_refused(data):
    model, other = fitted(Net(), data), Net()
    settings = {"attacks": "lira", "setting": "transductive", "check_training": True}

    before = plain(model, data)

    def from_a_copy(part):
        return fitted(copy.deepcopy(model), part, epochs=10)

    def best_so_far(part):
        return copy.deepcopy(fitted(other, part))

    def reset(part):
        for layer in other.children():
            layer.reset_parameters()
        return fitted(other, part)

    for train in (lambda _: fitted(Net(), data), best_so_far, from_a_copy):
        with pytest.raises(InputError, match="train must"):
            audit(data, model, train=train, **settings)
    with pytest.raises(InputError, match="call must run the model that it is given"):
        audit(data, model, train=reset, call=lambda _, part: plain(model, part), **settings)
    assert auc(data, model, train=reset, **settings) > 0.65
    assert torch.equal(plain(model, data), before)
    for shared in (other, model):
        with pytest.raises(InputError, match="goes on from a trained module"):
            audit(data, model, train=lambda part, m=shared: fitted(m, part), **settings)
        assert all(weight.isfinite().all() for weight in shared.parameters())
