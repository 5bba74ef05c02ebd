//! Masks of lanes.

use halfstep_kernels::small::{LANES, Mask};

/// The lanes for which `holds` is true.
#[inline(always)]
pub(super) fn lanes_where(holds: impl Fn(usize) -> bool) -> Mask {
    (0..LANES).fold(0, |mask, lane| mask | Mask::from(holds(lane)) << lane)
}

/// The first `count` lanes, of which there is at least one.
pub(super) fn first_lanes(count: usize) -> Mask {
    Mask::MAX >> (LANES - count)
}

pub(super) fn has_lane(mask: Mask, lane: usize) -> bool {
    mask >> lane & 1 == 1
}
