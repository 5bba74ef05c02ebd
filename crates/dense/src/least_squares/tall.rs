//! The scaled tall matrix T·S, which is read where it lies, a band of rows at a time.

use std::ops::Range;

use halfstep_comm::Group;
use halfstep_kernels::{Machine, MatMut, MatRef, Order, Scalar, Wide, copy};

use crate::Observer;

/// The most slices into which a rank's rows are cut.
const MOST_SLICES: usize = 64;
/// The memory for the results of all slices.
const SLICE_BYTES: usize = 16 << 20;
/// If no more slices than this fit that memory, there is only one, and threads share each step of it.
const FEWEST_SLICES: usize = 8;
/// Scales up to this power of two can be applied to vectors in the place of T.
const MODERATE_EXPONENT: i32 = 400;

/// Which rows of T a rank holds.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    /// The ranks that hold the others.
    pub(crate) group: Group<'a>,
    /// The number of this rank's first row.
    pub(crate) first: usize,
    /// The rows of all ranks.
    pub(crate) total: usize,
}

/// The size of one column of T with its ridge, in a form that cannot overflow.
#[derive(Clone, Copy, Debug)]
pub(super) struct ColumnScale {
    /// The column's entry of S is two to this power.
    pub(super) exponent: i32,
    /// The 2-norm of the scaled column.
    pub(super) norm: f64,
}

#[derive(Clone)]
pub(super) struct Tall<'a, W> {
    pub(super) machine: &'a Machine,
    pub(super) observer: &'a dyn Observer,
    pub(super) rows: Rows<'a>,
    /// This rank's rows of T.
    pub(super) local: MatRef<'a, W>,
    /// √λ.
    pub(super) ridge_root: f64,
    pub(super) scales: Vec<ColumnScale>,
}

impl<W: Wide> Tall<'_, W> {
    /// The columns of T.
    pub(super) fn n(&self) -> usize {
        self.local.columns()
    }

    /// The diagonal of S.
    pub(super) fn factors(&self) -> Vec<f64> {
        self.scales.iter().map(|scale| libm::ldexp(1.0, scale.exponent)).collect()
    }

    /// The diagonal of √λ·S.
    pub(super) fn scaled_ridge_roots(&self) -> Vec<f64> {
        self.scales.iter().map(|scale| libm::ldexp(self.ridge_root, scale.exponent)).collect()
    }

    /// The Frobenius norm of the scaled matrix with its ridge.
    pub(super) fn norm(&self) -> f64 {
        self.scales.iter().map(|scale| scale.norm * scale.norm).sum::<f64>().sqrt()
    }

    /// Whether vectors stay in range if S is applied to them instead of to T.
    pub(super) fn is_moderate(&self) -> bool {
        self.scales.iter().all(|scale| scale.exponent.abs() <= MODERATE_EXPONENT)
    }

    /// Cuts this rank's rows into slices of at least `least_rows`, each of which has a result of so many `bytes`.
    pub(super) fn slices(&self, least_rows: usize, bytes: usize) -> Slices {
        let rows = self.local.rows();
        let room = SLICE_BYTES / bytes.max(1);
        let most = if room < FEWEST_SLICES { 1 } else { room.min(MOST_SLICES) };
        let count = 1 << (rows / least_rows).clamp(1, most).ilog2();
        let machine = self.machine.parallel_if(count == 1);
        Slices { rows, height: rows.div_ceil(count).max(1), machine }
    }
}

/// Runs of rows that threads take one at a time. They follow from sizes alone, and their results are combined in order,
/// so the bits do not depend on the threads.
pub(super) struct Slices {
    rows: usize,
    pub(super) height: usize,
    /// The threads for the work within one slice.
    pub(super) machine: Machine,
}

impl Slices {
    /// There is one even if there are no rows.
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.rows.max(1)).step_by(self.height);
        starts.map(|start| start..self.rows.min(start + self.height))
    }
}

/// Cuts `range` into runs of `len`, and a shorter last one.
pub(super) fn runs(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}

/// Fills `target` with `source`, each column times its entry of `factors`.
pub(super) fn load_scaled<W: Wide, T: Scalar>(
    machine: &Machine,
    source: MatRef<'_, W>,
    factors: &[f64],
    mut target: MatMut<'_, T>,
) {
    /// The lines that are scaled into a small buffer, and then transposed.
    const LINES: usize = 16;
    if source.order() == target.order() {
        return load_in_same_order(machine, source, factors, target);
    }
    let is_by_rows = source.order() == Order::RowMajor;
    let all_rows = 0..source.rows();
    let all_columns = 0..source.columns();
    let (lines, line_len) =
        if is_by_rows { (all_rows.len(), all_columns.len()) } else { (all_columns.len(), all_rows.len()) };
    let mut values = vec![T::ZERO; LINES * line_len];
    for run in runs(0..lines, LINES) {
        let (rows, columns) = if is_by_rows { (run, all_columns.clone()) } else { (all_rows.clone(), run) };
        let mut scaled = MatMut::new(&mut values, rows.len(), columns.len(), source.order());
        let piece = source.part(rows.clone(), columns.clone());
        load_in_same_order(machine, piece, &factors[columns.clone()], scaled.reborrow());
        copy(machine.cpu, scaled.view(), target.reborrow().part(rows, columns));
    }
}

fn load_in_same_order<W: Wide, T: Scalar>(
    machine: &Machine,
    source: MatRef<'_, W>,
    factors: &[f64],
    mut target: MatMut<'_, T>,
) {
    machine.cpu.vectorized(
        #[inline(always)]
        || {
            for (index, line) in source.lines().enumerate() {
                let entries = target.line(index).iter_mut().zip(line);
                if source.order() == Order::RowMajor {
                    for ((scaled, entry), &factor) in entries.zip(factors) {
                        *scaled = T::from_parts(entry.times(factor).parts());
                    }
                } else {
                    let factor = factors[index];
                    for (scaled, entry) in entries {
                        *scaled = T::from_parts(entry.times(factor).parts());
                    }
                }
            }
        },
    );
}
