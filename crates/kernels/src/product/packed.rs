//! Products from operands that are packed once and used many times.

use std::marker::PhantomData;

use super::complex;
use super::kernel::{Kernel, ThreadSetUp};
use super::pack::pack;
use super::tile::{BAND, Family, Operand};
use crate::{Cpu, MatMut, MatRef, Precision, Scalar};

/// C ← C − A·B at one depth, with A and B packed in one format and C stored as `T`.
///
/// Packed operands are plain bytes, aligned to 8 at least, so they can be sent to another rank that uses the
/// same instruction set. A piece of an operand that starts at a multiple of [`Self::SPLIT`] rows of A, or columns
/// of B, can be packed and used on its own. A packed A can also be used from any multiple of [`Self::tile_rows`] on.
#[derive(Clone, Copy, Debug)]
pub struct PackedProduct<T> {
    cpu: Cpu,
    family: Family,
    /// In real values.
    depth: usize,
    storage: PhantomData<T>,
}

impl<T: Scalar> PackedProduct<T> {
    /// Packed operands can be cut at multiples of this.
    pub const SPLIT: usize = BAND;

    /// A product in `precision`, whose storage format must be `T`, of operands that share `depth` entries.
    pub fn new(cpu: Cpu, precision: Precision, depth: usize) -> Self {
        assert!(precision.storage() == T::PRECISION && depth > 0);
        Self { cpu, family: Family::new(cpu, precision), depth: depth * T::PARTS, storage: PhantomData }
    }

    /// This product, and those at its depth in each narrower format with the same storage. Their strips are padded in
    /// other ways, so a small operand may take more bytes in a narrower format.
    pub fn and_narrower(self) -> impl Iterator<Item = Self> {
        let own = self.family.multiply.precision();
        let fits = move |other: &&Precision| **other == own || own == Precision::F32 && other.bytes() == 2;
        Precision::ALL
            .iter()
            .filter(fits)
            .map(move |&other| Self { family: Family::new(self.cpu, other), ..self })
    }

    /// The rows of a strip of A.
    pub fn tile_rows(&self) -> usize {
        self.family.rows
    }

    /// Bytes in a packed A of `rows`.
    pub fn a_bytes(&self, rows: usize) -> usize {
        rows.div_ceil(self.family.rows) * self.family.strip_bytes(self.family.rows, self.depth)
    }

    /// Bytes in a packed B of `columns`.
    pub fn b_bytes(&self, columns: usize) -> usize {
        (columns * T::PARTS).div_ceil(self.family.columns)
            * self.family.strip_bytes(self.family.columns, self.depth)
    }

    /// Packs A. In a 16-bit format it must be column-major, and each row gets its own scale.
    pub fn pack_a(&self, a: MatRef<'_, T>, packed: &mut [u8]) {
        assert_eq!((a.columns() * T::PARTS, packed.len()), (self.depth, self.a_bytes(a.rows())));
        let pack = |a: MatRef<'_, T::Real>, packed: &mut [u8]| {
            pack(self.cpu, self.family, Operand::A, a.transposed(), packed)
        };
        if T::PARTS == 1 {
            return pack(a.in_parts(), packed);
        }
        for (top, packed) in
            (0..).step_by(complex::LANES).zip(packed.chunks_mut(self.a_bytes(complex::LANES)))
        {
            let a = a.part(top..a.rows().min(top + complex::LANES), ..);
            complex::with_real_a(self.cpu, a, |a| pack(a, packed));
        }
    }

    /// Packs B. In a 16-bit format it must be row-major, and each column gets its own scale.
    pub fn pack_b(&self, b: MatRef<'_, T>, packed: &mut [u8]) {
        assert_eq!((b.rows() * T::PARTS, packed.len()), (self.depth, self.b_bytes(b.columns())));
        let pack =
            |b: MatRef<'_, T::Real>, packed: &mut [u8]| pack(self.cpu, self.family, Operand::B, b, packed);
        if T::PARTS == 1 {
            return pack(b.in_parts(), packed);
        }
        for (left, packed) in
            (0..).step_by(complex::LANES).zip(packed.chunks_mut(self.b_bytes(complex::LANES)))
        {
            let b = b.part(.., left..b.columns().min(left + complex::LANES));
            complex::with_real_b(self.cpu, b, |b| pack(b, packed));
        }
    }

    /// How many columns of B stay in the second-level cache while all of A passes by.
    pub(super) fn cached_columns(&self) -> usize {
        (self.cpu.l2_bytes() / 2 / self.b_bytes(1)).max(1) * self.family.columns / T::PARTS
    }

    /// Subtracts the product of the packed `a` and `b` from the row-major `c`.
    pub fn subtract(&self, a: &[u8], b: &[u8], c: MatMut<'_, T>) {
        assert_eq!((a.len(), b.len()), (self.a_bytes(c.rows()), self.b_bytes(c.columns())));
        let Self { cpu, family, depth, .. } = *self;
        PackedProduct { cpu, family, depth, storage: PhantomData }.subtract_real(a, b, c.in_parts());
    }

    fn subtract_real(&self, a: &[u8], b: &[u8], c: MatMut<'_, T>) {
        let passes = c.columns().div_ceil(self.cached_columns()).max(1);
        let width = c.columns().div_ceil(passes).max(1).next_multiple_of(self.family.columns);
        for (columns, c) in c.column_chunks(width) {
            self.subtract_cached(a, &b[self.b_bytes(columns.start)..self.b_bytes(columns.end)], c);
        }
    }

    fn subtract_cached(&self, a: &[u8], b: &[u8], c: MatMut<'_, T>) {
        let family = self.family;
        let set_up = ThreadSetUp::new(family);
        let columns = c.columns();
        let edge = (columns - 1) % family.columns + 1;
        let a_strip = self.a_bytes(1);
        let b_strip = self.b_bytes(1);
        let whole_rows = c.rows() / family.rows * family.rows;
        let (a_whole, a_edge) = a.split_at(self.a_bytes(whole_rows));
        let (c_whole, c_edge) = c.split_rows(whole_rows);
        for (a, mut c) in [(a_whole, c_whole), (a_edge, c_edge)] {
            let rows = c.rows().min(family.rows);
            if rows == 0 {
                continue;
            }
            let last = Kernel::covering(family, rows, edge, self.depth);
            let inner = if edge == columns.min(family.columns) {
                last
            } else {
                Kernel::covering(family, rows, family.columns, self.depth)
            };
            for (top, a) in a.chunks(a_strip).enumerate().map(|(strip, a)| (strip * rows, a)) {
                for (left, b) in b.chunks(b_strip).enumerate().map(|(strip, b)| (strip * family.columns, b)) {
                    let right = columns.min(left + family.columns);
                    let kernel = if right == columns { &last } else { &inner };
                    kernel.subtract(&set_up, a, b, c.reborrow().part(top..top + rows, left..right));
                }
            }
        }
    }
}
