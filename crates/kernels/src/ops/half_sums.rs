//! Sums that are kept in fp16, inside the memory of the wider values that they will become.
//!
//! A row of n values starts with n running sums. The next n halves hold the carried sums, into which the running
//! sums are emptied from time to time. Both kinds are stored multiplied by `scale`, a power of two.

use bytemuck::cast_slice_mut;

use crate::number::precision::{from_f16, to_f16};
use crate::{Cpu, Scalar};

/// Adds `changes` to the running sums. With `carries`, the running sums then move into the carried sums, and keep
/// only the rounding error of that move.
pub fn add<T: Scalar>(cpu: Cpu, row: &mut [T], changes: &[T], scale: f32, carries: bool) {
    let (running, carried) = cast_slice_mut::<T, u16>(row).split_at_mut(changes.len());
    cpu.vectorized(
        #[inline(always)]
        || {
            let sum = |running: u16, change: &T| from_f16(running) + change.to_f64() as f32 * scale;
            if !carries {
                for (running, change) in running.iter_mut().zip(changes) {
                    *running = to_f16(sum(*running, change));
                }
                return;
            }
            for ((running, carried), change) in running.iter_mut().zip(carried).zip(changes) {
                let total = from_f16(*carried) + sum(*running, change);
                *carried = to_f16(total);
                *running = to_f16(total - from_f16(*carried));
            }
        },
    );
}

/// Turns the sums of `row` into its values. `spare` is scratch of the same length as `row`.
pub fn widen<T: Scalar>(cpu: Cpu, row: &mut [T], scale: f32, spare: &mut [T]) {
    let (running, carried) = cast_slice_mut::<T, u16>(row).split_at(spare.len());
    cpu.vectorized(
        #[inline(always)]
        || {
            for ((value, &running), &carried) in spare.iter_mut().zip(running).zip(carried) {
                let total = from_f16(running) + from_f16(carried);
                *value = T::from_f64((total / scale).into());
            }
        },
    );
    row.copy_from_slice(spare);
}
