import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import halfstep
import halfstep.torch

KINDS = [torch.float64, torch.complex128]


def matrices(*shape, dtype=torch.float64):
    torch.manual_seed(0)
    return (torch.randn(*shape, dtype=dtype) + 3 * shape[-1] ** 0.5 * torch.eye(shape[-1])).requires_grad_()


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize(
    "shapes", [((3, 3), (3,)), ((3, 3), (2, 3, 2)), ((2, 3, 3), (2, 3)), ((2, 1, 3, 3), (2, 3, 1))]
)
def test_the_first_two_derivatives_are_right(shapes, dtype):
    a = matrices(*shapes[0], dtype=dtype)
    b = torch.randn(shapes[1], dtype=dtype, requires_grad=True)
    torch.testing.assert_close(halfstep.torch.solve(a, b), torch.linalg.solve(a, b))
    torch.testing.assert_close(tuple(halfstep.torch.slogdet(a)), tuple(torch.linalg.slogdet(a)))
    for function, inputs in (halfstep.torch.solve, (a, b)), (halfstep.torch.slogdet, (a,)):
        assert gradcheck(function, inputs)
        assert gradgradcheck(function, inputs)


@pytest.mark.parametrize("dtype", [*KINDS, torch.float32])
def test_large_matrices_are_factored_once(dtype, monkeypatch):
    a = matrices(2, 1, 130, 130, dtype=dtype)
    b = torch.randn(3, 130, 2, dtype=dtype, requires_grad=True)

    def loss(library):
        return library.solve(a, b).abs().square().sum() + library.slogdet(a).logabsdet.sum()

    ours = loss(halfstep.torch)
    monkeypatch.delattr(halfstep._native, "Solver")
    expected = torch.autograd.grad(loss(torch.linalg), (a, b))
    torch.testing.assert_close(torch.autograd.grad(ours, (a, b)), expected, rtol=1e-4, atol=1e-5)


def test_a_matrix_that_changes_before_the_backward_pass_is_refused():
    a = matrices(4, 4).clone()
    x = halfstep.torch.solve(a, torch.ones(4))
    a *= 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        x.sum().backward()


@pytest.mark.parametrize("shape", [(3, 3), (2, 3, 3)])
def test_a_singular_matrix_raises_the_errors_of_both_libraries(shape):
    a = torch.ones(shape, requires_grad=True)
    for error in torch.linalg.LinAlgError, np.linalg.LinAlgError:
        with pytest.raises(error, match="singular"):
            halfstep.torch.solve(a, torch.ones(3))
    sign, logarithm = halfstep.torch.slogdet(a)
    assert (sign == 0).all() and logarithm.isneginf().all()
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        logarithm.sum().backward()


def test_bad_input_is_named():
    a = torch.eye(3)
    for message, arguments in {
        "must be square": (a[:2], a[0]),
        "must have 3 rows": (a, a[:2]),
        "must be a tensor": (a, [1, 2, 3]),
        "on the CPU": (a.to("meta"), a),
        "floating-point": (a.long(), a),
        "holds inf": (a / 0, a),
        "too large for torch.float32": (a * 1e-30, a * 1e30),
    }.items():
        with pytest.raises(ValueError, match=message):
            halfstep.torch.solve(*arguments)
