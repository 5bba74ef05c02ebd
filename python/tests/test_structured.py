import runpy
from pathlib import Path

import numpy as np
import pytest

import halfstep
from halfstep.graph import Engine, Graph


def noise(shape, dtype=float):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def regular(shape, dtype=float):
    return noise(shape, dtype) + (4 + shape[-1]) * np.eye(shape[-1], dtype=dtype)


@pytest.mark.parametrize("types", [(float, float), (complex, float), (np.int32, np.complex64)])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5, 5), (5,)),
        ((5, 5), (2, 3, 5, 4)),
        ((5, 5), (0, 5, 4)),
        ((3, 5, 5), (5,)),
        ((3, 5, 5), (5, 2)),
        ((2, 1, 5, 5), (3, 5, 1)),
        ((2, 300, 300), (2, 300, 2)),
        ((0, 5, 5), (5,)),
        ((3, 5, 5), (3, 5, 0)),
        ((0, 0), (0,)),
        ((2, 0, 0), (0, 3)),
    ],
)
def test_shapes_are_numpys(a, b, types):
    a, b = np.asfortranarray(regular(a, types[0])), noise(b, types[1])
    x, expected = halfstep.solve(a, b), np.linalg.solve(a, b)
    assert (x.shape, x.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(x, expected, atol=1e-14)


def test_a_stack_names_the_system_at_fault():
    a = regular((4, 2, 2))
    assert [own.n for own in halfstep.solve(a, [1, 2], report=True)[1]] == [2] * 4
    a[1] = [[1, 1], [1, 1 + 1e-14]]
    with pytest.warns(halfstep.AccuracyWarning, match="system 1") as caught:
        halfstep.solve(a, [1, 2])
    assert caught[0].filename == __file__
    a[2] = 1
    with pytest.raises(np.linalg.LinAlgError, match="system 2.*singular"):
        halfstep.solve(a, [1, 2])
    with pytest.raises(ValueError, match=r"\(4, 2, 2\) and \(4, 2\)"):
        halfstep.solve(a, np.ones((4, 2)))


@pytest.mark.parametrize("copy", [True, False])
def test_factors_solve_transposed_systems(copy):
    a, b = regular((80, 80), complex), noise((80, 3), complex)
    factors = halfstep.factor(a, "i16", copy=copy)
    for trans, matrix in [("N", a), ("T", a.T), ("H", a.conj().T), (2, a.conj().T)]:
        np.testing.assert_allclose(matrix @ factors.solve(b, trans), b, atol=1e-13)
    with pytest.raises(ValueError, match="trans"):
        factors.solve(b, "X")


def test_the_assumption_decides_the_factors():
    a = regular((50, 50), complex)
    a, b = a @ a.conj().T, np.ones(50)
    kinds = [halfstep.solve(a, b, assume=own, report=True)[1].factorization for own in ["auto", "general"]]
    assert kinds == ["cholesky", "lu"]
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        halfstep.solve(-a, b, assume="positive-definite")


def test_a_graph_solves_complex_systems():
    graph, a, b = Graph(), np.asfortranarray(regular((9, 9), complex)), noise((9,))
    factors, given = graph.factors("f", 9), graph.input("b", 9, "f64")
    factor = graph.factor(factors, graph.input("a", (9, 9), "c128"))
    graph.program("solve", factor, graph.read("x", graph.solve(factors, given.astype("c128"))))
    graph.program("real", graph.read("y", graph.solve(factors, given)))
    with pytest.raises(ValueError, match="imaginary"):
        given.astype("c128").astype("f64")
    with Engine(graph.compile()) as engine:
        engine.lend("a", a)
        np.testing.assert_allclose(a @ engine.run("solve", {"b": b})["x"], b, atol=1e-14)
        with pytest.raises(ValueError, match="c128"):
            engine.run("real", {"b": b})


def test_kernel_ridge_regression_agrees_with_scikit_learn():
    gap, report = runpy.run_path(str(Path(__file__).parents[2] / "examples/kernel_ridge.py"))["main"]()
    assert gap < 1e-10 and report.factorization == "cholesky" and report.precision != "f64"
