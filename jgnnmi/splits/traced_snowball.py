"""The snowball sampler as a pure function. It draws from the same distribution as `Snowball`.

No node's draw of neighbours depends on the crawl, so all are made beforehand. The crawl then
takes everyone who is in the queue in one step, and keeps the order that a queue would have.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Int

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.errors import InputError
from jgnnmi.loops import while_loop
from jgnnmi.splits.samplers import Snowball
from jgnnmi.splits.traced import SplitMasks, check_count


class _Crawl(NamedTuple):
    """`queue` lists the members as they joined, and those from `head` on have yet to draw.

    In it and in `kept`, the number of nodes stands for none.
    """

    members: Bool[Array, "nodes"]
    queue: Int[Array, "nodes"]
    head: Int[Array, ""]
    kept: Int[Array, "nodes neighbours"]


def snowball_split(
    key: Array,
    graph: jraph.GraphsTuple,
    labels: Int[ArrayLike, "nodes"],
    count: ArrayLike,
    *,
    seeds: int = 10,
    neighbours: int = 3,
    restart: bool = False,
) -> SplitMasks:
    """The `snowball` sampler: a breadth-first crawl that keeps only the edges that it draws.

    It has at most `count` members, and fewer if it runs dry. The count may be traced. If it is
    below the number of seeds, the members are a uniform part of the seeds. The other arguments
    are those of `Snowball`.

    Examples:
        >>> demo = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200))
        >>> split = snowball_split(jax.random.key(0), jgnnmi.nn.to_jraph(demo), demo.labels, 100)
        >>> int(split.members.sum())
        100
    """
    Snowball(seeds, neighbours)  # checks them
    nodes, labels = graph.nodes.shape[0], jnp.asarray(labels)
    check_count(count, nodes)
    if labels.shape != (nodes,):
        raise InputError(f"labels have shape {labels.shape} for {nodes} nodes")
    senders, receivers = (jnp.asarray(e, jnp.int32) for e in (graph.senders, graph.receivers))
    draw_key, seed_key = jax.random.split(key)
    draws = _draws(draw_key, senders, receivers, nodes, neighbours)

    def has_room(crawl: _Crawl) -> Array:
        return crawl.members.sum() < jnp.minimum(count, nodes)

    def from_new_seeds(crawl: _Crawl) -> _Crawl:
        key = jax.random.fold_in(seed_key, crawl.head)
        return while_loop(
            lambda crawl: has_room(crawl) & (crawl.head < crawl.members.sum()),
            lambda crawl: _after_one_level(crawl, draws, count),
            _joined(crawl, _seeds(key, labels, crawl.members, seeds, count), count),
        )

    nobody = jnp.full_like(draws, nodes)
    crawl = _Crawl(jnp.zeros(nodes, bool), nobody[:, 0], jnp.int32(0), nobody)
    crawl = while_loop(has_room, from_new_seeds, crawl) if restart else from_new_seeds(crawl)

    def drew(first: Array, second: Array) -> Array:
        return (crawl.kept[first] == second[:, None]).any(axis=1) & (second < nodes)

    return SplitMasks(crawl.members, drew(senders, receivers) | drew(receivers, senders))


def _draws(key: Array, senders: Array, receivers: Array, nodes: int, most: int) -> Array:
    """For each node, some of its neighbours in a uniform order. Loops and padding are not drawn."""
    order = jax.random.permutation(key, len(senders))
    senders = jnp.where(senders == receivers, nodes, senders)[order]
    table = jnp.full((nodes, most), nodes, jnp.int32)
    return table.at[senders, _ranks_among_equals(senders)].set(receivers[order], mode="drop")


def _seeds(key: Array, labels: Array, members: Array, each: int, count: ArrayLike) -> Array:
    """The new seeds in their order, among places that stand for none."""
    pick_key, order_key = jax.random.split(key)
    free = ~members & (labels != UNLABELLED)
    free = jnp.where(free.any(), free, ~members)  # unlabelled nodes, once no others are left
    order = jax.random.permutation(pick_key, len(labels))
    ranks = _ranks_among_equals(jnp.where(free, labels, UNLABELLED - 1)[order])
    picked = jnp.where(free[order] & (ranks < each), order, len(labels)).astype(jnp.int32)
    # The first seeds go class by class. Any that may be cut short are shuffled.
    by_class = ~members.any() & ((picked < len(labels)).sum() <= count)
    return jnp.where(
        by_class, picked[jnp.argsort(labels[order])], jax.random.permutation(order_key, picked)
    )


def _after_one_level(crawl: _Crawl, draws: Array, count: ArrayLike) -> _Crawl:
    nodes, size = len(draws), crawl.members.sum(dtype=jnp.int32)
    waiting = jnp.where(jnp.arange(nodes) >= crawl.head, crawl.queue, nodes)
    drawn = draws.at[waiting].get(mode="fill", fill_value=nodes).ravel()  # in the order of time
    times = jnp.arange(len(drawn))
    first_times = jnp.where(crawl.members, -1, len(drawn)).at[drawn].min(times, mode="drop")
    is_new = first_times.at[drawn].get(mode="fill", fill_value=-1) == times
    in_time = size + is_new.cumsum() - is_new < count  # the crawl stops with its last member
    kept = crawl.kept.at[waiting].set(
        jnp.where(in_time, drawn, nodes).reshape(draws.shape), mode="drop"
    )
    return _joined(crawl._replace(head=size, kept=kept), jnp.where(is_new, drawn, nodes), count)


def _joined(crawl: _Crawl, new: Array, count: ArrayLike) -> _Crawl:
    """With as many of these nodes as there is room for."""
    nodes = len(crawl.members)
    places = crawl.members.sum() + (new < nodes).cumsum() - 1
    joins = (new < nodes) & (places < count)
    return crawl._replace(
        members=crawl.members.at[jnp.where(joins, new, nodes)].set(True, mode="drop"),
        queue=crawl.queue.at[jnp.where(joins, places, nodes)].set(new, mode="drop"),
    )


def _ranks_among_equals(values: Array) -> Array:
    """For each value, how many equal ones stand before it."""
    order = jnp.argsort(values)
    ranks = jnp.arange(len(values)) - jnp.searchsorted(values[order], values[order])
    return jnp.zeros_like(ranks).at[order].set(ranks, unique_indices=True)
