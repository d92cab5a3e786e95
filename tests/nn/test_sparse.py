import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from helpers import assert_trees_close, random_params

import jgnnmi
from jgnnmi._cpu.kernels import kernel, outer_sum, row_dots
from jgnnmi._cpu.narrow import row_maxima, row_sums
from jgnnmi._cpu.tiles import TiledMatrix, tile_count, tiled
from jgnnmi.nn.attention import attend
from jgnnmi.nn.edges import adjacency_of
from jgnnmi.nn.graphs import Layout, pad_graph, pad_rows
from jgnnmi.nn.perceptron import selu
from jgnnmi.nn.sparse import product, sparse_product

pytestmark = pytest.mark.usefixtures("optimised")

NODES, ROOM = 40, 700


def directed_matrix(seed, csr, density=0.3):
    adjacency = scipy.sparse.random_array((NODES, NODES), density=density, rng=seed).tocsr()
    graph = pad_graph(np.ones((NODES, 1)), adjacency, Layout(NODES + 1, ROOM, None, csr))
    return adjacency_of(graph), adjacency.nnz


def value_and_gradients(multiply, *operands):
    result, pull_back = jax.vjp(multiply, *operands)
    # As in training, nothing depends on the spare row.
    return result, pull_back(jnp.cos(result).at[-1].set(0))


@pytest.mark.parametrize(
    ("csr", "heads", "width"), [(True, (), 3), (True, (), 10), (False, (), 3), (False, (3,), 10)]
)
@pytest.mark.parametrize("density", [0, 0.02, 0.3])
def test_both_forms_equal_the_dense_product_in_value_and_gradient(csr, density, heads, width):
    matrix, used = directed_matrix(0, csr, density)
    rng = np.random.default_rng(1)
    values = rng.normal(size=(ROOM, *heads)).astype(np.float32)
    values[used:] = 0
    dense = rng.normal(size=(NODES + 1, *heads, width)).astype(np.float32)

    def sparse_form(values, dense):
        return product(matrix.with_values(values), dense)

    def dense_form(values, dense):
        full = jnp.zeros((*matrix.shape, *heads)).at[matrix.rows, matrix.columns].add(values)
        return jnp.einsum("rc...,c...w->r...w", full, dense)

    run = jax.jit(value_and_gradients, static_argnums=0)
    assert_trees_close(run(sparse_form, values, dense), run(dense_form, values, dense), 1e-4)


@pytest.mark.parametrize(("csr", "short_row"), [(True, 0), (True, ROOM), (False, 0)])
def test_the_loop_the_native_kernel_and_segments_add_a_diagonal(monkeypatch, csr, short_row):
    monkeypatch.setattr("jgnnmi._cpu.csr._SHORT_ROW", short_row)
    matrix, _ = directed_matrix(0, csr, 0.1)
    full = jnp.zeros(matrix.shape).at[matrix.rows, matrix.columns].add(matrix.values)
    rng = np.random.default_rng(0)
    operands = rng.normal(size=(NODES + 1, 20)).astype("f4"), rng.random(NODES + 1, "f4")
    run = jax.jit(value_and_gradients, static_argnums=0)
    assert_trees_close(
        run(functools.partial(sparse_product, matrix), *operands),
        run(lambda dense, diagonal: (full + jnp.diag(diagonal)) @ dense, *operands),
        1e-4,
    )


@pytest.mark.parametrize("csr", [True, False])
def test_vmap_over_matrices_equals_a_loop(csr):
    matrices = [directed_matrix(seed, csr, 0.1 * (seed + 1))[0] for seed in range(3)]
    dense = np.random.default_rng(0).normal(size=(NODES + 1, 5)).astype(np.float32)

    @jax.jit
    def one(matrix):
        return value_and_gradients(
            lambda values, dense: product(matrix.with_values(values), dense), matrix.values, dense
        )

    def stack(trees):
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)

    assert_trees_close(jax.vmap(one)(stack(matrices)), stack(map(one, matrices)))


@pytest.mark.parametrize(("csr", "kernels"), [(True, 2), (False, 0)])
def test_the_native_kernel_survives_vmap_and_grad(csr, kernels):
    matrix, _ = directed_matrix(0, csr)
    gradient = jax.vmap(jax.grad(lambda dense: jnp.sin(product(matrix, dense)).sum()))
    traced = jax.jit(gradient).trace(np.ones((4, NODES + 1, 9), np.float32))
    assert traced.lower(lowering_platforms=("cpu",)).as_text().count("@cpu_csr_sparse") == kernels


@pytest.mark.parametrize("block", [10, 64])
def test_segment_sums_in_blocks_are_the_same_and_hold_no_whole_messages(monkeypatch, block):
    matrix, _ = directed_matrix(0, csr=False)
    dense = np.random.default_rng(0).normal(size=(NODES + 1, 7)).astype(np.float32)

    def differentiated():
        def multiply(values, dense):
            return product(matrix.with_values(values), dense)

        return jax.jit(lambda *operands: value_and_gradients(multiply, *operands))

    whole = differentiated()(matrix.values, dense)
    assert f"{ROOM}x7x" in differentiated().lower(matrix.values, dense).as_text()
    monkeypatch.setattr("jgnnmi.nn.sparse._FLOATS_PER_SEGMENT_BLOCK", block * 7)
    assert_trees_close(differentiated()(matrix.values, dense), whole)
    text = differentiated().lower(matrix.values, dense).as_text()
    assert f"{ROOM}x7x" not in text
    assert f"{ROOM // block}x{block}x7x" not in text


@pytest.mark.parametrize("weighted", [False, True])
def test_the_index_by_columns_is_the_transpose(weighted):
    adjacency = scipy.sparse.random_array((NODES, NODES), density=0.3, rng=0).tocsr()
    adjacency = adjacency if weighted else adjacency > 0
    index = pad_graph(np.ones((NODES, 1)), adjacency, Layout(NODES + 1, ROOM, None, True)).edges.csr
    parts = index.values_by_column, index.rows_by_column, index.column_starts
    transposed = scipy.sparse.csr_array(parts, shape=(NODES + 1, NODES + 1)).toarray()
    np.testing.assert_allclose(transposed, np.pad(adjacency.toarray().T, (0, 1)), rtol=1e-6)


@pytest.mark.parametrize("shape", [(0,), (3,), (5, 2)])
def test_padded_rows_are_numpys_and_reach_the_cpu_without_a_copy(shape):
    array = np.ones(shape, np.int32)
    padded = pad_rows(array, 5, -1)
    widths = [(0, 5 - shape[0])] + [(0, 0)] * (len(shape) - 1)
    np.testing.assert_array_equal(padded, np.pad(array, widths, constant_values=-1), strict=True)
    placed = jax.device_put(padded, jax.devices("cpu")[0])
    assert placed.unsafe_buffer_pointer() == padded.ctypes.data != array.ctypes.data


@pytest.mark.parametrize("shape", [(300, 75), (33, 600), (2100, 40)])
def test_tiles_match_the_dense_product_and_its_gradient(shape):
    rng = np.random.default_rng(0)
    values = rng.normal(size=shape) * (rng.random(shape) < rng.random((shape[0], 1)))
    values[3], values[:, -1] = 0, 0
    matrix = scipy.sparse.csr_array(values.astype(np.float32))
    tiles = tiled(matrix, (shape[0] + 40, shape[1]), tile_count(matrix) + 5)
    padded = np.pad(matrix.toarray(), ((0, 40), (0, 0)))
    kernels = rng.normal(0, 0.2, size=(2, shape[1], 5)).astype(np.float32)

    def both(multiply):
        score = jax.value_and_grad(lambda kernel: jnp.sin(multiply(kernel)).sum())
        return jax.jit(jax.vmap(score))(kernels)

    assert_trees_close(both(lambda k: product(tiles, k)), both(lambda k: padded @ k), 1e-4)


def test_sparse_features_are_tiled_and_change_no_output():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, 400)) * (rng.random((50, 400)) < 0.1)
    graph = jgnnmi.Graph(features=features, labels=[0] * 50, edges=rng.integers(50, size=(90, 2)))
    fast, plain = (jgnnmi.nn.to_jraph(graph, backend) for backend in ("csr", "jraph"))
    assert isinstance(fast.nodes, TiledMatrix)
    model = jgnnmi.nn.GraphSAGE(3)
    params = random_params(model, plain)
    assert_trees_close(*(jax.jit(model.apply)(params, each) for each in (fast, plain)), 1e-4)


@pytest.mark.parametrize(
    ("heads", "width", "scale", "rectify"),
    [(1, 7, 1, False), (8, 24, 0.3, True), (3, 8, 10, False)],
)
def test_both_forms_of_attention_agree_on_a_directed_graph_with_loops(heads, width, scale, rectify):
    """At a scale of 10, a softmax without its shift would overflow."""
    rng = np.random.default_rng(0)
    rows, vectors = (rng.normal(size=(n, heads, width)).astype("f4") for n in (NODES + 1, 2))
    bias = rng.normal(size=(heads, width)).astype("f4")

    def run(csr):
        form = functools.partial(attend, directed_matrix(0, csr, 0.08)[0], rectify=rectify)
        return jax.jit(functools.partial(value_and_gradients, form))(rows, scale * vectors, bias)

    assert_trees_close(run(True), run(False), 1e-4)


@pytest.mark.parametrize(("nodes", "columns"), [(1, 9), (9, 1), (2, 6)])
def test_kernels_compile_where_xla_finds_no_use_for_an_argument(nodes, columns):
    """An index into a single row is never read, and nor is a graph that is compiled in."""
    features = np.zeros((nodes, columns))
    features[0, 0] = 1
    graph = jgnnmi.Graph(features=features, labels=[0] * nodes, edges=[(0, nodes - 1)])
    model = jgnnmi.nn.GAT(2, hidden=1, heads=1)

    def run(backend):
        on_device = jgnnmi.nn.to_jraph(graph, backend)
        score = jax.value_and_grad(lambda params: jnp.sin(model.apply(params, on_device)).sum())
        return jax.jit(score)(random_params(model, on_device))

    assert_trees_close(run("csr"), run("jraph"))


@pytest.mark.parametrize("width", [1, 3, 6, 20])
def test_dense_products_of_each_width_equal_the_plain_one(width):
    rng = np.random.default_rng(0)
    operands = rng.normal(size=(5, 12)).astype("f4"), rng.normal(size=(12, width)).astype("f4")
    run = jax.jit(value_and_gradients, static_argnums=0)
    assert_trees_close(run(product, *operands), run(jnp.matmul, *operands))


@pytest.mark.parametrize("terms", [1, 9, 16, 43, 136])
def test_the_kernels_products_match_numpy(terms):
    left, right = np.random.default_rng(0).normal(size=(2, 5, terms)).astype(np.float32)
    assert_trees_close(kernel(outer_sum)(left.T, right.T), left @ right.T)
    assert_trees_close(kernel(row_dots)(left, right), (left * right).sum(axis=1))


def test_a_stage_may_be_costly_enough_for_xla_to_want_threads():
    """As the attacker's product is, with twenty classes."""
    left, right = np.random.default_rng(0).normal(size=(2, 8, 256)).astype(np.float32)
    assert_trees_close(kernel(outer_sum)(left, right), left.T @ right)


@pytest.mark.parametrize("width", [1, 7, 16, 48, 50])
def test_narrow_reductions_match_numpy(width):
    rows = np.random.default_rng(0).normal(size=(3, 4, width)).astype(np.float32)
    assert_trees_close((row_sums(rows), row_maxima(rows)), (rows.sum(-1), rows.max(-1)))


def test_selu_and_its_gradient_match_jaxs():
    points = np.linspace(-20, 20, 81, dtype=np.float32)
    assert_trees_close(
        *(jax.vmap(jax.value_and_grad(f))(points) for f in (selu, jax.nn.selu)), 1e-6
    )
