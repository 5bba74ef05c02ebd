//! Sums that are kept in fp16, inside the memory of the wider values that they will become.
//!
//! A row of n values starts with n running sums. The next n halves hold what has been carried over from those. All
//! are multiplied by a power of two, their `scale`.

use bytemuck::cast_slice_mut;

use crate::precision::{from_f16, to_f16};
use crate::{Cpu, Scalar};

/// Adds `changes` to the running sums. With `carries`, these then keep only what the second sums cannot hold.
pub fn add<T: Scalar>(cpu: Cpu, row: &mut [T], changes: &[T], scale: f32, carries: bool) {
    let (running, carried) = cast_slice_mut::<T, u16>(row).split_at_mut(changes.len());
    cpu.vectorized(
        #[inline(always)]
        || {
            let sum = |running: u16, change: &T| from_f16(running) + change.to_f64() as f32 * scale;
            if !carries {
                return running
                    .iter_mut()
                    .zip(changes)
                    .for_each(|(running, change)| *running = to_f16(sum(*running, change)));
            }
            for ((running, carried), change) in running.iter_mut().zip(carried).zip(changes) {
                let total = from_f16(*carried) + sum(*running, change);
                *carried = to_f16(total);
                *running = to_f16(total - from_f16(*carried));
            }
        },
    );
}

/// Turns the sums of `row` into its values. `spare` is as long.
pub fn widen<T: Scalar>(cpu: Cpu, row: &mut [T], scale: f32, spare: &mut [T]) {
    let (running, carried) = cast_slice_mut::<T, u16>(row).split_at(spare.len());
    cpu.vectorized(
        #[inline(always)]
        || {
            for ((value, &running), &carried) in spare.iter_mut().zip(running).zip(carried) {
                *value = T::from_f64(((from_f16(running) + from_f16(carried)) / scale).into());
            }
        },
    );
    row.copy_from_slice(spare);
}
