//! The determinant, as the product of the pivots.

use halfstep_kernels::{Complex64, Wide};

use super::Derivation;
use crate::{LogDeterminant, Method};

/// Parts between this and its reciprocal can be multiplied without overflow or underflow.
const MODERATE: f64 = 1e150;

/// `mantissa` times two to the power of `exponent`, which no product takes out of range.
#[derive(Clone, Copy, Debug)]
pub(super) struct Product {
    mantissa: Complex64,
    exponent: i64,
}

impl Product {
    pub(super) const ONE: Self = Self { mantissa: Complex64::ONE, exponent: 0 };

    /// The product with a finite `factor` that is not zero.
    pub(super) fn times(self, factor: Complex64) -> Self {
        let factor = Self { mantissa: factor, exponent: 0 }.moderated();
        Self { mantissa: self.mantissa * factor.mantissa, exponent: self.exponent + factor.exponent }
            .moderated()
    }

    fn moderated(self) -> Self {
        let Complex64 { re, im } = self.mantissa;
        let size = re.abs().max(im.abs());
        if (1.0 / MODERATE..MODERATE).contains(&size) { self } else { self.shifted(libm::ilogb(size)) }
    }

    /// The same number, with so many powers of two moved from the mantissa into the exponent.
    fn shifted(self, shift: i32) -> Self {
        let Complex64 { re, im } = self.mantissa;
        let mantissa = Complex64::new(libm::ldexp(re, -shift), libm::ldexp(im, -shift));
        Self { mantissa, exponent: self.exponent + i64::from(shift) }
    }

    pub(super) fn logarithm(self) -> LogDeterminant {
        // With a mantissa near one, the two terms of the logarithm cannot cancel.
        let Self { mantissa, exponent } =
            self.shifted(libm::ilogb(self.mantissa.norm() * std::f64::consts::SQRT_2));
        let size = mantissa.norm();
        LogDeterminant {
            sign: mantissa / size,
            log_abs: size.ln() + exponent as f64 * std::f64::consts::LN_2,
        }
    }
}

impl<W: Wide> Derivation<'_, W> {
    pub(crate) fn log_determinant(&self) -> LogDeterminant {
        let factors = self.factors();
        let scaling = &self.system.equilibration.scaling;
        if scaling.has_empty_line || !factors.bad_pivots.is_empty() {
            return LogDeterminant { sign: Complex64::ZERO, log_abs: f64::NEG_INFINITY };
        }
        let exchanges = factors.pivots.iter().enumerate().filter(|&(row, &pivot)| row != pivot).count();
        let is_negated = (exchanges % 2 == 1) != self.proven.factors.column_order().is_some_and(is_odd);
        let sign = Complex64::from(if is_negated { -1.0 } else { 1.0 });
        let mut product = Product { mantissa: sign, exponent: -scaling.log_determinant() };
        for block in factors.matrix.rows().blocks() {
            let block_column = factors.matrix.block_column(block.start);
            for (place, row) in block.enumerate() {
                let [real, imaginary] = block_column[(row, place)].parts();
                product = match factors.method {
                    Method::Lu => product.times(Complex64::new(real, imaginary)),
                    Method::Cholesky => product.times(real.into()).times(real.into()),
                };
            }
        }
        product.logarithm()
    }
}

/// Whether it takes an odd number of exchanges to sort the permutation `order`.
fn is_odd(order: &[usize]) -> bool {
    let mut order = order.to_vec();
    let mut is_odd = false;
    for place in 0..order.len() {
        while order[place] != place {
            let home = order[place];
            order.swap(place, home);
            is_odd = !is_odd;
        }
    }
    is_odd
}
