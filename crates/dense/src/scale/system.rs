//! The way into the scaled system and out of it: for right-hand sides, for solutions, and for parts of the matrix.

use std::iter::repeat_n;
use std::sync::OnceLock;

use bytemuck::cast_slice_mut;
use halfstep_kernels::threads::recording;
use halfstep_kernels::{Machine, MatMut, Order, Scalar, Wide, copy, vector};

use super::equilibrate::Equilibration;
use super::errors::{ErrorWeights, Errors, Sizes, weighted_norm};
use crate::matrix::Share;

/// Scales up to this power of two, and right-hand sides as far from one, leave room for any product of the two.
const ROOMY_EXPONENTS: i32 = 400;

/// A matrix with a scaling, on the kernels and threads of one call.
pub(crate) struct ScaledSystem<'a, W> {
    pub(crate) machine: &'a Machine,
    pub(crate) a: Share<'a, W>,
    pub(crate) equilibration: &'a Equilibration,
    /// R for this rank's rows.
    pub(super) row_scales: Vec<f64>,
    /// C for this rank's columns.
    pub(super) column_scales: Vec<f64>,
    /// The 2-norm of each row of Â, once it has been needed.
    pub(super) row_norms: OnceLock<Vec<W>>,
    pub(crate) weights: ErrorWeights,
}

impl<'a, W: Wide> ScaledSystem<'a, W> {
    pub(crate) fn new(machine: &'a Machine, a: Share<'a, W>, equilibration: &'a Equilibration) -> Self {
        let scaling = &equilibration.scaling;
        Self {
            machine,
            a,
            equilibration,
            row_scales: a.rows.select(&scaling.rows.factors),
            column_scales: a.columns.select(&scaling.columns.factors),
            row_norms: OnceLock::new(),
            weights: ErrorWeights::new(equilibration),
        }
    }

    /// The order of the matrix.
    pub(crate) fn n(&self) -> usize {
        self.a.n()
    }

    /// The errors of `y`, which has this `residual`.
    pub(crate) fn errors(&self, y: &[W], residual: &[W]) -> Errors {
        self.weights.errors(self.machine.cpu, self.sizes(y), residual)
    }

    pub(crate) fn sizes(&self, y: &[W]) -> Sizes {
        self.weights.sizes(self.machine.cpu, y)
    }

    /// The diagonal of R.
    pub(crate) fn row_factors(&self) -> &[f64] {
        &self.equilibration.scaling.rows.factors
    }

    /// Whether the rows all have about the same scale, and so have the columns.
    pub(crate) fn is_evenly_scaled(&self) -> bool {
        let scaling = &self.equilibration.scaling;
        scaling.rows.are_even() && scaling.columns.are_even()
    }

    /// Whether R, C and a right-hand side's 2^`shift` are all far from the ends of the range of `f64`.
    pub(crate) fn has_room_for(&self, shift: i32) -> bool {
        let scaling = &self.equilibration.scaling;
        let of_matrix = scaling.rows.largest_shift() + scaling.columns.largest_shift();
        of_matrix.max(shift.abs()) <= ROOMY_EXPONENTS
    }

    /// Turns a finite b into b̂ with its largest entry in [1, 2), and returns the exponent s.
    pub(crate) fn scale_right_hand_side(&self, b: &mut [W]) -> i32 {
        let cpu = self.machine.cpu;
        let rows = &self.equilibration.scaling.rows;
        let largest = weighted_norm(cpu, b, &rows.factors);
        let largest_exponent = if largest.is_normal() {
            libm::ilogb(largest)
        } else {
            let nonzero = b.iter().zip(&rows.exponents).filter(|(entry, _)| **entry != W::ZERO);
            nonzero.map(|(entry, row)| libm::ilogb(entry.magnitude()) + row).max().unwrap_or(0)
        };
        rows.apply(cpu, b, -largest_exponent);
        -largest_exponent
    }

    /// Turns y into x.
    pub(crate) fn unscale_solution(&self, y: &mut [W], shift: i32) {
        self.equilibration.scaling.columns.apply(self.machine.cpu, y, -shift);
    }

    /// Gives y whatever overflow or underflow x will suffer, so that its residual is that of the x returned.
    /// Returns whether there was any.
    pub(crate) fn round_like_solution(&self, y: &mut [W], shift: i32) -> bool {
        let columns = &self.equilibration.scaling.columns;
        if self.has_room_for(shift) && self.is_ordinary(y) {
            return false;
        }
        let exponents = columns.exponents.iter().flat_map(|column| repeat_n(column - shift, W::PARTS));
        let mut has_changed = false;
        for (part, exponent) in cast_slice_mut::<W, f64>(y).iter_mut().zip(exponents) {
            let in_x = libm::ldexp(*part, exponent);
            if !in_x.is_normal() && part.is_finite() {
                let rounded = libm::ldexp(in_x, -exponent);
                has_changed |= rounded != *part;
                *part = rounded;
            }
        }
        has_changed
    }

    /// Whether every part of `y` is zero, or stays a normal number under scales that [have room](Self::has_room_for).
    fn is_ordinary(&self, y: &[W]) -> bool {
        let least = libm::ldexp(f64::MIN_POSITIVE, 2 * ROOMY_EXPONENTS);
        let parts: &[f64] = bytemuck::cast_slice(y);
        let has_tiny_part = self.machine.cpu.vectorized(
            #[inline(always)]
            || parts.iter().fold(false, |found, part| found | (part.abs() < least) & (*part != 0.0)),
        );
        !has_tiny_part && vector::largest(self.machine.cpu, parts) < 1.0 / least
    }

    /// Fills `target` with the part of Â that starts at the local row `top` and the local column `left`.
    pub(super) fn load<T: Scalar>(&self, top: usize, left: usize, target: MatMut<'_, T>) {
        /// The columns that are scaled into a small buffer, and then transposed.
        const BAND: usize = 16;
        recording::count_traffic(target.rows() * target.columns() * (size_of::<W>() + 2 * size_of::<T>()));
        let order = self.a.local.order();
        if target.order() == order {
            return self.load_in_same_order(top, left, target);
        }
        let mut values = vec![T::ZERO; target.rows() * BAND];
        for (columns, target) in target.column_chunks(BAND) {
            let mut band = MatMut::new(&mut values, target.rows(), columns.len(), order);
            self.load_in_same_order(top, left + columns.start, band.reborrow());
            copy(self.machine.cpu, band.view(), target);
        }
    }

    /// [`Self::load`] for a `target` in the order of A.
    fn load_in_same_order<T: Scalar>(&self, top: usize, left: usize, mut target: MatMut<'_, T>) {
        let rows = top..top + target.rows();
        let columns = left..left + target.columns();
        let a = self.a.local.part(rows.clone(), columns.clone());
        let r = &self.row_scales[rows];
        let c = &self.column_scales[columns];
        self.machine.cpu.vectorized(
            #[inline(always)]
            || {
                for (index, line) in a.lines().enumerate() {
                    let entries = target.line(index).iter_mut().zip(line);
                    if a.order() == Order::RowMajor {
                        let r = r[index];
                        for ((scaled, entry), &c) in entries.zip(c) {
                            *scaled = T::from_parts(entry.times(r).times(c).parts());
                        }
                    } else {
                        let c = c[index];
                        for ((scaled, entry), &r) in entries.zip(r) {
                            *scaled = T::from_parts(entry.times(r).times(c).parts());
                        }
                    }
                }
            },
        );
    }
}
