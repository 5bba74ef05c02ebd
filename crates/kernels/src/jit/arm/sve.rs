//! The loads and stores of SVE, and its predicates.

use super::assembler::{Assembler, SCRATCH, V, X};

/// A predicate register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct P(pub(super) u32);

/// True in every lane, from the start of the function on.
pub(super) const ALL: P = P(0);
/// True in the lanes that a row's last, partial vector fills.
pub(super) const TAIL: P = P(1);
pub(super) const SPARE: P = P(2);

/// The bytes that a value has in memory, and those of the lane whose lower end it fills.
#[derive(Clone, Copy)]
pub(crate) struct Lanes {
    value_bytes: usize,
    lane_bytes: usize,
}

impl Lanes {
    pub(crate) const OF_16: Self = Self { value_bytes: 2, lane_bytes: 2 };
    pub(crate) const OF_32: Self = Self { value_bytes: 4, lane_bytes: 4 };
    pub(crate) const OF_64: Self = Self { value_bytes: 8, lane_bytes: 8 };
    pub(crate) const OF_16_IN_32: Self = Self { value_bytes: 2, lane_bytes: 4 };
    pub(crate) const OF_32_IN_64: Self = Self { value_bytes: 4, lane_bytes: 8 };

    /// How many a vector has.
    pub(crate) fn count(self, vector_bytes: usize) -> usize {
        vector_bytes / self.lane_bytes
    }

    /// Two bits for the size in memory, and two for that of the lane.
    fn size_fields(self) -> [u32; 2] {
        [self.value_bytes.ilog2(), self.lane_bytes.ilog2()]
    }
}

/// The three ways in which a load or a store of consecutive values takes its address.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    /// Up to 7 vectors past the base.
    near: u32,
    /// Up to 255 vectors past it, but only for whole registers.
    whole: u32,
    /// As many values past it as a second register says.
    indexed: u32,
}

pub(super) const LOAD: Transfer = Transfer { near: 0xa400_a000, whole: 0x8580_4000, indexed: 0xa400_4000 };
pub(super) const STORE: Transfer = Transfer { near: 0xe400_e000, whole: 0xe580_4000, indexed: 0xe400_4000 };

impl Assembler {
    pub(super) fn set_all_true(&mut self) {
        self.word(0x2518_e3e0, ALL.0, 0, 0);
    }

    /// Makes [`TAIL`] true in the first `count` lanes of 32 bits.
    pub(super) fn set_tail(&mut self, count: usize) {
        const ZERO: X = X(31);
        self.set(SCRATCH, count);
        self.word(0x25a0_1c00, TAIL.0, ZERO.0, SCRATCH.0);
    }

    /// Loads the values that fill the `vector`-th vector from `base` on.
    pub(crate) fn load_lanes(&mut self, to: V, lanes: Lanes, base: X, vector: usize) {
        self.transfer(LOAD, to, lanes, ALL, (base, vector));
    }

    pub(crate) fn store_lanes(&mut self, from: V, lanes: Lanes, base: X, vector: usize) {
        self.transfer(STORE, from, lanes, ALL, (base, vector));
    }

    /// Touches memory only for the lanes that are `active`. A load zeroes the others. It may change [`SCRATCH`].
    pub(super) fn transfer(
        &mut self,
        kind: Transfer,
        values: V,
        lanes: Lanes,
        active: P,
        (base, vector): (X, usize),
    ) {
        let [value_size, lane_size] = lanes.size_fields();
        let fields = value_size << 23 | lane_size << 21 | active.0 << 10;
        let register = values.0 as u32;
        let number = vector as u32;
        if vector < 8 {
            self.word(kind.near | fields, register, base.0, number);
        } else if vector < 256 && value_size == lane_size && active == ALL {
            self.word(kind.whole | (number & 7) << 10, register, base.0, number >> 3);
        } else {
            self.set(SCRATCH, vector * lanes.count(self.vector_bytes()));
            self.word(kind.indexed | fields, register, base.0, SCRATCH.0);
        }
    }

    /// Fills every lane with the `index`-th value from `base` on.
    pub(crate) fn broadcast_lane(&mut self, to: V, lanes: Lanes, base: X, index: usize) {
        let [value_size, lane_size] = lanes.size_fields();
        self.word(0x8440_8000 | value_size << 23 | lane_size << 13, to.0 as u32, base.0, index as u32);
    }

    /// Fills every 128 bits with the `index`-th 128 bits from `base` on.
    pub(crate) fn broadcast_128(&mut self, to: V, base: X, index: usize) {
        assert!(index < 8);
        self.word(0xa480_2000, to.0 as u32, base.0, index as u32);
    }
}
