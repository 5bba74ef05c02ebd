//! The random numbers of HPL's matrices: a linear congruential stream that runs down the columns.

/// The state at entry (0, 0).
const FIRST_STATE: u64 = 9_039_304_369_631_583_587;
/// Turns a state into a value within ±½.
const UNIT: f64 = f64::from_bits(0x3bef_ffff_ffff_ffff);

/// Some steps of the stream: state ← multiplier·state + increment, modulo 2⁶⁴.
#[derive(Clone, Copy)]
pub(crate) struct Jump {
    multiplier: u64,
    increment: u64,
}

impl Jump {
    pub(crate) const ONE_STEP: Self = Self { multiplier: 6_364_136_223_846_793_005, increment: 1 };

    /// So many steps, by repeated squaring.
    pub(crate) fn of(steps: usize) -> Self {
        let mut jump = Self { multiplier: 1, increment: 0 };
        for bit in (0..usize::BITS - steps.leading_zeros()).rev() {
            jump = jump.followed_by(jump);
            if steps >> bit & 1 == 1 {
                jump = jump.followed_by(Self::ONE_STEP);
            }
        }
        jump
    }

    #[inline(always)]
    pub(crate) fn apply(self, state: u64) -> u64 {
        self.multiplier.wrapping_mul(state).wrapping_add(self.increment)
    }

    fn followed_by(self, next: Self) -> Self {
        Self {
            multiplier: self.multiplier.wrapping_mul(next.multiplier),
            increment: next.apply(self.increment),
        }
    }
}

/// The states from the `first` position of the stream on, each a `jump` after the last.
pub(crate) fn states(first: usize, jump: Jump) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(Jump::of(first).apply(FIRST_STATE)), move |&state| Some(jump.apply(state)))
}

#[inline(always)]
pub(crate) fn value(state: u64) -> f64 {
    state.cast_signed() as f64 * UNIT
}
