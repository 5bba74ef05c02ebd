//! The ways in which a product's kernel can multiply.

use crate::Precision;

/// How a kernel multiplies one step along the depth and adds it to the sums. It decides how operands are packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Multiply {
    F64,
    F32,
    /// fp16 values are widened to `f32` when they are loaded.
    WidenedF16,
    /// bfloat16 values are widened to `f32` when they are loaded.
    WidenedBf16,
    /// One instruction multiplies pairs of bfloat16 and adds them.
    DotBf16,
    /// One instruction multiplies pairs of integers, and another adds them to the sums.
    PairedI16,
    /// One instruction multiplies pairs of integers and adds them.
    DotI16,
    /// The multiply widens single fp16 values.
    LongF16,
    /// The multiply widens single integers.
    LongI16,
    /// One instruction multiplies two lanes of A by two of B, in runs of four bfloat16.
    MatrixBf16,
    /// One instruction multiplies runs of four integers, and adds them to sums of 64 bits.
    WideDotI16,
    /// The sums are fp16 values too.
    SummedF16,
    /// One instruction of AMX multiplies 16 lanes of A by 16 of B, in runs of 32 bfloat16.
    AmxBf16,
    /// Four instructions of AMX multiply the high and the low bytes of 16 lanes by those of 16, in runs of 64.
    AmxI16,
}

impl Multiply {
    pub(crate) fn precision(self) -> Precision {
        match self {
            Self::F64 => Precision::F64,
            Self::F32 => Precision::F32,
            Self::WidenedF16 | Self::LongF16 | Self::SummedF16 => Precision::F16,
            Self::WidenedBf16 | Self::DotBf16 | Self::MatrixBf16 | Self::AmxBf16 => Precision::Bf16,
            Self::PairedI16 | Self::DotI16 | Self::LongI16 | Self::WideDotI16 | Self::AmxI16 => {
                Precision::I16
            }
        }
    }

    /// The consecutive values along the depth that the multiply takes at once. Together they are a *word*.
    pub(crate) fn group(self) -> usize {
        match self {
            Self::AmxI16 => 64,
            Self::AmxBf16 => 32,
            Self::MatrixBf16 | Self::WideDotI16 => 4,
            Self::DotBf16 | Self::PairedI16 | Self::DotI16 => 2,
            Self::F64 | Self::F32 | Self::WidenedF16 | Self::WidenedBf16 => 1,
            Self::LongF16 | Self::LongI16 | Self::SummedF16 => 1,
        }
    }

    pub(crate) fn word_bytes(self) -> usize {
        self.group() * self.precision().bytes()
    }

    /// Bytes that one sum takes in a register.
    pub(crate) const fn sum_bytes(self) -> usize {
        match self {
            Self::F64 | Self::WideDotI16 => 8,
            Self::SummedF16 => 2,
            _ => 4,
        }
    }

    /// Whether each row of A and each column of B has a scale of its own.
    pub(crate) fn is_scaled(self) -> bool {
        self.precision().bytes() == 2
    }

    /// Whether each row of A and each column of B has a correction: for Winograd's inner product, or for the offset
    /// that frees AMX's bytes of their sign.
    pub(crate) fn has_corrections(self) -> bool {
        matches!(self, Self::PairedI16 | Self::DotI16 | Self::AmxI16)
    }
}
