//! Operations on contiguous vectors. Each gives the same bits on every instruction set.

use std::cmp::Reverse;

use crate::{Cpu, Scalar, Wide};

/// Independent partial sums, enough to hide the latency of an addition.
const LANES: usize = 32;

/// The largest absolute value: zero if there are no values, and NaN if any value is NaN.
#[inline(always)]
pub fn largest<T: Scalar>(cpu: Cpu, values: &[T]) -> T::Real {
    let size = cpu.vectorized(
        #[inline(always)]
        || values.iter().fold(T::Size::default(), |most, value| most.max(value.size())),
    );
    T::Real::from_size(size)
}

/// The position of the first value that is [`largest`].
pub fn position_of_largest<T: Scalar>(cpu: Cpu, values: &[T]) -> Option<usize> {
    const RUN: usize = 256;
    let sizes = values.chunks(RUN).map(|run| largest(cpu, run).size());
    // Among equals, `min_by_key` returns the first, where `max_by_key` would return the last.
    let (run, largest_size) = sizes.enumerate().min_by_key(|&(_, size)| Reverse(size))?;
    let start = run * RUN;
    let offset = values[start..].iter().position(|value| value.size() == largest_size)?;
    Some(start + offset)
}

/// Divides every value by `divisor`. A reciprocal would round twice, and overflows for a tiny divisor.
pub fn divide<T: Scalar>(cpu: Cpu, values: &mut [T], divisor: T) {
    cpu.vectorized(
        #[inline(always)]
        || values.iter_mut().for_each(|value| *value = value.over(divisor)),
    );
}

/// Replaces every value by its complex conjugate.
pub fn conjugate<T: Scalar>(values: &mut [T]) {
    values.iter_mut().for_each(|value| *value = value.conjugate());
}

/// `y += factor · x`.
pub fn add_multiple<T: Scalar>(cpu: Cpu, y: &mut [T], factor: T, x: &[T]) {
    assert_eq!(x.len(), y.len());
    cpu.vectorized(
        #[inline(always)]
        || y.iter_mut().zip(x).for_each(|(y, &x)| *y += factor * x),
    );
}

/// Starts to bring `values` into the cache, where the CPU has a way to ask for that.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for value in values.iter().step_by((64 / size_of::<T>()).max(1)) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 CPU has this instruction, which changes nothing that a program can see.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast()) };
    }
    #[cfg(target_arch = "aarch64")]
    for value in values.iter().step_by((64 / size_of::<T>()).max(1)) {
        // SAFETY: this instruction changes nothing that a program can see.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) value, options(nostack, readonly, preserves_flags))
        };
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = values;
}

/// The inner product, with `x` conjugated.
pub fn dot<T: Scalar>(cpu: Cpu, x: &[T], y: &[T]) -> T {
    sum_of(cpu, x, y, |x, y| x.conjugate() * y)
}

/// The 2-norm of a vector whose squares are in range.
pub fn norm<W: Wide>(cpu: Cpu, x: &[W]) -> f64 {
    let x: &[f64] = bytemuck::cast_slice(x);
    dot(cpu, x, x).sqrt()
}

/// The sum of the values.
pub fn sum<T: Scalar>(cpu: Cpu, x: &[T]) -> T {
    sum_of(cpu, x, x, |x, _| x)
}

/// The sum of the absolute values.
pub fn absolute_sum<T: Scalar>(cpu: Cpu, x: &[T]) -> T::Real {
    sum_of(cpu, x, x, |x, _| x.magnitude())
}

/// The sum of `term` over pairs of entries, in an order that depends on the length alone.
#[inline(always)]
fn sum_of<T: Scalar, S: Scalar>(cpu: Cpu, x: &[T], y: &[T], term: impl Fn(T, T) -> S) -> S {
    assert_eq!(x.len(), y.len());
    let (x, x_tail) = x.as_chunks::<LANES>();
    let (y, y_tail) = y.as_chunks::<LANES>();
    let lanes = cpu.vectorized(
        #[inline(always)]
        || {
            let mut lanes = [S::ZERO; LANES];
            for (x, y) in x.iter().zip(y) {
                for lane in 0..LANES {
                    lanes[lane] += term(x[lane], y[lane]);
                }
            }
            lanes
        },
    );
    let mut sum = add_lanes(lanes);
    for (&x, &y) in x_tail.iter().zip(y_tail) {
        sum += term(x, y);
    }
    sum
}

/// `sums + a · b`, lane by lane.
#[inline(always)]
pub(crate) fn multiply_add<T: Scalar, const N: usize>(mut sums: [T; N], a: [T; N], b: [T; N]) -> [T; N] {
    for lane in 0..N {
        sums[lane] += a[lane] * b[lane];
    }
    sums
}

/// Adds a power-of-two number of lanes by halves.
#[inline(always)]
pub(crate) fn add_lanes<T: Scalar, const N: usize>(mut lanes: [T; N]) -> T {
    let mut half = N / 2;
    while half > 0 {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
        half /= 2;
    }
    lanes[0]
}
