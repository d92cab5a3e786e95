"""Pools of shadows are saved, found again, and never stale."""

import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import (
    STORED,
    quick_study,
)

from jgnnmi import InputError, methods
from jgnnmi.engine import targets

LIRA = {"samplers": "random", "edge_access": "all_edges", "attacks": "lira", "attack_splits": 1}


@pytest.fixture
def trained(monkeypatch):
    """The shadows that are trained rather than loaded."""
    tags, jobs = [], targets.training_jobs

    def counting(*arguments):
        for job in jobs(*arguments):
            tags.extend([job.tag.identity[-1]] * ("block" in job.tag.names))
            yield job

    monkeypatch.setattr(targets, "training_jobs", counting)
    return tags


def test_a_pool_is_reused_grown_and_never_stale(small, tmp_path, trained):
    def study(graph=small, **settings):
        trained.clear()
        return quick_study(graph, **LIRA | {"shadows": 4, "shadow_dir": tmp_path} | settings)

    first = study()
    assert trained == [0, 1, 2, 3, 0, 1]  # and a blind model for each split
    pd.testing.assert_frame_equal(study().summary, first.summary, check_exact=True)
    assert trained == []
    grown = study(shadows=6, attacks="base")
    assert trained == [4, 5]
    anew = study(shadows=6, attacks="base", shadow_dir=None)
    pd.testing.assert_frame_equal(grown.summary, anew.summary, check_exact=True)
    relabelled = dataclasses.replace(
        small, labels=np.r_[(small.labels[0] + 1) % 3, small.labels[1:]]
    )
    for other in ({"graph": relabelled}, {"seed": 1}, {"weight_decay": 0}):
        study(**other)
        assert len(trained) == 6


def test_a_damaged_or_misplaced_shadow_is_refused(small, tmp_path):
    quick_study(small, **LIRA, shadows=2, shadow_dir=tmp_path)
    file = next(tmp_path.glob("*/00000.safetensors"))
    for content in (file.read_bytes()[:-9], file.with_stem("00001").read_bytes()):
        file.write_bytes(content)
        with pytest.raises(InputError, match=r"00000.*delete it"):
            quick_study(small, **LIRA, shadows=2, shadow_dir=tmp_path)


def test_a_pool_of_format_one_is_still_used(small, tmp_path, trained):
    shutil.copytree(STORED / "pool_format_1", tmp_path / "pool")
    results = quick_study(small, **LIRA, shadows=2, shadow_dir=tmp_path / "pool")
    assert trained == []
    anew = quick_study(small, **LIRA, shadows=2)
    assert results.summary["auc"].item() == pytest.approx(anew.summary["auc"].item(), abs=0.005)


def test_a_change_to_one_method_leaves_the_others_pools(small, tmp_path, monkeypatch):
    cell = {"samplers": "random", "edge_access": "no_graph", "attacks": "lira", "shadows": 2}
    counts = []
    for revisions in {}, {methods.NodePrivateVotes: 1}, {methods.GCNMethod: 1}:
        monkeypatch.setattr(methods.registry, "_OWN_REVISIONS", revisions)
        quick_study(small, **cell, shadow_dir=tmp_path)
        counts.append(len(list(tmp_path.iterdir())))
    assert counts == [2, 2, 4]  # the shadows and the blind models
