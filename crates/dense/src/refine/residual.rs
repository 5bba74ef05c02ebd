//! The scaled matrix as an operator, with residuals b̂ − Â·y that are accurate enough to decide whether y passes.
//!
//! The limit on the backward error is about √n roundings, and a plain sum of n terms can be off by more than that.
//! A compensated sum is accurate but takes twice as long or more. So a wide batch first gets plain residuals, with
//! a proven bound on their rounding, and only the columns that those cannot decide are computed again.

use halfstep_kernels::{Wide, vector};

use super::operator::Operator;
use crate::scale::{ScaledSystem, error_limit};
use crate::{Error, ROUNDOFF};

/// Up to so many columns, reading A takes most of the time, and compensation adds little.
pub(crate) const FEW_COLUMNS: usize = 16;
/// A residual that is this many times its bound on rounding is good enough to refine with.
const CLEARLY_ABOVE_ROUNDING: f64 = 16.0;

impl<W: Wide> Operator<W> for ScaledSystem<'_, W> {
    fn order(&self) -> usize {
        self.n()
    }

    fn subtract_product(&self, y: &[W], out: &mut [W]) -> Result<(), Error> {
        Ok(self.subtract_plain_product(y, out)?)
    }

    fn subtract_accurate_product(&self, y: &[W], residuals: &mut [W]) -> Result<(), Error> {
        let team = &self.machine.team;
        let n = self.n();
        if y.len() <= FEW_COLUMNS * n {
            return Ok(self.subtract_compensated_product(y, residuals)?);
        }

        let limit = error_limit(n);
        // Runs of about √n terms, and as many sums of runs, have the smallest bound on their rounding.
        let run = n.isqrt().next_power_of_two().clamp(32, 128);
        let row_norms = self.row_norms()?;
        let bounds = team.map(y.chunks(n), |y| rounding_bound(self, row_norms, run, y));
        let hopeless = bounds.iter().filter(|&&bound| bound >= limit).count();
        if 2 * hopeless > bounds.len() {
            return Ok(self.subtract_compensated_product(y, residuals)?);
        }

        let mut plain = residuals.to_vec();
        self.subtract_product_in_runs(run, y, &mut plain)?;
        let columns = y.chunks(n).zip(plain.chunks(n)).zip(residuals.chunks_mut(n)).zip(bounds);
        let undecided = team.map(columns, |(((y, plain), residual), bound)| {
            let error = self.errors(y, plain).backward;
            let passes = error + bound <= limit;
            let fails = error > CLEARLY_ABOVE_ROUNDING * bound.max(limit);
            if passes || fails {
                residual.copy_from_slice(plain);
                return None;
            }
            Some((y, residual))
        });
        drop(plain);

        let mut undecided: Vec<_> = undecided.into_iter().flatten().collect();
        for group in undecided.chunks_mut(FEW_COLUMNS) {
            let y: Vec<W> = group.iter().flat_map(|(y, _)| y.iter().copied()).collect();
            let mut accurate: Vec<W> = group.iter().flat_map(|(_, b)| b.iter().copied()).collect();
            self.subtract_compensated_product(&y, &mut accurate)?;
            for ((_, residual), accurate) in group.iter_mut().zip(accurate.chunks(n)) {
                residual.copy_from_slice(accurate);
            }
        }
        Ok(())
    }
}

/// The most by which the rounding of a plain residual, summed in runs of `run` terms, can change y's backward error.
fn rounding_bound<W: Wide>(system: &ScaledSystem<'_, W>, row_norms: &[W], run: usize, y: &[W]) -> f64 {
    let ranks = system.a.grid.all().size();
    let roundings = W::PARTS * run + system.n().div_ceil(run) + ranks;
    let per_size = roundings as f64 * (W::PARTS as f64).sqrt() * ROUNDOFF;
    // By Cauchy-Schwarz, the sizes of a row's terms sum to no more than the product of the two 2-norms.
    per_size * vector::norm(system.machine.cpu, y) * system.errors(y, row_norms).backward
}
