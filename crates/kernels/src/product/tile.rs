//! The micro-kernel, which subtracts the product of two packed strips from one tile of C, and the layout of
//! those strips.
//!
//! A strip holds a few rows of A, or columns of B: its *lanes*. It is a run of *steps* along the depth, each with
//! one word for every lane. A word is one value, or as many consecutive values as the multiply takes at once. In
//! the 16-bit formats one `f32` scale for every lane follows the last step. Spare lanes are zero.

use std::fmt;

use super::portable;
use crate::jit::{Cache, Code, Descriptor};
use crate::{Cpu, Isa, MatMut, Order, Precision, Scalar};

/// How a step is multiplied and added to the sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Multiply {
    F64,
    F32,
    WidenedF16,
    WidenedBf16,
    DotBf16,
    /// Pairs are multiplied by one instruction, and added to the sums by another.
    PairedI16,
    DotI16,
    /// Single values, which the multiply widens.
    LongF16,
    LongI16,
    /// Runs of four, two lanes of A by two of B.
    MatrixBf16,
}

impl Multiply {
    pub(super) fn precision(self) -> Precision {
        match self {
            Self::F64 => Precision::F64,
            Self::F32 => Precision::F32,
            Self::WidenedF16 | Self::LongF16 => Precision::F16,
            Self::WidenedBf16 | Self::DotBf16 | Self::MatrixBf16 => Precision::Bf16,
            Self::PairedI16 | Self::DotI16 | Self::LongI16 => Precision::I16,
        }
    }

    /// Values in a word.
    pub(super) fn group(self) -> usize {
        match self {
            Self::MatrixBf16 => 4,
            Self::DotBf16 | Self::PairedI16 | Self::DotI16 => 2,
            _ => 1,
        }
    }

    pub(super) fn word_bytes(self) -> usize {
        self.group() * self.precision().bytes()
    }

    pub(super) fn is_scaled(self) -> bool {
        self.precision().bytes() == 2
    }
}

/// The kernels for one format on one instruction set, which share their strips.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Family {
    pub(super) isa: Isa,
    pub(super) multiply: Multiply,
    /// Lanes in a strip of A, and rows in a whole tile.
    pub(super) rows: usize,
    /// Lanes in a strip of B, and columns in a whole tile.
    pub(super) columns: usize,
    /// Sums in a vector register.
    pub(super) vector_len: usize,
}

impl Family {
    /// Columns in the widest tile.
    pub(super) const MOST_COLUMNS: usize = 64;
    /// Rows in the tallest tile.
    pub(super) const MOST_ROWS: usize = 6;

    pub(super) fn new(cpu: Cpu, precision: Precision) -> Self {
        let multiply = match precision {
            Precision::F64 => Multiply::F64,
            Precision::F32 => Multiply::F32,
            Precision::F16 if cpu.has_long_f16() => Multiply::LongF16,
            Precision::F16 => Multiply::WidenedF16,
            Precision::Bf16 if cpu.has_dot_bf16() && cpu.isa() == Isa::Neon => Multiply::MatrixBf16,
            Precision::Bf16 if cpu.has_dot_bf16() => Multiply::DotBf16,
            Precision::Bf16 => Multiply::WidenedBf16,
            Precision::I16 if cpu.isa() == Isa::Neon => Multiply::LongI16,
            Precision::I16 if cpu.has_dot_i16() => Multiply::DotI16,
            Precision::I16 => Multiply::PairedI16,
        };
        // The sums take three quarters of the registers. The rest hold a step of B, a word of A and a product.
        let (rows, vectors, vector_bytes) = match cpu.isa() {
            Isa::Portable => (portable::ROWS, 1, portable::VECTOR_BYTES),
            Isa::Avx2 => (6, 2, 32),
            Isa::Avx512 => (6, 4, 64),
            Isa::Neon => (6, 4, 16),
        };
        let vector_len = vector_bytes / precision.storage().bytes();
        Self { isa: cpu.isa(), multiply, rows, columns: vectors * vector_len, vector_len }
    }

    /// Bytes in a strip of `lanes`, rounded up so that the next starts on a cache line.
    pub(super) fn strip_bytes(self, lanes: usize, depth: usize) -> usize {
        let scales = if self.multiply.is_scaled() { size_of::<f32>() } else { 0 };
        (lanes * (self.steps(depth) * self.multiply.word_bytes() + scales)).next_multiple_of(64)
    }

    pub(super) fn steps(self, depth: usize) -> usize {
        depth.div_ceil(self.multiply.group())
    }
}

/// One kernel: a whole tile of its family, or a smaller one for the edges of C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tile {
    pub(super) family: Family,
    pub(super) rows: usize,
    /// A whole number of vectors.
    pub(super) columns: usize,
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "product-{}-{:?}-{}x{}", self.family.isa, self.family.multiply, self.rows, self.columns)
    }
}

impl Descriptor for Tile {
    fn generate(&self) -> Option<Vec<u8>> {
        #[cfg(target_arch = "x86_64")]
        return super::x86::generate(*self);
        #[cfg(target_arch = "aarch64")]
        return super::arm::generate(*self);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        return None;
    }
}

/// A tile's code, ready to call at one depth.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    tile: Tile,
    steps: usize,
    /// Bytes in a strip of A, and in one of B.
    strip_bytes: (usize, usize),
    code: Option<Code>,
}

impl Kernel {
    /// The smallest kernel of `family` that covers `rows × columns`.
    pub(super) fn covering(family: Family, rows: usize, columns: usize, depth: usize) -> Self {
        static CACHE: Cache<Tile> = Cache::new();
        assert!(rows <= family.rows && columns <= family.columns);
        let tile = Tile { family, rows, columns: columns.next_multiple_of(family.vector_len) };
        let code = if family.isa == Isa::Portable { None } else { CACHE.get(tile) };
        let strip_bytes = (family.strip_bytes(family.rows, depth), family.strip_bytes(family.columns, depth));
        Self { tile, steps: family.steps(depth), strip_bytes, code }
    }

    /// Subtracts the product of the strips `a` and `b` from `c`.
    #[inline(always)]
    pub(super) fn subtract<T: Scalar>(&self, a: &[u8], b: &[u8], c: MatMut<'_, T>) {
        if c.columns() == self.tile.columns {
            self.subtract_whole(a, b, c)
        } else {
            self.subtract_ragged(a, b, c)
        }
    }

    /// A last partial vector goes through a copy, so that kernels need no masks.
    #[inline(never)]
    fn subtract_ragged<T: Scalar>(&self, a: &[u8], b: &[u8], mut c: MatMut<'_, T>) {
        let Tile { rows, columns, .. } = self.tile;
        let mut values = [T::ZERO; Family::MOST_ROWS * Family::MOST_COLUMNS];
        let mut padded = MatMut::new(&mut values, rows, columns, Order::RowMajor);
        let used = c.columns();
        (0..rows).for_each(|row| padded.line(row)[..used].copy_from_slice(c.line(row)));
        self.subtract_whole(a, b, padded.reborrow());
        (0..rows).for_each(|row| c.line(row).copy_from_slice(&padded.line(row)[..used]));
    }

    #[inline(always)]
    fn subtract_whole<T: Scalar>(&self, a: &[u8], b: &[u8], mut c: MatMut<'_, T>) {
        #[cfg(target_arch = "x86_64")]
        type Entry = unsafe extern "sysv64" fn(*const u8, *const u8, *mut u8, usize, usize);
        #[cfg(not(target_arch = "x86_64"))]
        type Entry = unsafe extern "C" fn(*const u8, *const u8, *mut u8, usize, usize);

        let Tile { family, rows, columns } = self.tile;
        assert!(family.multiply.precision().storage() == T::PRECISION && T::PARTS == 1);
        assert!(c.order() == Order::RowMajor);
        assert!((c.rows(), c.columns()) == (rows, columns) && (a.len(), b.len()) == self.strip_bytes);
        let Some(code) = self.code else {
            return portable::subtract(family, self.steps, a, b, c);
        };
        let (first, stride) = c.raw();
        // SAFETY: the code was generated with this signature, for instructions that the `Cpu` behind the family
        // has. It reads only the two strips and changes only the tile, whose sizes and type were just checked.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(code.entry());
            entry(a.as_ptr(), b.as_ptr(), first.cast(), stride * size_of::<T>(), self.steps);
        }
    }
}

#[cfg(test)]
mod tests;
