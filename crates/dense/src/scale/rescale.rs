//! Finds a better scaling with the help of factors, where the entries of A alone have misled.
//!
//! Scaling by largest entries cannot undo the units of a sparse matrix, since each line sees only a few others. A
//! harmless matrix can then look singular. By Bauer's theorem the best scales for the columns are the Perron
//! vector of |Â⁻¹|·|Â|, and one step of the power method brings the condition number within reach of the best.

use halfstep_comm::CommError;
use halfstep_kernels::{Wide, vector};

use super::factors::ScaledFactors;
use super::scaling::{Scales, Scaling};
use super::scan::RowSizes;
use super::system::ScaledSystem;
use crate::ROUNDOFF;
use crate::random::random_vector;

/// Solves with random signs whose largest result stands for a product with |Â⁻¹|.
const SAMPLES: usize = 4;
/// A new scaling must raise the reciprocal condition number this much. Estimates of it for a singular matrix differ
/// by less.
pub(crate) const LEAST_GAIN: f64 = 1e3;

/// A scaling that is worth new factors, if `factors`, which gave `rcond`, lead to one.
pub(crate) fn better_scaling<W: Wide>(
    system: &ScaledSystem<'_, W>,
    factors: &ScaledFactors,
    rcond: f64,
) -> Result<Option<Scaling>, CommError> {
    let machine = system.machine;
    let old = &system.equilibration.scaling;
    if system.is_evenly_scaled() || old.has_empty_line || !old.is_moderate {
        return Ok(None);
    }
    let Some(weights) = power_step(system, factors, &old.columns.factors)? else {
        return Ok(None);
    };
    let exponents = old.columns.exponents.iter().zip(&weights);
    let columns = Scales::new(exponents.map(|(exponent, &weight)| exponent + libm::ilogb(weight)));

    // Factors that found the matrix singular are too poor to forecast. Others can, with a second step.
    if rcond >= ROUNDOFF {
        let Some(next_weights) = power_step(system, factors, &columns.factors)? else {
            return Ok(None);
        };
        let condition =
            next_weights.iter().zip(&weights).map(|(next, weight)| next / weight).fold(1.0, f64::max);
        if condition * rcond * LEAST_GAIN > 1.0 {
            return Ok(None);
        }
    }

    let largest = RowSizes::new(machine, system.a, &old.rows.factors, &columns.factors)?.largest;
    if !vector::largest(machine.cpu, &largest).is_finite() || largest.contains(&0.0) {
        return Ok(None);
    }
    let exponents = old.rows.exponents.iter().zip(&largest);
    let rows = Scales::new(exponents.map(|(exponent, &size)| exponent - libm::ilogb(size)));
    Ok(Some(Scaling::new(rows, columns)))
}

/// About |Â⁻¹|·|R·A|·`columns`, unless that overflows. With the system's own column scales, no entry is below one.
fn power_step<W: Wide>(
    system: &ScaledSystem<'_, W>,
    factors: &ScaledFactors,
    columns: &[f64],
) -> Result<Option<Vec<f64>>, CommError> {
    let n = system.n();
    let row_sums =
        RowSizes::new(system.machine, system.a, &system.equilibration.scaling.rows.factors, columns)?.sums;
    let mut samples: Vec<W> = random_vector(SAMPLES * n, 2);
    for (sample, &sum) in samples.iter_mut().zip(row_sums.iter().cycle()) {
        *sample = sample.times(sum);
    }
    factors.solve(system, &mut samples, false)?;
    if !vector::largest(system.machine.cpu, &samples).is_finite() {
        return Ok(None);
    }
    let largest_sample =
        |row: usize| samples[row..].iter().step_by(n).map(|x| x.magnitude()).fold(1.0, f64::max);
    Ok(Some((0..n).map(largest_sample).collect()))
}
