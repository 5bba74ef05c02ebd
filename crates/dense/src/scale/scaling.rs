//! The diagonal matrices R and C.

use halfstep_kernels::{Cpu, Wide};

/// Exponents that differ by no more than this leave nothing to gain from another way of scaling.
const EVEN_EXPONENTS: i32 = 8;
/// The most powers of two that R and C together may move a value of order one, if it is to stay well within `f64`.
const MODERATE_EXPONENTS: i32 = 800;

/// A power of two for each row, or for each column.
#[derive(Clone, Debug)]
pub(crate) struct Scales {
    pub(super) exponents: Vec<i32>,
    pub(super) factors: Vec<f64>,
    lowest: i32,
    highest: i32,
}

impl Scales {
    pub(super) fn new(exponents: impl Iterator<Item = i32>) -> Self {
        let exponents: Vec<i32> = exponents.map(|exponent| exponent.clamp(-1022, 1023)).collect();
        let factors = exponents.iter().map(|&exponent| libm::ldexp(1.0, exponent)).collect();
        let lowest = exponents.iter().copied().min().unwrap_or(0);
        let highest = exponents.iter().copied().max().unwrap_or(0);
        Self { exponents, factors, lowest, highest }
    }

    /// The scales that take each of `sizes` into [1, 2).
    pub(super) fn to_one(sizes: &[f64]) -> Self {
        Self::new(sizes.iter().map(|&size| if size == 0.0 { 0 } else { -libm::ilogb(size) }))
    }

    pub(super) fn lowest(&self) -> i32 {
        self.lowest
    }

    pub(super) fn highest(&self) -> i32 {
        self.highest
    }

    /// Whether all are about the same.
    pub(super) fn are_even(&self) -> bool {
        self.highest() - self.lowest() <= EVEN_EXPONENTS
    }

    /// 2^`shift`, if that and its product with every factor are normal numbers.
    fn common_factor(&self, shift: i32) -> Option<f64> {
        let exponents = [shift, self.lowest + shift, self.highest + shift];
        let are_normal = exponents.iter().all(|exponent| (-1022..=1023).contains(exponent));
        are_normal.then(|| libm::ldexp(1.0, shift))
    }

    /// Multiplies each of `values` by its factor and by 2^`shift`, which rounds only if it leaves the range of `f64`.
    pub(super) fn apply<W: Wide>(&self, cpu: Cpu, values: &mut [W], shift: i32) {
        let Some(common) = self.common_factor(shift) else {
            for (value, exponent) in values.iter_mut().zip(&self.exponents) {
                *value = W::from_parts(value.parts().map(|part| libm::ldexp(part, exponent + shift)));
            }
            return;
        };
        cpu.vectorized(
            #[inline(always)]
            || {
                for (value, factor) in values.iter_mut().zip(&self.factors) {
                    *value = value.times(factor * common);
                }
            },
        );
    }

    pub(super) fn largest_shift(&self) -> i32 {
        self.lowest().abs().max(self.highest().abs())
    }
}

/// R and C.
#[derive(Clone, Debug)]
pub(crate) struct Scaling {
    pub(super) rows: Scales,
    pub(super) columns: Scales,
    /// Whether a row or a column of A is all zeros.
    pub(crate) has_empty_line: bool,
    /// Whether the scales can be applied in any order, and to vectors instead of to A, without leaving the range of
    /// `f64`. Otherwise R must be applied to A first.
    pub(crate) is_moderate: bool,
}

impl Scaling {
    pub(super) fn new(rows: Scales, columns: Scales) -> Self {
        let is_moderate = rows.largest_shift() + columns.largest_shift() <= MODERATE_EXPONENTS;
        Self { rows, columns, has_empty_line: false, is_moderate }
    }

    /// The same scales, for the transpose of A.
    pub(super) fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    /// The base-two logarithm of det R · det C.
    pub(crate) fn log_determinant(&self) -> i64 {
        self.rows.exponents.iter().chain(&self.columns.exponents).map(|&exponent| i64::from(exponent)).sum()
    }
}
