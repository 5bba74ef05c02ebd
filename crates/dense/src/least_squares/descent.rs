//! Refines batches of right-hand sides with one set of factors, and judges the results.
//!
//! Factors of a rounded G could hide dependent columns. So beside the first batch goes a *probe*, which starts at a
//! random y with a right-hand side of zero. It shrinks to nothing only if no combination of the columns gives zero.

use std::iter::repeat;
use std::ops::Range;

use halfstep_kernels::{Cpu, MatMut, Order, Precision, Wide, memory, vector};

use super::column::{Search, Slope};
use super::inverse::{GramInverse, Spectrum};
use super::measures::{Gauge, Measures, Point, error_limit};
use super::sides::{Sides, unscale};
use super::sweep::{Start, Summation, Swept, sweep};
use super::tall::{Tall, runs};
use crate::random::random_vector;
use crate::scale::ratio;
use crate::{Error, ROUNDOFF, Stage};

/// The right-hand sides that share each pass.
const BATCH: usize = 240;
/// The probe's entries start between −1 and 1. The chance that it ends below this despite a null vector is as small.
const PROBE_AIM: f64 = 1e-6;
/// The probe is given up if it has not halved in so many passes.
const PROBE_PATIENCE: usize = 4;
/// With factors of a rounded G, refinement that stalls must be within this factor of its aim.
const MOST_EXCESS: f64 = 30.0;
/// Narrow factors can be slow, so their refinement has stalled only if the error has not halved in so many passes.
const NARROW_PATIENCE: usize = 3;
/// Up to so many real vectors, memory sets the speed of a pass, and compensated sums add little.
/// More vectors get them only once plain sums have stalled.
const CHEAPLY_COMPENSATED: usize = 4;

/// How the right-hand sides have fared.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    /// The steps after the first solve, for the batch that took the most.
    pub(crate) steps: usize,
    pub(crate) backward_error: f64,
    pub(crate) error_estimate: f64,
    /// ‖b − A·x‖ for each right-hand side that has been solved.
    pub(crate) residual_norms: Vec<f64>,
}

pub(super) struct Descent<'a, W> {
    pub(super) tall: &'a Tall<'a, W>,
    pub(super) sides: &'a Sides<'a, W>,
    pub(super) is_wide: bool,
    pub(super) inverse: &'a dyn GramInverse<W>,
    /// The precision in which G was formed, or nothing for the factors of QR, which need no probe.
    pub(super) gram_precision: Option<Precision>,
    /// The probe lowers its smallest value.
    pub(super) spectrum: Spectrum,
    pub(super) most_passes: usize,
    /// How far the factors' corrections can fall short of the error.
    pub(super) shortfall: f64,
    pub(super) summary: Summary,
}

/// One right-hand side, or the probe, during refinement.
struct Column<W> {
    y: Vec<W>,
    /// What the next pass adds to y.
    change: Vec<W>,
    search: Search<W>,
    /// For a wide A, the right-hand side and the power of two by which it is scaled.
    target: Vec<W>,
    shift: i32,
    /// The norm of the long vector from which the next pass starts.
    start_norm: f64,
    /// The sum of the norms of all changes.
    travelled: f64,
    /// The estimated error after each pass.
    errors: Vec<f64>,
    /// It is there once the column is finished.
    quality: Option<Quality>,
}

#[derive(Clone, Copy, Default)]
struct Quality {
    backward_error: f64,
    error_estimate: f64,
    residual_norm: f64,
}

impl<W: Wide> Descent<'_, W> {
    /// Writes the column-major `x`, and returns whether all of it is verified. `starts` may give each column a first y.
    pub(super) fn solve(&mut self, starts: &[W], x: &mut [W]) -> Result<bool, Error> {
        let count = self.sides.values.columns();
        let mut needs_probe = self.gram_precision.is_some();
        if count == 0 && needs_probe {
            return self.solve_batch(0..0, true, starts, x);
        }
        for columns in runs(0..count, BATCH) {
            let precision = self.gram_precision.unwrap_or(Precision::F64);
            self.tall.observer.progress(Stage::Refining(precision), columns.start as f64 / count as f64);
            if !self.solve_batch(columns, needs_probe, starts, x)? {
                return Ok(false);
            }
            needs_probe = false;
        }
        Ok(true)
    }

    fn solve_batch(
        &mut self,
        batch: Range<usize>,
        has_probe: bool,
        starts: &[W],
        x: &mut [W],
    ) -> Result<bool, Error> {
        let n = self.tall.n();
        let mut columns: Vec<Column<W>> =
            batch.clone().map(|index| self.first_column(index, starts)).collect();
        if has_probe {
            columns.push(Column::new(random_vector(n, 1), vec![W::ZERO; n], 0));
        }
        let long_len = if self.is_wide { self.tall.local.rows() } else { 0 };
        let mut long = memory::zeros(long_len, columns.len())?;
        let mut is_compensated = columns.len() * W::PARTS <= CHEAPLY_COMPENSATED;

        for pass in 0..self.most_passes {
            self.summary.steps = self.summary.steps.max(pass.saturating_sub(1));
            let swept = self.take_pass(&batch, &mut columns, &mut long, is_compensated)?;
            let mut points = self.points(&columns, &swept)?;
            let (own, probe) = columns.split_at_mut(batch.len());
            if let [probe] = probe
                && let Some(point) = points.pop()
                && !self.advance_probe(probe, point)
            {
                return Ok(false);
            }
            let gauge = Gauge { tall: self.tall, spectrum: self.spectrum, is_compensated };
            for (place, (column, point)) in own.iter_mut().zip(points).enumerate() {
                if column.quality.is_none() {
                    self.advance(batch.start + place, column, point, &gauge);
                    is_compensated |= column.quality.is_none() && self.has_stalled(column);
                }
            }
            if columns.iter().all(|column| column.quality.is_some()) {
                self.finish(batch, &columns, &long, x)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn first_column(&self, index: usize, starts: &[W]) -> Column<W> {
        let n = self.tall.n();
        let start = starts.get(index * n..(index + 1) * n).map_or_else(|| vec![W::ZERO; n], <[W]>::to_vec);
        if self.is_wide {
            let (target, shift) = self.sides.target(self.tall, index);
            Column::new(start, target, shift)
        } else {
            let scale = self.sides.scales[index];
            Column { start_norm: scale.norm, ..Column::new(start, Vec::new(), scale.exponent) }
        }
    }

    /// Applies each column's change, and sweeps. For a wide A, `long` holds x, which is only ever corrected: computing it
    /// anew from y would bring back the rounding that refinement has removed.
    fn take_pass(
        &self,
        batch: &Range<usize>,
        columns: &mut [Column<W>],
        long: &mut [W],
        is_compensated: bool,
    ) -> Result<Swept<W>, Error> {
        let cpu = self.cpu();
        let mut vectors = Vec::with_capacity(columns.len() * self.tall.n());
        for column in columns.iter_mut() {
            vector::add_multiple(cpu, &mut column.y, W::ONE, &column.change);
            column.travelled += vector::norm(cpu, &column.change);
            if self.is_wide {
                vectors.extend(column.change.iter().map(|&entry| -entry));
            } else {
                vectors.extend_from_slice(&column.y);
            }
            column.change.fill(W::ZERO);
        }
        let start = if self.is_wide {
            Start::Kept(MatMut::new(long, self.tall.local.rows(), columns.len(), Order::ColumnMajor))
        } else {
            Start::Given(self.sides.given(batch.clone()))
        };
        let start_norms: &Vec<f64> = &columns.iter().map(|column| column.start_norm).collect();
        let summation =
            if is_compensated { Summation::Compensated { start_norms } } else { Summation::Plain };
        let swept = sweep(self.tall, &vectors, start, summation)?;
        if self.is_wide {
            for (column, square) in columns.iter_mut().zip(&swept.squares) {
                column.start_norm = square.sqrt();
            }
        }
        Ok(swept)
    }

    fn points(&self, columns: &[Column<W>], swept: &Swept<W>) -> Result<Vec<Point<W>>, Error> {
        let cpu = self.cpu();
        let n = self.tall.n();
        let roots = self.tall.scaled_ridge_roots();
        let mut without_ridge = Vec::with_capacity(swept.images.len());
        let mut gradients = Vec::with_capacity(swept.images.len());
        let mut squares_with_ridge = swept.squares.clone();
        for (place, column) in columns.iter().enumerate() {
            for (index, &root) in roots.iter().enumerate() {
                let image = swept.images[place * n + index];
                let remainder = swept.remainders[place * n + index];
                let entry =
                    if self.is_wide { column.target[index] - image - remainder } else { image + remainder };
                let of_ridge = column.y[index].times(root);
                without_ridge.push(entry);
                gradients.push(entry - of_ridge.times(root));
                squares_with_ridge[place] += (of_ridge.conjugate() * of_ridge).to_f64();
            }
        }
        let mut corrections = gradients.clone();
        self.inverse.apply(&mut corrections)?;
        self.inverse.project(&mut gradients);

        let points = (0..columns.len()).map(|place| {
            let own = place * n..(place + 1) * n;
            let gradient = gradients[own.clone()].to_vec();
            Point {
                gradient_norm: vector::norm(cpu, &gradient),
                slope: Slope { gradient, correction: corrections[own.clone()].to_vec() },
                without_ridge: without_ridge[own].to_vec(),
                long_norm: swept.squares[place].sqrt(),
                norm_with_ridge: squares_with_ridge[place].sqrt(),
            }
        });
        Ok(points.collect())
    }

    /// Returns whether there is still hope for the factors.
    fn advance_probe(&mut self, probe: &mut Column<W>, point: Point<W>) -> bool {
        let norm = vector::norm(self.cpu(), &probe.y);
        if probe.quality.is_some() || norm <= PROBE_AIM {
            probe.quality = Some(Quality::default());
            return true;
        }
        // What remains of the probe lies in the directions of the smallest singular values.
        self.spectrum.smallest = self.spectrum.smallest.min(point.norm_with_ridge / norm);
        probe.errors.push(norm);
        probe.change = probe.search.advance(self.cpu(), point.slope);
        self.shortfall = self.shortfall.max(probe.search.longest_step);
        probe.has_halved_in(PROBE_PATIENCE)
    }

    fn has_stalled(&self, column: &Column<W>) -> bool {
        let is_narrow = self.gram_precision.is_some_and(|precision| precision != Precision::F64);
        !column.has_halved_in(if is_narrow { NARROW_PATIENCE } else { 1 })
    }

    /// Finishes the right-hand side with this `index`, or chooses its next change.
    fn advance(&self, index: usize, column: &mut Column<W>, point: Point<W>, gauge: &Gauge<'_, W>) {
        let Measures { backward_error, error, aim, hidden_error } = if self.is_wide {
            gauge.measure_wide(&column.target, &point)
        } else {
            gauge.measure_tall(&column.y, &point)
        };
        let error = error * self.shortfall;
        column.errors.push(error);
        tracing::trace!(
            "column {index}: backward error {backward_error:.1e}, error {error:.1e}, aim {aim:.1e}"
        );
        let is_near_aim = self.gram_precision.is_none() || error <= MOST_EXCESS * aim;
        let is_accurate = error <= aim || self.has_stalled(column) && is_near_aim;
        if !(is_accurate && backward_error <= error_limit(self.tall.rows.total)) {
            column.change = column.search.advance(self.cpu(), point.slope);
            return;
        }

        column.quality = Some(if self.is_wide {
            // No residual shows the rounding that has left the range of T.
            let error = error + ROUNDOFF * column.travelled;
            Quality {
                backward_error,
                error_estimate: ratio(error, point.long_norm),
                residual_norm: self.sides.residual_norm(self.tall, index, column.shift, &point.without_ridge),
            }
        } else {
            let error = self.unscaled_size(&point.slope.correction) * self.shortfall + hidden_error;
            Quality {
                backward_error,
                error_estimate: ratio(error, self.unscaled_size(&column.y)),
                residual_norm: libm::ldexp(point.long_norm, -column.shift),
            }
        });
    }

    /// ‖S·`vector`‖∞, times a power of two that keeps it in range.
    fn unscaled_size(&self, vector: &[W]) -> f64 {
        let nonzero = self.tall.scales.iter().zip(vector).filter(|(scale, _)| scale.norm > 0.0);
        let highest = nonzero.clone().map(|(scale, _)| scale.exponent).max().unwrap_or(0);
        nonzero
            .map(|(scale, entry)| libm::ldexp(entry.magnitude(), scale.exponent - highest))
            .fold(0.0, f64::max)
    }

    /// Writes the x of each column of the `batch`, and adds its quality to the summary.
    fn finish(
        &mut self,
        batch: Range<usize>,
        columns: &[Column<W>],
        long: &[W],
        x: &mut [W],
    ) -> Result<(), Error> {
        let tall = self.tall;
        let len = if self.is_wide { tall.local.rows() } else { tall.n() };
        for (place, (index, column)) in batch.zip(columns).enumerate() {
            let x = &mut x[index * len..][..len];
            if self.is_wide {
                x.copy_from_slice(&long[place * len..][..len]);
                vector::conjugate(x);
                unscale(tall, x, repeat(-column.shift))?;
            } else {
                for ((entry, &y), scale) in x.iter_mut().zip(&column.y).zip(&tall.scales) {
                    *entry = if scale.norm > 0.0 { y } else { W::ZERO };
                }
                unscale(tall, x, tall.scales.iter().map(|scale| scale.exponent - column.shift))?;
            }
            let quality = column.quality.unwrap_or_default();
            let summary = &mut self.summary;
            summary.backward_error = summary.backward_error.max(quality.backward_error);
            summary.error_estimate = summary.error_estimate.max(quality.error_estimate.clamp(ROUNDOFF, 1.0));
            summary.residual_norms.push(quality.residual_norm);
        }
        Ok(())
    }

    fn cpu(&self) -> Cpu {
        self.tall.machine.cpu
    }
}

impl<W: Wide> Column<W> {
    fn new(start: Vec<W>, target: Vec<W>, shift: i32) -> Self {
        Self {
            y: vec![W::ZERO; start.len()],
            change: start,
            search: Search::new(),
            target,
            shift,
            start_norm: 0.0,
            travelled: 0.0,
            errors: Vec::new(),
            quality: None,
        }
    }

    /// Whether the last error is below half of that so many `passes` earlier, if there was one.
    fn has_halved_in(&self, passes: usize) -> bool {
        match self.errors.len().checked_sub(passes + 1) {
            Some(earlier) => self.errors[earlier + passes] < self.errors[earlier] / 2.0,
            None => true,
        }
    }
}
