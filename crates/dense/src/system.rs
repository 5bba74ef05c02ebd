//! The equilibrated system Â·y = b̂, with Â = R·A·C, b̂ = 2ˢ·R·b and x = 2⁻ˢ·C·y.
//!
//! Everything between reading b and writing x happens here, where all numbers are of order one. Â is never
//! stored in `f64`: A stays where the caller has it.

use std::iter::repeat_n;

use bytemuck::cast_slice_mut;
use halfstep_comm::CommError;
use halfstep_kernels::{Machine, MatMut, MatRef, Order, Scalar, Wide, copy, subtract_product, vector};

use crate::equilibrate::{Equilibration, Scaling};
use crate::layout::Share;

/// How far a solution is from exact. Infinite if anything in it is not finite.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Errors {
    /// The larger of ‖r‖∞ / (‖A‖∞‖x‖∞) on the given system and on the equilibrated one.
    pub(crate) backward: f64,
    /// The same, with each row of the given system held to its own sum. LU in `f64` mostly keeps this small too,
    /// and a matrix with a few heavy rows needs that for an x as accurate as LAPACK's.
    pub(crate) by_rows: f64,
    /// How much larger a relative error of y can be as one of x, because C differs between the unknowns.
    pub(crate) magnification: f64,
}

impl Errors {
    pub(crate) const UNKNOWN: Self =
        Self { backward: f64::INFINITY, by_rows: f64::INFINITY, magnification: 1.0 };
}

pub(crate) struct System<'a, W> {
    pub(crate) machine: &'a Machine,
    pub(crate) a: Share<'a, W>,
    /// Whether `a` is the transpose of the user's matrix.
    pub(crate) is_transposed: bool,
    scaling: &'a Scaling,
    /// R and C for this rank's rows and columns.
    local_scales: [Vec<f64>; 2],
    norm: f64,
    /// These turn r̂ into r, r̂ into r with each row brought to the sum ‖A‖∞, and y into ‖A‖∞·x. All three carry
    /// one more power of two, which keeps them in range and cancels in a ratio.
    residual_weights: Vec<f64>,
    row_weights: Vec<f64>,
    solution_weights: Vec<f64>,
}

impl<'a, W: Wide> System<'a, W> {
    pub(crate) fn new(machine: &'a Machine, a: Share<'a, W>, found: &'a Equilibration) -> Self {
        let Equilibration { scaling, norm, row_sums } = found;
        let (lowest, _) = scaling.rows.range();
        let residual_weights: Vec<f64> =
            scaling.rows.exponents.iter().map(|row| libm::ldexp(1.0, lowest - row)).collect();
        let given_norm =
            row_sums.iter().zip(&residual_weights).map(|(sum, weight)| sum * weight).fold(0.0, f64::max);
        let row_weights =
            row_sums.iter().map(|&sum| if sum > 0.0 { given_norm / sum } else { 0.0 }).collect();
        // The cap can only make an error look larger.
        let solution_weights = scaling.columns.factors.iter().map(|c| (given_norm * c).min(1e280)).collect();
        let local_scales = [a.rows.select(&scaling.rows.factors), a.columns.select(&scaling.columns.factors)];
        Self {
            machine,
            a,
            is_transposed: false,
            scaling,
            local_scales,
            norm: *norm,
            residual_weights,
            row_weights,
            solution_weights,
        }
    }

    /// Marks a system whose matrix is the transpose of the user's.
    pub(crate) fn transposed_if(self, is_transposed: bool) -> Self {
        Self { is_transposed, ..self }
    }

    pub(crate) fn n(&self) -> usize {
        self.a.rows.n()
    }

    /// ‖Â‖∞.
    pub(crate) fn norm(&self) -> f64 {
        self.norm
    }

    /// Turns a finite b into b̂ with its largest entry in [1, 2), and returns s.
    pub(crate) fn scale_right_hand_side(&self, b: &mut [W]) -> i32 {
        let rows = &self.scaling.rows.exponents;
        let sizes = b
            .iter()
            .zip(rows)
            .filter(|(b, _)| **b != W::ZERO)
            .map(|(b, row)| libm::ilogb(b.magnitude()) + row);
        let shift = -sizes.max().unwrap_or(0);
        b.iter_mut().zip(rows).for_each(|(b, row)| *b = shifted(*b, row + shift));
        shift
    }

    /// Turns y into x.
    pub(crate) fn unscale_solution(&self, y: &mut [W], shift: i32) {
        y.iter_mut()
            .zip(&self.scaling.columns.exponents)
            .for_each(|(y, column)| *y = shifted(*y, column - shift));
    }

    /// Gives y whatever overflow or underflow x will suffer, so that its residual is that of the x returned.
    /// Returns whether there was any.
    pub(crate) fn round_like_solution(&self, y: &mut [W], shift: i32) -> bool {
        let mut changed = false;
        let exponents = self.scaling.columns.exponents.iter().flat_map(|column| repeat_n(column, W::PARTS));
        for (y, column) in cast_slice_mut::<W, f64>(y).iter_mut().zip(exponents) {
            let x = libm::ldexp(*y, column - shift);
            if !x.is_normal() && y.is_finite() {
                let rounded = libm::ldexp(x, shift - column);
                changed |= rounded != *y;
                *y = rounded;
            }
        }
        changed
    }

    pub(crate) fn errors(&self, y: &[W], residual: &[W]) -> Errors {
        let cpu = self.machine.cpu;
        let [r_norm, y_norm] = [residual, y].map(|values| vector::largest(cpu, values));
        if !(r_norm.is_finite() && y_norm.is_finite()) {
            return Errors::UNKNOWN;
        }
        let weighted = |values: &[W], weights: &[f64]| {
            f64::from_size(cpu.vectorized(
                #[inline(always)]
                || {
                    values
                        .iter()
                        .zip(weights)
                        .fold(0, |most, (value, weight)| (value.magnitude() * weight).size().max(most))
                },
            ))
        };
        let ratio =
            |residual: f64, scale: f64| if residual == 0.0 { 0.0 } else { residual / scale.min(f64::MAX) };
        let (equilibrated, given_scale) =
            (ratio(r_norm, self.norm * y_norm), weighted(y, &self.solution_weights));
        let [backward, by_rows] = [&self.residual_weights, &self.row_weights]
            .map(|weights| ratio(weighted(residual, weights), given_scale).max(equilibrated));
        let magnification = ratio(vector::largest(cpu, &self.solution_weights) * y_norm, given_scale);
        Errors { backward, by_rows, magnification }
    }

    /// `out` ← `out` − Â·`y`, for column-major vectors.
    pub(crate) fn subtract_product(&self, y: &[W], out: &mut [W]) -> Result<(), CommError> {
        let (Share { grid, rows, columns, .. }, count) = (self.a, y.len() / self.n());
        let locally = |y: &[W], out: &mut [W]| {
            let y = MatRef::new(y, columns.local_len(), count, Order::ColumnMajor);
            self.subtract_local_product(y, MatMut::new(out, rows.local_len(), count, Order::ColumnMajor));
        };
        if grid.all().size() == 1 {
            locally(y, out);
            return Ok(());
        }
        let mut own = vec![W::ZERO; rows.local_len() * count];
        if rows.local_len() > 0 && columns.local_len() > 0 {
            locally(&columns.select(y), &mut own);
        }
        let mut all = rows.expand(&own, count);
        grid.all()
            .all_reduce(&mut all, |x, y| x + y)
            .map(|()| vector::add_multiple(self.machine.cpu, out, W::ONE, &all))
    }

    fn subtract_local_product(&self, y: MatRef<'_, W>, mut out: MatMut<'_, W>) {
        let [rows, columns] = &self.local_scales;
        if !self.scaling.is_moderate() {
            return self.subtract_product_by_tiles(y, out);
        }
        let team = &self.machine.team;
        let mut scaled = vec![W::ZERO; y.rows() * y.columns()];
        let vectors = scaled.chunks_mut(y.rows()).zip(y.lines()).zip(out.reborrow().column_chunks(1));
        team.for_each(vectors, |((scaled, y), (_, mut out))| {
            scaled.iter_mut().zip(y).zip(columns).for_each(|((scaled, y), &c)| *scaled = y.times(c));
            out.line(0).iter_mut().zip(rows).for_each(|(out, r)| *out = out.times(1.0 / r));
        });
        let scaled = MatRef::new(&scaled, y.rows(), y.columns(), Order::ColumnMajor);
        subtract_product(self.machine, self.a.local, scaled, out.reborrow());
        team.for_each(out.column_chunks(1), |(_, mut out)| {
            out.line(0).iter_mut().zip(rows).for_each(|(out, &r)| *out = out.times(r));
        });
    }

    /// The slower way, for scales so extreme that scaled vectors would leave the range of `f64`.
    fn subtract_product_by_tiles(&self, y: MatRef<'_, W>, out: MatMut<'_, W>) {
        const SIDE: usize = 256;
        let serial = self.machine.serial();
        self.machine.team.for_each(out.row_chunks(SIDE), |(rows, mut out)| {
            let mut values = vec![W::ZERO; SIDE * SIDE];
            for left in (0..y.rows()).step_by(SIDE) {
                let columns = left..y.rows().min(left + SIDE);
                let mut tile = MatMut::new(&mut values, rows.len(), columns.len(), self.a.local.order());
                self.scale_into(rows.start, left, tile.reborrow());
                subtract_product(&serial, tile.view(), y.part(columns, ..), out.reborrow());
            }
        });
    }

    /// Fills `target` with the part of Â that starts at the local (`top`, `left`).
    pub(crate) fn load<T: Scalar>(&self, top: usize, left: usize, target: MatMut<'_, T>) {
        const BAND: usize = 16;
        if target.order() == self.a.local.order() {
            return self.scale_into(top, left, target);
        }
        let mut values = vec![T::ZERO; target.rows() * BAND];
        for (columns, target) in target.column_chunks(BAND) {
            let mut band = MatMut::new(&mut values, target.rows(), columns.len(), self.a.local.order());
            self.scale_into(top, left + columns.start, band.reborrow());
            copy(self.machine.cpu, band.view(), target);
        }
    }

    /// [`Self::load`] for a target in the order of A.
    fn scale_into<T: Scalar>(&self, top: usize, left: usize, mut target: MatMut<'_, T>) {
        let (rows, columns) = (top..top + target.rows(), left..left + target.columns());
        let a = self.a.local.part(rows.clone(), columns.clone());
        let (r, c) = (&self.local_scales[0][rows], &self.local_scales[1][columns]);
        self.machine.cpu.vectorized(
            #[inline(always)]
            || {
                for (index, line) in a.lines().enumerate() {
                    let entries = target.line(index).iter_mut().zip(line);
                    if a.order() == Order::RowMajor {
                        let r = r[index];
                        entries
                            .zip(c)
                            .for_each(|((to, a), &c)| *to = T::from_parts(a.times(r).times(c).parts()));
                    } else {
                        let c = c[index];
                        entries
                            .zip(r)
                            .for_each(|((to, a), &r)| *to = T::from_parts(a.times(r).times(c).parts()));
                    }
                }
            },
        );
    }
}

/// `value` · 2^`exponent`.
fn shifted<W: Wide>(value: W, exponent: i32) -> W {
    W::from_parts(value.parts().map(|part| libm::ldexp(part, exponent)))
}
