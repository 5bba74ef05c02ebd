//! The table of kernel sets: for each kind of processor, its tile, its multiplies and their speed.
//!
//! Packing, the drivers and the solver's cost model take these facts from here and know no instruction set.

use super::hardware::Core;
use super::isa::Isa;
use crate::Precision;

/// The kernels that one combination of CPU features allows.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct KernelSet {
    pub(crate) name: &'static str,
    pub(crate) isa: Isa,
    /// The features that it needs beyond those of its instruction set.
    pub(crate) extensions: &'static [&'static str],
    pub(crate) tile: TileShape,
    i16: Multiply,
    bf16: Multiply,
    f16: Multiply,
}

/// The block of C whose sums a kernel holds in registers. They take three quarters of the registers, and the rest
/// hold a step of B, a word of A and a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TileShape {
    pub(crate) rows: usize,
    /// Vector registers across a row.
    pub(crate) vectors: usize,
    pub(crate) vector_bytes: usize,
}

const PORTABLE: KernelSet = KernelSet {
    name: "portable",
    isa: Isa::Portable,
    extensions: &[],
    tile: TileShape { rows: 4, vectors: 1, vector_bytes: 32 },
    i16: Multiply::PairedI16,
    bf16: Multiply::WidenedBf16,
    f16: Multiply::WidenedF16,
};

const AVX2: KernelSet = KernelSet {
    name: "avx2",
    isa: Isa::Avx2,
    tile: TileShape { rows: 6, vectors: 2, vector_bytes: 32 },
    ..PORTABLE
};

const AVX512: KernelSet = KernelSet {
    name: "avx512",
    isa: Isa::Avx512,
    tile: TileShape { rows: 6, vectors: 4, vector_bytes: 64 },
    ..PORTABLE
};

const NEON: KernelSet = KernelSet {
    name: "neon",
    isa: Isa::Neon,
    tile: TileShape { rows: 6, vectors: 4, vector_bytes: 16 },
    i16: Multiply::LongI16,
    ..PORTABLE
};

/// Every set, slowest first. A processor uses the last one whose features it has.
pub(crate) const KERNEL_SETS: &[KernelSet] = &[
    PORTABLE,
    AVX2,
    KernelSet { name: "avx_vnni", extensions: &["avxvnni"], i16: Multiply::DotI16, ..AVX2 },
    AVX512,
    KernelSet { name: "avx512_vnni", extensions: &["avx512vnni"], i16: Multiply::DotI16, ..AVX512 },
    KernelSet {
        name: "avx512_bf16",
        extensions: &["avx512vnni", "avx512bf16"],
        i16: Multiply::DotI16,
        bf16: Multiply::DotBf16,
        ..AVX512
    },
    NEON,
    KernelSet { name: "neon_fhm", extensions: &["fhm"], f16: Multiply::LongF16, ..NEON },
    KernelSet {
        name: "neon_bf16",
        extensions: &["fhm", "bf16"],
        f16: Multiply::LongF16,
        bf16: Multiply::MatrixBf16,
        ..NEON
    },
];

impl KernelSet {
    pub(crate) fn multiply(&self, precision: Precision) -> Multiply {
        match precision {
            Precision::F64 => Multiply::F64,
            Precision::F32 => Multiply::F32,
            Precision::F16 => self.f16,
            Precision::Bf16 => self.bf16,
            Precision::I16 => self.i16,
        }
    }

    /// Whether a `core` multiplies in `precision` by Winograd's inner product. That changes neither strips nor bits.
    pub(crate) fn uses_winograd(&self, precision: Precision, core: Core) -> bool {
        let gains = match self.multiply(precision) {
            Multiply::PairedI16 => self.isa != Isa::Portable,
            // Sixteen registers hold too few sums for the loads to keep up with `vpdpwssd`.
            Multiply::DotI16 => self.isa == Isa::Avx512,
            _ => false,
        };
        gains && core.has_spare_adders
    }

    /// How many times faster than in fp32 a `core` multiplies matrices in a 16-bit `precision`.
    pub(crate) fn speedup(&self, precision: Precision, core: Core) -> f64 {
        match self.multiply(precision) {
            Multiply::DotI16 if self.uses_winograd(precision, core) => 2.7,
            Multiply::DotI16 => 1.9,
            // The addition gains only where it has ports of its own, as it has on 256 bits.
            Multiply::PairedI16 if self.isa == Isa::Avx2 => core.paired_i16,
            Multiply::DotBf16 | Multiply::MatrixBf16 => core.dot_bf16,
            _ => 1.0,
        }
    }
}

/// What holds for the tiles of all sets, in every precision.
pub(crate) struct TileLimits {
    /// The entries in the largest tile.
    pub(crate) most_entries: usize,
    /// The least number that is a multiple of every tile's rows, and of its columns.
    pub(crate) common_multiple: usize,
}

pub(crate) const ALL_TILES: TileLimits = {
    let mut limits = TileLimits { most_entries: 0, common_multiple: 1 };
    let mut index = 0;
    while index < KERNEL_SETS.len() {
        let tile = KERNEL_SETS[index].tile;
        let columns = tile.vectors * tile.vector_bytes / size_of::<f32>();
        if tile.rows * columns > limits.most_entries {
            limits.most_entries = tile.rows * columns;
        }
        let so_far = limits.common_multiple;
        while !limits.common_multiple.is_multiple_of(tile.rows)
            || !limits.common_multiple.is_multiple_of(columns)
        {
            limits.common_multiple += so_far;
        }
        index += 1;
    }
    limits
};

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
}

impl Multiply {
    pub(crate) fn precision(self) -> Precision {
        match self {
            Self::F64 => Precision::F64,
            Self::F32 => Precision::F32,
            Self::WidenedF16 | Self::LongF16 => Precision::F16,
            Self::WidenedBf16 | Self::DotBf16 | Self::MatrixBf16 => Precision::Bf16,
            Self::PairedI16 | Self::DotI16 | Self::LongI16 => Precision::I16,
        }
    }

    /// The consecutive values along the depth that the multiply takes at once. Together they are a *word*.
    pub(crate) fn group(self) -> usize {
        match self {
            Self::MatrixBf16 => 4,
            Self::DotBf16 | Self::PairedI16 | Self::DotI16 => 2,
            Self::F64 | Self::F32 | Self::WidenedF16 | Self::WidenedBf16 | Self::LongF16 | Self::LongI16 => 1,
        }
    }

    pub(crate) fn word_bytes(self) -> usize {
        self.group() * self.precision().bytes()
    }

    /// Whether each row of A and each column of B has a scale of its own.
    pub(crate) fn is_scaled(self) -> bool {
        self.precision().bytes() == 2
    }

    /// Whether each row of A and each column of B has a correction for Winograd's inner product.
    pub(crate) fn has_corrections(self) -> bool {
        matches!(self, Self::PairedI16 | Self::DotI16)
    }
}
