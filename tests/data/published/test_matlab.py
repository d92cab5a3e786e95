"""Matrices from MATLAB files."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from helpers import dense

from jgnnmi.data.published.matlab import read_mat

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", [bool, "u1", "i2", "i8", "f4", "f8"])
def test_matlab_matrices_come_back(tmp_path, dtype, compressed):
    matrix = np.array([[0, 1, 0], [3, 0, 2]]).astype(dtype)
    content = {"note": {"a": "b"}, "dense": matrix, "S": scipy.sparse.csc_array(matrix)}
    scipy.io.savemat(tmp_path / "g.mat", content, do_compression=compressed)
    for read in read_mat(tmp_path / "g.mat", ("dense", "S")):
        assert dense(read).tolist() == matrix.tolist()
