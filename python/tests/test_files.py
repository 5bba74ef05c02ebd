"""Matrices as NumPy and SciPy write them."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import halfstep

DENSE = np.array([[4.0, 0, 1, 0, 0, 2], [0, 0, 0, -3, 0, 0], [7, 5, 0, 0, 0, 0], [0, 0, 0, 0, 1, 9]])
MATRICES = [
    DENSE,
    DENSE * (1 - 0.5j),
    DENSE.astype(np.float32),
    DENSE.astype(np.int16),
    DENSE != 0,
    0 * DENSE,
]


def assert_reads(path, expected):
    np.testing.assert_array_equal(halfstep.read_matrix(path), expected)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_of_an_npz_are_chosen_by_name(tmp_path, save):
    path = tmp_path / "a.npz"
    save(path, *MATRICES, fortran=np.asfortranarray(DENSE), names=["a", "b"], cube=np.ones((2, 2, 2)))
    for number, matrix in enumerate(MATRICES):
        assert_reads(f"{path}:arr_{number}", matrix)
    assert_reads(f"{path}:fortran", DENSE)
    for suffix, message in [
        ("", "several arrays"),
        (":names", "array of strings"),
        (":cube", "3 dimensions"),
    ]:
        with pytest.raises(ValueError, match=message):
            halfstep.read_matrix(f"{path}{suffix}")


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_every_sparse_layout_of_scipy_is_read(tmp_path, layout):
    for matrix in MATRICES:
        sparse = scipy.sparse.csr_array(matrix)
        sparse = sparse.tobsr((2, 3)) if layout == "bsr" else sparse.asformat(layout)
        scipy.sparse.save_npz(tmp_path / "a.npz", sparse)
        assert_reads(tmp_path / "a.npz", matrix)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_dense_and_sparse_variables_of_a_mat_file_are_read(tmp_path, is_compressed):
    path = tmp_path / "a.mat"
    for matrix in MATRICES:
        problem = {"title": "frame", "A": scipy.sparse.csc_array(matrix), "empty": []}
        variables = {"cells": np.array([1, "a"], object), "Problem": problem, "dense": matrix}
        scipy.io.savemat(path, variables, do_compression=is_compressed)
        assert_reads(f"{path}:Problem.A", matrix)
        assert_reads(f"{path}:dense", matrix)


def test_a_mat_file_of_level_4_is_named(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"a": DENSE}, format="4")
    with pytest.raises(ValueError, match="level 4"):
        halfstep.read_matrix(tmp_path / "a.mat")


def test_harwell_boeing_is_read_to_the_last_bit(tmp_path):
    matrix = scipy.sparse.random_array((30, 30), density=0.3, rng=1, format="csc")
    matrix.data -= 0.5
    scipy.io.hb_write(str(tmp_path / "a.rua"), matrix)
    assert_reads(tmp_path / "a.rua", matrix.toarray())
