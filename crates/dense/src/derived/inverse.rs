//! The inverse, which random combinations of its columns verify.

use halfstep_kernels::{MatMut, MatRef, Order, Wide, subtract_product, vector};

use super::Derivation;
use crate::Error;
use crate::random::random_vector;
use crate::scale::error_limit;

/// A wrong column passes each of them with a chance in proportion to the limit over its residual.
const COMBINATIONS: usize = 4;
/// The columns have had no refinement, and the test rounds too. So they may pass the limit of a solve by this factor.
const ALLOWANCE: f64 = 8.0;

impl<W: Wide> Derivation<'_, W> {
    /// Writes the column-major `inverse`, and returns whether it is verified.
    pub(crate) fn invert(&self, inverse: &mut [W]) -> Result<bool, Error> {
        let system = &self.system;
        if self.proven.factors.column_order().is_some() || self.proven.factors.has_bad_pivot() {
            return Ok(false);
        }
        self.factors().invert(system.machine, self.observer, inverse)?;
        if !self.is_verified(inverse)? {
            return Ok(false);
        }
        let columns = inverse.chunks_mut(system.n()).zip(system.row_factors());
        let largest = system.machine.team.map(columns, |(column, &row_factor)| {
            system.unscale_solution(column, -libm::ilogb(row_factor));
            vector::largest(system.machine.cpu, column)
        });
        if largest.iter().all(|size| size.is_normal()) { Ok(true) } else { Err(Error::OutOfRange) }
    }

    /// Whether Â·(`inverse`·v) = v holds for random v, to a backward error near that of a solve.
    fn is_verified(&self, inverse: &[W]) -> Result<bool, Error> {
        let system = &self.system;
        let cpu = system.machine.cpu;
        let n = system.n();
        let weights: Vec<W> = random_vector(n * COMBINATIONS, 4);
        let mut negated = vec![W::ZERO; weights.len()];
        subtract_product(
            system.machine,
            MatRef::new(inverse, n, n, Order::ColumnMajor),
            MatRef::new(&weights, n, COMBINATIONS, Order::ColumnMajor),
            MatMut::new(&mut negated, n, COMBINATIONS, Order::ColumnMajor),
        );
        let mut residuals: Vec<W> = weights.iter().map(|&weight| -weight).collect();
        system.subtract_plain_product(&negated, &mut residuals)?;
        let limit = ALLOWANCE * error_limit(n) * system.equilibration.norm * vector::largest(cpu, &negated);
        Ok(limit.is_finite() && vector::largest(cpu, &residuals) <= limit)
    }
}
