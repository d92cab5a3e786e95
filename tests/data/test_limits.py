"""What cannot fit in memory is refused before it is made."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from helpers import quick_study

import jgnnmi
from jgnnmi import InputError

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


def test_a_header_that_claims_a_huge_size_is_refused(tmp_path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f4", "fortran_order": False, "shape": (10**7, 10**5)}
    )
    (tmp_path / "x.npy").write_bytes(claim.getvalue())
    with zipfile.ZipFile(tmp_path / "g.npz", "w") as archive:
        archive.writestr("node_features.npy", claim.getvalue())
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.coo_array((10**12, 3)))
    nodes = pd.DataFrame({"label": [0, 1]})
    with pytest.raises(InputError, match=r"g.npz: (Unable to allocate|EOF)"):
        jgnnmi.load(tmp_path / "g.npz")
    for name, message in {
        "x.npy": "greater than file size",
        "x.npz": "over the limit of 200,000,000",
    }.items():
        with pytest.raises(InputError, match=message):
            jgnnmi.load_tables([(0, 1)], nodes, tmp_path / name)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"models": "gat", "heads": 256, "hidden": 65_536},
            "gat on 200 nodes .* would take at least",
        ),
        ({"splits": 1_000_000, "attack_splits": 1000}, "so many splits"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_at_once(small, monkeypatch, settings, message):
    monkeypatch.setattr("jgnnmi.memory.host_memory", lambda: 4e9)
    monkeypatch.setattr("jgnnmi.engine.targets.stream", pytest.fail)
    with pytest.raises(InputError, match=message):
        quick_study(small, **settings)
