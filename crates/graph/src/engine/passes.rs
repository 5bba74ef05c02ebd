//! Instructions that are one pass over memory, shared among threads.

use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{Pod, cast_slice_mut};
use halfstep_kernels::memory::MemoryError;
use halfstep_kernels::pairs::Pairs;
use halfstep_kernels::{Machine, MatRef, Order, Real, Reduction, vector};

use super::formula::Formula;
use super::memory::Sources;
use super::product::Scratch;
use crate::plan::Region;

/// Values that one thread reads before a second pays.
const PARALLEL_VALUES: usize = 1 << 15;

/// The threads for `len` results that each read `cost` values, and the size of their shares in whole `unit`s.
fn shares(machine: &Machine, len: usize, cost: usize, unit: usize) -> (usize, usize) {
    let threads = (len * cost / PARALLEL_VALUES).clamp(1, machine.team.size());
    (threads, len.div_ceil(threads).next_multiple_of(if unit == 1 { 16 } else { unit }))
}

pub(super) fn copy<T: Pod + Send + Sync>(
    machine: &Machine,
    source: &[T],
    from: &Region,
    target: &mut [T],
    to: &Region,
) {
    if let Some(range) = to.view.range() {
        let size = shares(machine, range.len(), 1, 1).1;
        return machine
            .team
            .for_each((0..).step_by(size).zip(target[range].chunks_mut(size)), |(first, target)| {
                from.view.gather(source, first, target)
            });
    }
    let contiguous = from.view.range().map(|range| &source[range]);
    let mut buffer = [T::zeroed(); 512];
    for first in (0..to.view.len()).step_by(buffer.len()) {
        let len = buffer.len().min(to.view.len() - first);
        let values = contiguous.map(|all| &all[first..first + len]).unwrap_or_else(|| {
            from.view.gather(source, first, &mut buffer[..len]);
            &buffer[..len]
        });
        to.view.runs(first, len, |run, start, stride| match stride {
            1 => target[start..start + run.len()].copy_from_slice(&values[run]),
            _ => values[run]
                .iter()
                .enumerate()
                .for_each(|(index, &value)| target[start + index * stride] = value),
        });
    }
}

/// Sets every value of `out` from the `formula`.
pub(super) fn map<T: Real>(
    machine: &Machine,
    scratch: &mut [Scratch],
    formula: &Formula<'_, '_>,
    out: &mut [T],
) {
    let (threads, size) = shares(machine, out.len(), 1, 1);
    let pieces = (0..).step_by(size).zip(out.chunks_mut(size));
    machine.team.for_each_with(&mut scratch[..threads], pieces, |scratch, (first, piece)| {
        formula.evaluate(first, piece, scratch.registers());
    });
}

pub(super) fn reduce<T: Real>(
    machine: &Machine,
    reduction: Reduction,
    sources: &Sources<'_, '_>,
    x: &Region,
    out: &mut [T],
) {
    let (values, [outer, len, inner]) = (sources.values::<T>(x), [0, 1, 2].map(|axis| x.view.axes[axis].0));
    // Threads share the outer axis, or if there is none, the inner one.
    let size = shares(machine, out.len(), len, if outer == 1 { 1 } else { inner }).1;
    machine.team.for_each((0..).step_by(size).zip(out.chunks_mut(size)), |(first, out)| {
        if inner == 1 {
            return reduction.apply(
                machine.cpu,
                MatRef::new(&values[first * len..], len, out.len(), Order::ColumnMajor),
                out,
            );
        }
        for (first, out) in (first..).step_by(inner).zip(out.chunks_mut(inner)) {
            let matrix = MatRef::new(&values[first / inner * len * inner..], len, inner, Order::RowMajor);
            reduction.apply(machine.cpu, matrix.part(.., first % inner..first % inner + out.len()), out);
        }
    });
}

pub(super) fn are_finite<T: Real>(machine: &Machine, values: &[T]) -> bool {
    let all_finite = AtomicBool::new(true);
    let (_, size) = shares(machine, values.len(), 1, 1);
    machine.team.for_each(values.chunks(size), |share| {
        // `largest` ranks NaN above everything.
        if !vector::largest(machine.cpu, share).to_f64().is_finite() {
            all_finite.store(false, Ordering::Relaxed);
        }
    });
    all_finite.into_inner()
}

pub(super) fn pairs<T: Real>(
    machine: &Machine,
    scratch: &mut [Scratch],
    sources: &Sources<'_, '_>,
    reads: &[Region],
    out: &mut [T],
) -> Result<(), MemoryError> {
    let [sets, count, dim] = [0, 1, 2].map(|axis| reads[0].view.axes[axis].0);
    let (pairs, x, gradient) = (
        Pairs { count, dim },
        sources.values::<T>(&reads[0]),
        reads.get(1).map(|read| sources.values::<T>(read)),
    );
    let ((threads, size), width) = (shares(machine, sets, count * dim, 1), out.len() / sets);
    let bytes = pairs.scratch() * size_of::<T>();
    for own in &mut scratch[..threads] {
        own.reserve(bytes)?;
    }
    machine.team.for_each_with(
        &mut scratch[..threads],
        (0..).step_by(size).zip(out.chunks_mut(size * width)),
        |own, (first, out)| {
            let (x, own) = (&x[first * count * dim..], cast_slice_mut(own.bytes(bytes)));
            match gradient {
                Some(gradient) => {
                    pairs.pull_back(machine.cpu, x, &gradient[first * pairs.products()..], out, own)
                }
                None => pairs.multiply(machine.cpu, x, out, own),
            }
        },
    );
    Ok(())
}
