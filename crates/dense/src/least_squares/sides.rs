//! The right-hand sides: into the scaled problem, and their solutions out of it.

use std::ops::Range;

use halfstep_kernels::{Machine, MatRef, Wide, vector};

use super::scan::Scanned;
use super::tall::{ColumnScale, Tall};
use crate::{Error, ROUNDOFF};

/// Right-hand sides of a tall A, each with the power of two that brings it to a norm near one.
#[derive(Clone, Copy)]
pub(super) struct Given<'a, W> {
    pub(super) values: MatRef<'a, W>,
    pub(super) factors: &'a [f64],
}

/// B, whose entries are finite.
pub(super) struct Sides<'a, W> {
    /// For a tall A, this rank's rows.
    pub(super) values: MatRef<'a, W>,
    pub(super) scales: Vec<ColumnScale>,
    factors: Vec<f64>,
}

impl<'a, W: Wide> Sides<'a, W> {
    pub(super) fn new(b: Scanned<'a, W>, machine: &Machine) -> Result<Self, Error> {
        let scales = b.column_scales(machine, 0.0)?;
        let factors = scales.iter().map(|scale| libm::ldexp(1.0, scale.exponent)).collect();
        Ok(Self { values: b.local, scales, factors })
    }

    /// Some `columns`, for a tall A.
    pub(super) fn given(&self, columns: Range<usize>) -> Given<'_, W> {
        Given { values: self.values.part(.., columns.clone()), factors: &self.factors[columns] }
    }

    /// For a wide A: 2ˢ·S·b̄ for one `column`, with its largest entry near one, and s. The conjugate is there because T
    /// is stored as Aᵀ. An entry is dropped if its row of A is zero, since no x can fit it.
    pub(super) fn target(&self, tall: &Tall<'_, W>, column: usize) -> (Vec<W>, i32) {
        let entries = tall.scales.iter().enumerate().map(|(row, scale)| {
            let entry = if scale.norm > 0.0 { self.values[(row, column)].conjugate() } else { W::ZERO };
            (entry, scale.exponent)
        });
        let nonzero = entries.clone().filter(|(entry, _)| *entry != W::ZERO);
        let largest = nonzero.map(|(entry, exponent)| exponent_of(entry) + exponent).max().unwrap_or(0);
        (entries.map(|(entry, exponent)| times_power(entry, exponent - largest)).collect(), -largest)
    }

    /// For a wide A: ‖b − A·x‖ for one `column`, from the residual of its [`target`](Self::target) with this `shift`.
    pub(super) fn residual_norm(&self, tall: &Tall<'_, W>, column: usize, shift: i32, residual: &[W]) -> f64 {
        let sizes = tall.scales.iter().zip(residual).enumerate().map(|(row, (scale, entry))| {
            if scale.norm > 0.0 {
                libm::ldexp(entry.magnitude(), -scale.exponent - shift)
            } else {
                self.values[(row, column)].magnitude()
            }
        });
        sizes.fold(0.0, f64::hypot)
    }
}

/// Multiplies each of `values` by two to the power of its entry in `exponents`, unless one that matters leaves the
/// range of `f64`.
pub(super) fn unscale<W: Wide>(
    tall: &Tall<'_, W>,
    values: &mut [W],
    exponents: impl Iterator<Item = i32>,
) -> Result<(), Error> {
    let negligible = ROUNDOFF * vector::largest(tall.machine.cpu, values);
    for (value, exponent) in values.iter_mut().zip(exponents) {
        let matters = value.magnitude() > negligible;
        *value = times_power(*value, exponent);
        let size = value.magnitude();
        if !size.is_finite() || matters && !size.is_normal() {
            return Err(Error::OutOfRange);
        }
    }
    Ok(())
}

fn times_power<W: Wide>(value: W, exponent: i32) -> W {
    W::from_parts(value.parts().map(|part| libm::ldexp(part, exponent)))
}

fn exponent_of<W: Wide>(value: W) -> i32 {
    let [real, imaginary] = value.parts();
    libm::ilogb(real.abs().max(imaginary.abs()))
}
