"""FBGEMM 1.9.0 from the fbgemm-gpu-cpu wheel: its table-batched module, and the C++ kernels behind it."""

import ctypes
import mmap
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, byref, c_bool, c_float, c_int64, c_void_p
from pathlib import Path
from typing import Any

import iced_x86
import numpy as np
from numpy.typing import NDArray

# With conda-forge's torch, FBGEMM finds the CPU's features only if this library is loaded first.
if (_c10 := Path(sys.base_prefix, "lib/libc10.so")).exists():
    ctypes.CDLL(str(_c10), ctypes.RTLD_GLOBAL)

import fbgemm_gpu
from fbgemm_gpu import split_table_batched_embeddings_ops_training as training
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType

Array = NDArray[Any]
_library = ctypes.CDLL(str(Path(fbgemm_gpu.__file__).with_name("fbgemm.so")))
_library.cpuinfo_initialize()
if not _library._ZN6fbgemm20fbgemmHasAvx2SupportEv() & 1:
    raise RuntimeError("FBGEMM sees no AVX2, and would run its scalar code")

_UPDATE = "_ZN6fbgemm33GenerateRowWiseSparseAdaGradFusedIll{}EENS_34RowWiseSparseAdaGradFusedSignatureIT_T0_T1_E4TypeEiibbi"  # noqa: E501
_LOOK_UP = "_ZN6fbgemm22GenerateEmbeddingSpMDMI{}llfLb0EEENS_29EmbeddingSpMDMKernelSignatureIT_T0_T1_T2_E4TypeElbbibbbb"  # noqa: E501
_PREFETCH = 16


def module(shapes: list[tuple[int, int]], is_half: bool) -> Any:
    return training.SplitTableBatchedEmbeddingBagsCodegen(
        [(*shape, training.EmbeddingLocation.HOST, training.ComputeDevice.CPU) for shape in shapes],
        optimizer=EmbOptimType.EXACT_ROWWISE_ADAGRAD,
        weights_precision=SparseType.FP16 if is_half else SparseType.FP32,
    )


class _Function:
    """A std::function of libstdc++: two words of captures, a manager, and an invoker of references."""

    def __init__(self, generator: str, w: Array, *arguments: object) -> None:
        self.words = (c_void_p * 4)()
        _library[generator.format("NS_7float16E" if w.itemsize == 2 else "f")](self.words, *arguments)
        self.invoker = CFUNCTYPE(c_bool)(self.words[3])

    def __call__(self, *arguments: Any) -> None:
        if not self.invoker(self.words, *map(byref, arguments)):
            raise RuntimeError("FBGEMM refused the call")

    def repair(self) -> None:
        """Swaps the generated code, which is the second capture, for a copy with no legacy SSE in it."""
        start, instructions = self.words[1], []
        while not instructions or instructions[-1].mnemonic != iced_x86.Mnemonic.RET:
            address = instructions[-1].next_ip if instructions else start
            instructions.append(
                _as_vex(iced_x86.Decoder(64, ctypes.string_at(address, 15), ip=address).decode())
            )
        self.pages = mmap.mmap(-1, 1 << 20, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        self.words[1] = np.frombuffer(self.pages, np.uint8).ctypes.data
        encoder = iced_x86.BlockEncoder(64)
        encoder.add_many(instructions)
        self.pages.write(encoder.encode(self.words[1]))


def _as_vex(old: iced_x86.Instruction) -> iced_x86.Instruction:
    code, new = iced_x86.Code, old.copy()
    between_registers = old.op1_kind == old.op0_kind == iced_x86.OpKind.REGISTER
    if old.mnemonic == iced_x86.Mnemonic.MOVSS and not between_registers:
        new.code = code.VEX_VMOVSS_XMM_M32 if old.code == code.MOVSS_XMM_XMMM32 else code.VEX_VMOVSS_M32_XMM
    elif vex := {
        code.MOVSS_XMM_XMMM32: code.VEX_VMOVSS_XMM_XMM_XMM,
        code.ADDSS_XMM_XMMM32: code.VEX_VADDSS_XMM_XMM_XMMM32,
        code.DIVSS_XMM_XMMM32: code.VEX_VDIVSS_XMM_XMM_XMMM32,
        code.SQRTSS_XMM_XMMM32: code.VEX_VSQRTSS_XMM_XMM_XMMM32,
    }.get(old.code):
        new.code, new.op2_kind, new.op2_register = vex, old.op1_kind, old.op1_register
        new.op1_kind, new.op1_register = old.op0_kind, old.op0_register
    return new


def _call(
    function: _Function, w: Array, offsets: Array, *rest: Array | float | None
) -> Callable[[Array], None]:
    """A call that needs only its indices, which take the place of the first None."""
    sizes = [c_int64(size) for size in (len(offsets) - 1, offsets[-1], len(w))]
    given = [
        c_float(x) if isinstance(x, float) else c_void_p(None if x is None else x.ctypes.data) for x in rest
    ]
    slot = next(pointer for pointer, x in zip(given, rest, strict=True) if x is None)

    def call(indices: Array) -> None:
        slot.value = indices.ctypes.data
        function(*sizes, *given)

    return call


def update(
    w: Array, h: Array, g: Array, offsets: Array, stochastic: bool, repaired: bool
) -> Callable[[Array], None]:
    function = _Function(_UPDATE, w, w.shape[1], _PREFETCH, True, stochastic, -1)
    if repaired:
        function.repair()
    return _call(function, w, offsets, w, g, h, None, offsets, 1e-8, -0.01)


def look_up(w: Array, offsets: Array, out: Array) -> Callable[[Array], None]:
    function = _Function(_LOOK_UP, w, c_int64(w.shape[1]), False, False, _PREFETCH, False, True, False, False)
    return _call(function, w, offsets, w, None, offsets, None, out)
