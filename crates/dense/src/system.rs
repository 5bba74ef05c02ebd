//! The equilibrated system Â·y = b̂, with Â = R·A·C, b̂ = 2ˢ·R·b and x = 2⁻ˢ·C·y.
//!
//! Everything between reading b and writing x happens here, where all numbers are of order one. Â is never
//! stored in `f64`: A stays where the caller has it.

use halfstep_kernels::{Machine, MatMut, MatRef, Order, Scalar, copy, subtract_product, vector};

use crate::equilibrate::Equilibration;

/// While the exponents of R and C add up to less, they can be applied to the vectors instead of to A.
const MODERATE_EXPONENT: i32 = 800;

pub(crate) struct System<'a> {
    pub(crate) machine: &'a Machine,
    a: MatRef<'a, f64>,
    scaling: &'a Equilibration,
    /// Weights that turn the entries of r̂, and of y, into those of r and of ‖A‖∞·x, up to one common factor.
    given_weights: [Vec<f64>; 2],
}

impl<'a> System<'a> {
    pub(crate) fn new(machine: &'a Machine, a: MatRef<'a, f64>, scaling: &'a Equilibration) -> Self {
        let (lowest, _) = scaling.rows.range();
        let (norm, exponent) = scaling.given_norm;
        let of_residual = scaling.rows.exponents.iter().map(|row| libm::ldexp(1.0, lowest - row));
        // The cap can only make a backward error look larger.
        let of_solution = scaling
            .columns
            .exponents
            .iter()
            .map(|column| libm::ldexp(norm, exponent + lowest + column).min(1e200));
        Self { machine, a, scaling, given_weights: [of_residual.collect(), of_solution.collect()] }
    }

    pub(crate) fn n(&self) -> usize {
        self.a.rows()
    }

    /// ‖Â‖∞.
    pub(crate) fn norm(&self) -> f64 {
        self.scaling.norm
    }

    /// Turns a finite b into b̂ with its largest entry in [1, 2), and returns s.
    pub(crate) fn scale_right_hand_side(&self, b: &mut [f64]) -> i32 {
        let rows = &self.scaling.rows.exponents;
        let sizes = b.iter().zip(rows).filter(|(b, _)| **b != 0.0).map(|(&b, row)| libm::ilogb(b) + row);
        let shift = -sizes.max().unwrap_or(0);
        b.iter_mut().zip(rows).for_each(|(b, row)| *b = libm::ldexp(*b, row + shift));
        shift
    }

    /// Turns y into x.
    pub(crate) fn unscale_solution(&self, y: &mut [f64], shift: i32) {
        y.iter_mut()
            .zip(&self.scaling.columns.exponents)
            .for_each(|(y, column)| *y = libm::ldexp(*y, column - shift));
    }

    /// Gives y whatever overflow or underflow x will suffer, so that its residual is that of the x returned.
    /// Returns whether there was any.
    pub(crate) fn round_like_solution(&self, y: &mut [f64], shift: i32) -> bool {
        let mut changed = false;
        for (y, column) in y.iter_mut().zip(&self.scaling.columns.exponents) {
            let x = libm::ldexp(*y, column - shift);
            if !x.is_normal() && y.is_finite() {
                let rounded = libm::ldexp(x, shift - column);
                changed |= rounded != *y;
                *y = rounded;
            }
        }
        changed
    }

    /// The larger of ‖r‖∞ / (‖A‖∞‖x‖∞) on the given system and on this one. Infinite if anything is not finite.
    pub(crate) fn backward_error(&self, y: &[f64], residual: &[f64]) -> f64 {
        let cpu = self.machine.cpu;
        let [r_norm, y_norm] = [residual, y].map(|values| vector::largest(cpu, values));
        if !(r_norm.is_finite() && y_norm.is_finite()) {
            return f64::INFINITY;
        }
        let weighted = |values: &[f64], weights: &[f64]| {
            let sizes = values.iter().zip(weights).map(|(value, weight)| (value * weight).size());
            f64::from_size(cpu.vectorized(
                #[inline(always)]
                || sizes.fold(0, i64::max),
            ))
        };
        let [of_residual, of_solution] = &self.given_weights;
        let ratio =
            |residual: f64, scale: f64| if residual == 0.0 { 0.0 } else { residual / scale.min(f64::MAX) };
        ratio(r_norm, self.norm() * y_norm)
            .max(ratio(weighted(residual, of_residual), weighted(y, of_solution)))
    }

    /// `out` ← `out` − Â·`y`, for column-major vectors.
    pub(crate) fn subtract_product(&self, y: MatRef<'_, f64>, mut out: MatMut<'_, f64>) {
        let Equilibration { rows, columns, .. } = self.scaling;
        let reach = |(low, high): (i32, i32)| low.abs().max(high.abs());
        if reach(rows.range()) + reach(columns.range()) > MODERATE_EXPONENT {
            return self.subtract_product_by_tiles(y, out);
        }
        let mut scaled = Vec::with_capacity(y.rows() * y.columns());
        for (index, y) in y.lines().enumerate() {
            scaled.extend(y.iter().zip(&columns.factors).map(|(y, c)| y * c));
            out.line(index).iter_mut().zip(&rows.factors).for_each(|(out, r)| *out /= r);
        }
        let scaled = MatRef::new(&scaled, y.rows(), y.columns(), Order::ColumnMajor);
        subtract_product(self.machine, self.a, scaled, out.reborrow());
        for index in 0..out.columns() {
            out.line(index).iter_mut().zip(&rows.factors).for_each(|(out, r)| *out *= r);
        }
    }

    /// The slower way, for scales so extreme that scaled vectors would leave the range of `f64`.
    fn subtract_product_by_tiles(&self, y: MatRef<'_, f64>, out: MatMut<'_, f64>) {
        const SIDE: usize = 256;
        let serial = self.machine.serial();
        self.machine.team.for_each(out.row_chunks(SIDE), |(rows, mut out)| {
            let mut values = vec![0.0; SIDE * SIDE];
            for left in (0..self.n()).step_by(SIDE) {
                let columns = left..self.n().min(left + SIDE);
                let mut tile = MatMut::new(&mut values, rows.len(), columns.len(), self.a.order());
                self.scale_into(rows.start, left, tile.reborrow());
                subtract_product(&serial, tile.view(), y.part(columns, ..), out.reborrow());
            }
        });
    }

    /// Fills `target` with the part of Â that starts at (`top`, `left`).
    pub(crate) fn load<T: Scalar>(&self, top: usize, left: usize, target: MatMut<'_, T>) {
        const BAND: usize = 16;
        if target.order() == self.a.order() {
            return self.scale_into(top, left, target);
        }
        let mut values = vec![T::ZERO; target.rows() * BAND];
        for (columns, target) in target.column_chunks(BAND) {
            let mut band = MatMut::new(&mut values, target.rows(), columns.len(), self.a.order());
            self.scale_into(top, left + columns.start, band.reborrow());
            copy(self.machine.cpu, band.view(), target);
        }
    }

    /// [`Self::load`] for a target in the order of A. R comes first: R·A is in range, and A·C need not be.
    fn scale_into<T: Scalar>(&self, top: usize, left: usize, mut target: MatMut<'_, T>) {
        let (rows, columns) = (top..top + target.rows(), left..left + target.columns());
        let a = self.a.part(rows.clone(), columns.clone());
        let (r, c) = (&self.scaling.rows.factors[rows], &self.scaling.columns.factors[columns]);
        self.machine.cpu.vectorized(
            #[inline(always)]
            || {
                for (index, line) in a.lines().enumerate() {
                    let entries = target.line(index).iter_mut().zip(line);
                    if a.order() == Order::RowMajor {
                        let r = r[index];
                        entries.zip(c).for_each(|((to, a), c)| *to = T::from_f64(a * r * c));
                    } else {
                        let c = c[index];
                        entries.zip(r).for_each(|((to, a), r)| *to = T::from_f64(a * r * c));
                    }
                }
            },
        );
    }
}
