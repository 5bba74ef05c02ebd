"""Differentiable solves and determinants, whose backward passes use the factors of the forward pass."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from .. import _derived, _factorization, _solver
from .._matrices import Array

# The matrices of a batch up to this order are factored again by each pass, all in one call. That takes less
# time than keeping factors for each.
_LARGEST_REFACTORED = 128


class LinAlgError(np.linalg.LinAlgError, torch.linalg.LinAlgError):  # type: ignore[misc, name-defined]
    """A matrix is singular. Handlers for NumPy's error and for torch's both catch it."""


class SlogdetResult(NamedTuple):
    sign: torch.Tensor
    logabsdet: torch.Tensor


def solve(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Solve a @ x = b with the checks of `halfstep.solve`, and the shapes of torch.linalg.solve.

    b is a batch of vectors if it is 1-D or has the shape a.shape[:-1]. x has the type of a @ b, though it is
    computed to float64 accuracy. Both tensors must be on the CPU.
    """
    _check_matrices(a)
    _check_tensor(b, "b")
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    columns = b.unsqueeze(-1) if is_vector else b
    if b.ndim == 0 or columns.shape[-2] != a.shape[-1]:
        raise ValueError(f"b must have {a.shape[-1]} rows as a does, but its shape is {tuple(b.shape)}")
    dtype = torch.promote_types(a.dtype, b.dtype)
    a = a.to(dtype)
    with _torch_errors():
        factors = _Factors(a, is_for_determinant=False)
    x: torch.Tensor = _Solve.apply(a, columns.to(dtype), factors, False)
    return x.squeeze(-1) if is_vector else x


def slogdet(a: torch.Tensor) -> SlogdetResult:
    """Return the sign and the logarithm of the determinant of each matrix, as torch.linalg.slogdet."""
    _check_matrices(a)
    factors = _Factors(a, is_for_determinant=True)
    return SlogdetResult(*_Slogdet.apply(a, factors))


class _Factors:
    """A batch of matrices, with factors for each unless they are small."""

    def __init__(self, a: torch.Tensor, is_for_determinant: bool) -> None:
        self._a = _to_array(a)
        self._threads = torch.get_num_threads()
        self._each: dict[tuple[int, ...], _factorization.Factorization] = {}
        if a.numel() and (a.ndim == 2 or a.shape[-1] > _LARGEST_REFACTORED):
            for index in np.ndindex(a.shape[:-2]):
                self._each[index] = _factorization.factor(
                    self._a[index],
                    precision="f64" if is_for_determinant else "auto",
                    threads=self._threads,
                    force=is_for_determinant,
                    copy=False,
                )

    def solve(self, b: Array, is_adjoint: bool) -> Array:
        if not self._each:
            a = np.swapaxes(self._a, -2, -1).conj() if is_adjoint else self._a
            return _solver.solve(a, b, threads=self._threads)
        batch = self._a.shape[:-2]
        b = np.broadcast_to(b, np.broadcast_shapes(batch, b.shape[:-2]) + b.shape[-2:])
        x = np.empty(b.shape, b.dtype)
        for index, factors in self._each.items():
            # A matrix serves every b along the axes where it is broadcast.
            own = [slice(None) if size == 1 else place for place, size in zip(index, batch, strict=True)]
            chosen = (..., *own, slice(None), slice(None))
            x[chosen] = factors.solve(b[chosen], "H" if is_adjoint else "N")
        return x

    def slogdet(self) -> tuple[Array, Array]:
        if not self._each:
            return _derived.slogdet(self._a, threads=self._threads)
        signs, logarithms = zip(*(factors.slogdet() for factors in self._each.values()), strict=True)
        return np.reshape(signs, self._a.shape[:-2]), np.reshape(logarithms, self._a.shape[:-2])

    def inv(self) -> Array:
        if not self._each:
            return _derived.inv(self._a, threads=self._threads)
        inverses = np.empty_like(self._a)
        for index, factors in self._each.items():
            if factors.report.rcond < np.finfo(np.float64).eps / 2:
                raise LinAlgError(
                    "the matrix is singular, so the logarithm of its determinant has no gradient"
                )
            inverses[index] = factors.inv()
        return inverses


class _Solve(torch.autograd.Function):
    """x = a⁻¹·b, or a⁻ᴴ·b. Its backward pass is one more of itself, so it has derivatives of any order."""

    @staticmethod
    def forward(
        ctx: Any, a: torch.Tensor, b: torch.Tensor, factors: _Factors, is_adjoint: bool
    ) -> torch.Tensor:
        with _torch_errors():
            x = _to_tensor(factors.solve(_to_array(b), is_adjoint), a.dtype)
        ctx.factors = factors
        ctx.is_adjoint = is_adjoint
        # The factors borrow a. Saving it makes torch refuse the backward pass once it has changed.
        ctx.save_for_backward(a, x)
        return x

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        a, x = ctx.saved_tensors
        of_b = _Solve.apply(a, grad, ctx.factors, not ctx.is_adjoint)
        of_a = None
        if ctx.needs_input_grad[0]:
            of_a = -x @ of_b.mH if ctx.is_adjoint else -of_b @ x.mH
        return of_a, of_b, None, None


class _Slogdet(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: torch.Tensor, factors: _Factors) -> tuple[torch.Tensor, torch.Tensor]:
        signs, logarithms = factors.slogdet()
        sign = _to_tensor(signs, a.dtype)
        ctx.factors = factors
        ctx.save_for_backward(a, sign)
        if not a.is_complex():
            ctx.mark_non_differentiable(sign)
        return sign, _to_tensor(logarithms, a.real.dtype)

    @staticmethod
    def backward(ctx: Any, of_sign: torch.Tensor, of_logarithm: torch.Tensor) -> tuple[torch.Tensor, None]:
        a, sign = ctx.saved_tensors
        # log det a = logabsdet + iθ with sign = exp(iθ), and its differential is tr(a⁻¹·da).
        weight = of_logarithm - 1j * (of_sign.conj() * sign).imag if a.is_complex() else of_logarithm
        inverse = _Inverse.apply(a, ctx.factors)
        return weight[..., None, None] * inverse.mH, None


class _Inverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: torch.Tensor, factors: _Factors) -> torch.Tensor:
        with _torch_errors():
            inverse = _to_tensor(factors.inv(), a.dtype)
        ctx.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None]:
        (inverse,) = ctx.saved_tensors
        return -inverse.mH @ grad @ inverse.mH, None


@contextlib.contextmanager
def _torch_errors() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise LinAlgError(str(error)) from None


def _check_tensor(given: object, name: str) -> None:
    if not isinstance(given, torch.Tensor):
        raise ValueError(f"{name} must be a tensor, not {type(given).__name__}")
    if not given.is_cpu or given.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor on the CPU, not {given.layout} on {given.device}")


def _check_matrices(a: torch.Tensor) -> None:
    _check_tensor(a, "a")
    if not (a.is_floating_point() or a.is_complex()):
        raise ValueError(f"a must hold floating-point or complex numbers, not {a.dtype}")
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        shape = tuple(a.shape)
        raise ValueError(f"a must be square, (..., n, n), but it is {shape}; halfstep.lstsq takes any shape")


def _to_array(tensor: torch.Tensor) -> Array:
    wide = tensor.detach().to(torch.complex128 if tensor.is_complex() else torch.float64)
    return wide.resolve_conj().resolve_neg().numpy()


def _to_tensor(array: Array, dtype: torch.dtype) -> torch.Tensor:
    wide = torch.from_numpy(np.asarray(array))
    tensor = wide.to(dtype)
    if tensor is not wide and (tensor.isinf() & wide.isfinite()).any():
        raise LinAlgError(f"the result is too large for {dtype}")
    return tensor
