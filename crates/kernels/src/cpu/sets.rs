//! The table of kernel sets: for each kind of processor, its tile, its multiplies and their speed.
//!
//! Packing, the drivers and the solver's cost model take these facts from here and know no instruction set.

use super::hardware::Core;
use super::isa::Isa;
use super::multiply::Multiply;
use crate::Precision;

/// The kernels that one combination of CPU features allows.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct KernelSet {
    pub(crate) name: &'static str,
    pub(crate) isa: Isa,
    /// The features that it needs beyond those of its instruction set.
    pub(crate) extensions: &'static [&'static str],
    /// The tile in `f32` and `f64`, and of most multiplies of 16 bits.
    pub(crate) tile: TileShape,
    i16: Multiply,
    bf16: Multiply,
    f16: Multiply,
}

/// The block of C whose sums a kernel holds in registers. They take three quarters of the vector registers, and the
/// rest hold a step of B, a word of A and a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TileShape {
    /// The instructions that compute it.
    pub(crate) isa: Isa,
    pub(crate) rows: usize,
    /// Vector registers across a row.
    pub(crate) vectors: usize,
    pub(crate) vector_bytes: usize,
}

const PORTABLE: KernelSet = KernelSet {
    name: "portable",
    isa: Isa::Portable,
    extensions: &[],
    tile: TileShape { isa: Isa::Portable, rows: 4, vectors: 1, vector_bytes: 32 },
    i16: Multiply::PairedI16,
    bf16: Multiply::WidenedBf16,
    f16: Multiply::WidenedF16,
};

const AVX2: KernelSet = KernelSet {
    name: "avx2",
    isa: Isa::Avx2,
    tile: TileShape { isa: Isa::Avx2, rows: 6, vectors: 2, vector_bytes: 32 },
    ..PORTABLE
};

const AVX512: KernelSet = KernelSet {
    name: "avx512",
    isa: Isa::Avx512,
    tile: TileShape { isa: Isa::Avx512, rows: 6, vectors: 4, vector_bytes: 64 },
    ..PORTABLE
};

const NEON: KernelSet = KernelSet {
    name: "neon",
    isa: Isa::Neon,
    tile: TileShape { isa: Isa::Neon, rows: 6, vectors: 4, vector_bytes: 16 },
    i16: Multiply::LongI16,
    ..PORTABLE
};

/// SVE has a set for each length of its vectors.
const fn sve(vector_bytes: usize) -> KernelSet {
    const MOST_BYTES_ACROSS: usize = 256;
    let vectors = if 4 * vector_bytes > MOST_BYTES_ACROSS { MOST_BYTES_ACROSS / vector_bytes } else { 4 };
    KernelSet {
        name: "sve",
        isa: Isa::Sve,
        tile: TileShape { isa: Isa::Sve, rows: 6, vectors, vector_bytes },
        i16: Multiply::WideDotI16,
        ..PORTABLE
    }
}

const fn sve_bf16(vector_bytes: usize) -> KernelSet {
    // Cores with short vectors have as many lanes in NEON as in SVE, and only NEON can widen fp16 as it multiplies.
    let f16 = if vector_bytes <= 32 { Multiply::LongF16 } else { Multiply::WidenedF16 };
    KernelSet {
        name: "sve_bf16",
        extensions: &["fhm", "svebf16"],
        bf16: Multiply::MatrixBf16,
        f16,
        ..sve(vector_bytes)
    }
}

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
    KernelSet { name: "amx", isa: Isa::Amx, i16: Multiply::AmxI16, bf16: Multiply::AmxBf16, ..AVX512 },
    NEON,
    KernelSet { name: "neon_fhm", extensions: &["fhm"], f16: Multiply::LongF16, ..NEON },
    KernelSet {
        name: "neon_bf16",
        extensions: &["fhm", "bf16"],
        f16: Multiply::LongF16,
        bf16: Multiply::MatrixBf16,
        ..NEON
    },
    sve(16),
    sve(32),
    sve(64),
    sve(128),
    sve(256),
    sve_bf16(16),
    sve_bf16(32),
    sve_bf16(64),
    sve_bf16(128),
    sve_bf16(256),
    // For the A64FX, which has no other fast multiply of fp16.
    KernelSet { name: "sve_f16_sums", f16: Multiply::SummedF16, ..sve(64) },
];

impl KernelSet {
    pub(crate) const fn multiply(&self, precision: Precision) -> Multiply {
        match precision {
            Precision::F64 => Multiply::F64,
            Precision::F32 => Multiply::F32,
            Precision::F16 => self.f16,
            Precision::Bf16 => self.bf16,
            Precision::I16 => self.i16,
        }
    }

    pub(crate) const fn tile_in(&self, precision: Precision) -> TileShape {
        match self.multiply(precision) {
            Multiply::LongF16 => NEON.tile,
            // These vectors hold twice as many sums, so the tile grows downwards instead.
            Multiply::SummedF16 => TileShape { rows: 12, vectors: 2, ..self.tile },
            Multiply::AmxBf16 => TileShape { isa: Isa::Amx, rows: 32, vectors: 2, ..self.tile },
            Multiply::AmxI16 => TileShape { isa: Isa::Amx, rows: 16, vectors: 1, ..self.tile },
            _ => self.tile,
        }
    }

    /// Whether its products in fp16 round their sums to fp16. Such a set is used only when it is asked for.
    pub(crate) fn has_f16_sums(&self) -> bool {
        self.f16 == Multiply::SummedF16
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
            Multiply::WideDotI16 => core.wide_dot_i16,
            Multiply::SummedF16 => 1.9,
            // Their peaks are 8 and 16, but at the depth of a panel the traffic of C takes as long as the multiplies.
            Multiply::AmxI16 | Multiply::AmxBf16 => 4.0,
            _ => 1.0,
        }
    }
}

/// What holds for the tiles of all sets, in every precision.
pub(crate) struct TileLimits {
    /// The bytes of C in the largest tile.
    pub(crate) most_bytes: usize,
    /// The least number that is a multiple of every tile's rows, and of its columns.
    pub(crate) common_multiple: usize,
}

impl TileLimits {
    const fn include(&mut self, set: &KernelSet, precision: Precision) {
        let tile = set.tile_in(precision);
        let columns = tile.vectors * tile.vector_bytes / set.multiply(precision).sum_bytes();
        let entry_bytes =
            if matches!(precision, Precision::F64) { size_of::<f64>() } else { size_of::<f32>() };
        if tile.rows * columns * entry_bytes > self.most_bytes {
            self.most_bytes = tile.rows * columns * entry_bytes;
        }
        let so_far = self.common_multiple;
        while !self.common_multiple.is_multiple_of(tile.rows) || !self.common_multiple.is_multiple_of(columns)
        {
            self.common_multiple += so_far;
        }
    }
}

pub(crate) const ALL_TILES: TileLimits = {
    let mut limits = TileLimits { most_bytes: 0, common_multiple: 1 };
    let mut index = 0;
    while index < KERNEL_SETS.len() * Precision::ALL.len() {
        limits.include(
            &KERNEL_SETS[index / Precision::ALL.len()],
            Precision::ALL[index % Precision::ALL.len()],
        );
        index += 1;
    }
    limits
};
