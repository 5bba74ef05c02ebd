//! Work on a row in lanes of 32 bits, by the same calls for NEON and SVE. The row may end in a partial vector.

use super::assembler::{Assembler, SCRATCH, V, X};
use super::ops::{self, neon};
use super::sve::{ALL, LOAD, Lanes, SPARE, STORE, TAIL, Transfer};

impl Assembler {
    /// The lanes in a vector.
    pub(crate) fn lanes(&self) -> usize {
        self.vector_bytes() / size_of::<f32>()
    }

    /// Must come before the first partial vector of rows with `len` values.
    pub(crate) fn prepare_tail(&mut self, len: usize) {
        if self.is_scalable() {
            self.set_tail(len % self.lanes());
        }
    }

    /// Fills a vector with a constant.
    pub(crate) fn constant(&mut self, to: V, bits: u32) {
        self.set(SCRATCH, bits as usize);
        let code = if self.is_scalable() { 0x05a0_3800 } else { 0x4e04_0c00 };
        self.word(code, to.0 as u32, SCRATCH.0, 0);
    }

    /// Fills a vector with the 32 bits at an address.
    pub(crate) fn broadcast(&mut self, to: V, address: X) {
        if self.is_scalable() {
            self.broadcast_lane(to, Lanes::OF_32, address, 0);
        } else {
            self.word(0x4d40_c800, to.0 as u32, address.0, 0);
        }
    }

    /// Loads `count` values of `size` bytes, and zeroes the other lanes. It may change `spare` and [`SCRATCH`].
    pub(crate) fn load_some(
        &mut self,
        to: V,
        (count, size): (usize, usize),
        (base, offset): (X, usize),
        spare: V,
    ) {
        if self.is_scalable() {
            return self.transfer_some(LOAD, to, (count, size), (base, offset));
        }
        if count != 3 {
            return self.load(to, count * size, base, offset);
        }
        self.load(to, 2 * size, base, offset);
        self.load(spare, size, base, offset + 2 * size);
        self.binary(if size == 2 { ops::ZIP_32[0] } else { ops::ZIP_64[0] }, to, to, spare);
    }

    /// Stores `count` values of `size` bytes. It may change `from` and [`SCRATCH`].
    pub(crate) fn store_some(&mut self, from: V, (count, size): (usize, usize), (base, offset): (X, usize)) {
        if self.is_scalable() {
            return self.transfer_some(STORE, from, (count, size), (base, offset));
        }
        if count != 3 {
            return self.store(from, count * size, base, offset);
        }
        self.store(from, 2 * size, base, offset);
        self.binary(if size == 2 { ops::ZIP_32[1] } else { ops::ZIP_64[1] }, from, from, from);
        self.store(from, size, base, offset + 2 * size);
    }

    fn transfer_some(
        &mut self,
        kind: Transfer,
        values: V,
        (count, size): (usize, usize),
        (base, offset): (X, usize),
    ) {
        let vector_bytes = self.lanes() * size;
        assert!(offset.is_multiple_of(vector_bytes));
        let lanes = if size == 2 { Lanes::OF_16_IN_32 } else { Lanes::OF_32 };
        let active = if count == self.lanes() { ALL } else { TAIL };
        self.transfer(kind, values, lanes, active, (base, offset / vector_bytes));
    }

    /// Gives 16-bit values that are −1 where the `f32` of `first` is larger in size than that of `second`, and else 0.
    pub(crate) fn halves_where_larger(&mut self, to: V, first: V, second: V) {
        if self.is_scalable() {
            const IS_LARGER: u32 = 0x6580_e010;
            const MINUS_ONE_OR_ZERO: u32 = 0x0590_1fe0;
            self.word(IS_LARGER, SPARE.0, first.0 as u32, second.0 as u32);
            self.word(MINUS_ONE_OR_ZERO, to.0 as u32, 0, SPARE.0);
        } else {
            const IS_LARGER: u32 = 0x6ea0_ec00;
            const LOW_HALVES: u32 = 0x0e61_2800;
            self.binary(neon(IS_LARGER), to, first, second);
            self.unary(neon(LOW_HALVES), to, to);
        }
    }
}
