//! How far one right-hand side is from its solution, and how near it must come.

use halfstep_kernels::{Real, Wide, vector};

use super::column::Slope;
use super::inverse::Spectrum;
use super::tall::Tall;
use crate::ROUNDOFF;
use crate::scale::ratio;

/// The largest backward error that counts as solved, for a T with so many `rows`.
pub(super) fn error_limit(rows: usize) -> f64 {
    (rows as f64).powf(0.25).max(8.0) * ROUNDOFF
}

/// What a pass has found for one column.
pub(super) struct Point<W> {
    pub(super) slope: Slope<W>,
    /// The norm of the gradient, without the directions that count as null.
    pub(super) gradient_norm: f64,
    /// The gradient without the ridge's share. For a wide A it is the residual.
    pub(super) without_ridge: Vec<W>,
    /// ‖r‖, where r is the residual for a tall A, and x for a wide one.
    pub(super) long_norm: f64,
    /// The same with the rows of the ridge.
    pub(super) norm_with_ridge: f64,
}

pub(super) struct Measures {
    pub(super) backward_error: f64,
    /// The 2-norm of the error of y, or of x for a wide A, as the factors see it.
    pub(super) error: f64,
    /// About the error that rounding leaves in a solve by QR, or less.
    pub(super) aim: f64,
    /// The error that comes from rounding the residual, which no correction shows.
    pub(super) hidden_error: f64,
}

/// What the points of one pass are measured against.
pub(super) struct Gauge<'a, W> {
    pub(super) tall: &'a Tall<'a, W>,
    pub(super) spectrum: Spectrum,
    pub(super) is_compensated: bool,
}

impl<W: Wide> Gauge<'_, W> {
    /// A backward-stable `y` has a small gradient, and leaves little of the residual in the range of T.
    pub(super) fn measure_tall(&self, y: &[W], point: &Point<W>) -> Measures {
        let cpu = self.tall.machine.cpu;
        let Spectrum { largest, smallest } = self.spectrum;
        let norm = self.tall.norm();
        let y = vector::norm(cpu, y);
        let r = point.norm_with_ridge;
        let of_gradient = ratio(point.gradient_norm, norm * (r + norm * y));
        let of_range = ratio(self.range_norm(point), norm * (y + ratio(r, smallest)));

        // The rounding of a plain Tᴴ·r, as in QR, grows with the square of the condition number.
        let of_residual = if self.is_compensated { r } else { ratio(r, smallest) };
        let spread = smallest * (self.tall.rows.total as f64).sqrt();
        let rounding = ratio(largest * y + of_residual, spread);
        Measures {
            backward_error: of_gradient.larger(of_range),
            error: vector::norm(cpu, &point.slope.correction),
            aim: 2.0 * ROUNDOFF * (y + rounding),
            hidden_error: ROUNDOFF * ratio(of_residual, spread),
        }
    }

    /// For a wide A the gradient is the residual of the `target` itself.
    pub(super) fn measure_wide(&self, target: &[W], point: &Point<W>) -> Measures {
        let x = point.norm_with_ridge;
        let b = vector::norm(self.tall.machine.cpu, target);
        let of_each_entry = x / (self.tall.rows.total as f64).sqrt() + b / (self.tall.n() as f64).sqrt();
        Measures {
            backward_error: ratio(point.gradient_norm, self.tall.norm() * x + b),
            error: self.range_norm(point),
            aim: 2.0 * ROUNDOFF * (x + ratio(of_each_entry, self.spectrum.smallest)),
            hidden_error: 0.0,
        }
    }

    /// ‖T·S·z‖ for the correction z.
    fn range_norm(&self, point: &Point<W>) -> f64 {
        let Slope { gradient, correction } = &point.slope;
        vector::dot(self.tall.machine.cpu, gradient, correction).magnitude().sqrt()
    }
}
