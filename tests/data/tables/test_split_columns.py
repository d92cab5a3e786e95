"""Columns that hold a split never become features unasked."""

import numpy as np
import pytest
from data.samples import NODES, PLAIN_NODES, load, load_plain

import jgnnmi
from jgnnmi import InputError

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


VECTORS = [[0.5, 0.25, 3], [1, -2, 0.125], [0, 0, 1.5], [4, 5, 6.5]]

MASKS = np.array([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]], bool)


@pytest.mark.parametrize(
    ("spelled", "kind"),
    [
        (lambda row: ", ".join(map(str, row)), bool),
        (lambda row: ",".join(map(str, row)), int),
        (lambda row: ";".join(map(str, row)), float),
        (lambda row: " ".join(map(str, row)), bool),
        (lambda row: str(np.array(row)), int),
        (str, bool),
    ],
)
def test_dgls_masks_are_the_split_and_its_lists_the_features(spelled, kind):
    masks = dict(zip(["train_mask", "val_mask", "test_mask"], MASKS.astype(kind), strict=True))
    nodes = PLAIN_NODES[["id", "label"]].rename(columns={"id": "node_id"})
    graph = load_plain(nodes.assign(**masks, feat=list(map(spelled, VECTORS))))
    assert graph.feature_names == ("feat[0]", "feat[1]", "feat[2]")
    assert graph.features.tolist() == VECTORS
    assert np.array_equal(graph.parts, MASKS)


def test_a_column_named_split_is_the_split():
    graph = load_plain(PLAIN_NODES.assign(split=["train", "val", "test", "train"]))
    assert graph.feature_names == ("age",)
    assert np.array_equal(graph.parts, MASKS)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("is_train", [True, False, True, False]),
        ("member", [1, 0, 1, 0]),
        ("train_mask_0", [1, 0, 1, 0]),
        ("split", [0, 1, 2, 0]),
        ("group", ["train", "test", "spare", "train"]),
    ],
)
def test_membership_is_a_feature_only_on_request(name, cells):
    nodes = PLAIN_NODES.assign(**{name: cells})
    for tables in ({"nodes": nodes}, {"features": nodes[["id", name]]}):
        with pytest.raises(InputError, match=f"{name} may say which nodes are trained on"):
            load_plain(**tables)
    assert load_plain(nodes, ignore_columns=name).feature_names == ("age",)
    assert len(load_plain(nodes, categorical_columns=name).feature_names) == 1 + len(set(cells))


def test_standard_splits(data_dir, small):
    assert [mask.sum() for mask in jgnnmi.load("cora", data_dir).parts] == [140, 500, 1000]
    assert jgnnmi.load("chameleon_filtered", data_dir).parts.train.sum() == 409
    graph = load(NODES.assign(part=["Train", "val", "test", ""]), split_column="part")
    assert (np.array(graph.parts) == np.eye(3, 4)).all() and graph.feature_names == ("age",)
    with pytest.raises(InputError, match="has no split of its own"):
        jgnnmi.train(small, jgnnmi.TrainConfig(split="standard"))
