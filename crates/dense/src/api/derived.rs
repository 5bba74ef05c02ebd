//! Determinants, inverses and Cholesky's L: from a [`Factorization`], or in one call.

use std::sync::Arc;

use bytemuck::cast_slice_mut;
use halfstep_comm::Grid;
use halfstep_kernels::{Complex64, DefaultFloatMode, Machine, Matrix, Order, Precision, Wide, memory};

use super::factorization::check_rows;
use super::parts::in_parts;
use super::solver::check_square;
use super::warnings::of_derived;
use crate::derived::{Derivation, Purpose, identity, inverses, log_determinants};
use crate::matrix::Share;
use crate::policy::ProvenFactors;
use crate::scale::ScaledSystem;
use crate::{
    Affected, Error, Factorization, Observer, ROUNDOFF, Settings, Solution, Solver, Stack, Transpose,
};

/// A result, and what a user should be told about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checked<T> {
    /// The result.
    pub value: T,
    /// There is one if the matrix is so ill-conditioned that few digits can be trusted.
    pub warnings: Vec<String>,
}

/// A determinant as `sign`·exp(`log_abs`), which cannot overflow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogDeterminant {
    /// It has size one, and is ±1 for a real matrix. It is zero if the matrix is exactly singular.
    pub sign: Complex64,
    /// The natural logarithm of the absolute value, or −∞ if the matrix is exactly singular.
    pub log_abs: f64,
}

/// Runs a generic `method` of [`Derivation`] with the type of the matrix.
macro_rules! derive {
    ($factorization:expr, $machine:expr, $proven:expr, $observer:expr, |$derivation:ident| $method:expr) => {
        if $factorization.matrix().is_complex() {
            let $derivation = $factorization.derivation::<Complex64>($machine, $proven, $observer);
            $method
        } else {
            let $derivation = $factorization.derivation::<f64>($machine, $proven, $observer);
            $method
        }
    };
}

/// These need factors in `f64`. If the first factors are narrower, the first such call makes them, and they are kept.
impl Factorization<'_> {
    /// The sign and the logarithm of the determinant.
    pub fn slogdet(&self) -> Result<Checked<LogDeterminant>, Error> {
        self.slogdet_observed(&())
    }

    /// [`slogdet`](Self::slogdet), with progress and cancellation.
    pub fn slogdet_observed(&self, observer: &dyn Observer) -> Result<Checked<LogDeterminant>, Error> {
        let _mode = DefaultFloatMode::enter();
        let proven = self.wide_factors(Purpose::WholeMatrix, observer)?;
        let machine = self.machine()?;
        let value = derive!(self, &machine, &proven, observer, |derivation| derivation.log_determinant());
        let is_exact = value.sign == Complex64::ZERO;
        Ok(Checked {
            value,
            warnings: if is_exact { Vec::new() } else { of_derived("the determinant", proven.rcond) },
        })
    }

    /// The inverse, column-major.
    pub fn inv(&self) -> Result<Checked<Matrix<'static>>, Error> {
        self.inv_observed(&())
    }

    /// [`inv`](Self::inv), with progress and cancellation.
    pub fn inv_observed(&self, observer: &dyn Observer) -> Result<Checked<Matrix<'static>>, Error> {
        let mut values = memory::zeros(self.matrix().values().len(), 1)?;
        let warnings = self.write_inverse(&mut values, observer)?;
        Ok(Checked { value: self.like_matrix(values, self.report().n, Order::ColumnMajor), warnings })
    }

    /// Writes the `values` of the column-major inverse, and returns its warnings.
    pub(crate) fn write_inverse(
        &self,
        values: &mut [f64],
        observer: &dyn Observer,
    ) -> Result<Vec<String>, Error> {
        let _mode = DefaultFloatMode::enter();
        let proven = self.regular_factors(Purpose::WholeMatrix, observer)?;
        let machine = self.machine()?;
        if derive!(self, &machine, &proven, observer, |derivation| derivation
            .invert(cast_slice_mut(values))?)
        {
            return Ok(of_derived("the inverse", proven.rcond));
        }
        // The pivots have grown, and each column needs refinement.
        let Solution { x, report } =
            self.solve_observed(&identity(self.report().n)?, Transpose::No, observer)?;
        values.copy_from_slice(x.values());
        Ok(report.warnings)
    }

    /// The lower triangular L with L·Lᴴ = A, row-major. It fails unless A is positive definite.
    pub fn cholesky(&self) -> Result<Checked<Matrix<'static>>, Error> {
        self.cholesky_observed(&())
    }

    /// [`cholesky`](Self::cholesky), with progress and cancellation.
    pub fn cholesky_observed(&self, observer: &dyn Observer) -> Result<Checked<Matrix<'static>>, Error> {
        let _mode = DefaultFloatMode::enter();
        let proven = self.regular_factors(Purpose::Root, observer)?;
        let machine = self.machine()?;
        let mut values = memory::zeros(self.matrix().values().len(), 1)?;
        derive!(self, &machine, &proven, observer, |derivation| derivation.root(cast_slice_mut(&mut values)));
        let value = self.like_matrix(values, self.report().n, Order::RowMajor);
        Ok(Checked { value, warnings: of_derived("L", proven.rcond) })
    }

    /// L⁻¹·B, column-major, with the L of [`cholesky`](Self::cholesky).
    pub fn whiten(&self, b: &Matrix<'_>) -> Result<Checked<Matrix<'static>>, Error> {
        self.whiten_observed(b, &())
    }

    /// [`whiten`](Self::whiten), with progress and cancellation.
    pub fn whiten_observed(
        &self,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<Checked<Matrix<'static>>, Error> {
        check_rows(self.report().n, b)?;
        let _mode = DefaultFloatMode::enter();
        let proven = self.regular_factors(Purpose::Root, observer)?;
        let machine = self.machine()?;
        let whiten = |b: &Matrix<'_>| {
            let mut values = memory::zeros(b.values().len(), 1)?;
            derive!(self, &machine, &proven, observer, |derivation| derivation
                .whiten(b.view(), cast_slice_mut(&mut values))?);
            Ok((self.like_matrix(values, b.columns(), Order::ColumnMajor), ()))
        };
        let (value, ()) = match (self.matrix().is_complex(), b.is_complex()) {
            (false, true) => in_parts(machine.cpu, b, whiten)?,
            (true, false) => whiten(&b.map_complex(|b| b)?)?,
            _ => whiten(b)?,
        };
        Ok(Checked { value, warnings: of_derived("the result", proven.rcond) })
    }

    /// Wide factors that have not shown the matrix to be singular, unless results are forced.
    fn regular_factors(
        &self,
        purpose: Purpose,
        observer: &dyn Observer,
    ) -> Result<Arc<ProvenFactors>, Error> {
        let proven = self.wide_factors(purpose, observer)?;
        if proven.rcond < ROUNDOFF && !self.settings().force {
            return Err(Error::Singular { rcond: proven.rcond });
        }
        Ok(proven)
    }

    fn derivation<'d, W: Wide>(
        &'d self,
        machine: &'d Machine,
        proven: &'d ProvenFactors,
        observer: &'d dyn Observer,
    ) -> Derivation<'d, W> {
        let n = self.report().n;
        let a = Share::new(Grid::ALONE, n, self.settings().block_for(n), self.matrix().view());
        Derivation { system: ScaledSystem::new(machine, a, &proven.equilibration), proven, observer }
    }

    /// A matrix with the type and the rows of A.
    fn like_matrix(&self, values: Vec<f64>, columns: usize, order: Order) -> Matrix<'static> {
        Matrix::from_parts(values, self.matrix().is_complex(), (self.report().n, columns), order)
            .expect("allocated in this shape")
    }
}

/// These take factors in `f64`, whatever precision is set.
impl Solver {
    /// The sign and the logarithm of the determinant. A singular matrix is no error.
    pub fn slogdet(&self, a: &Matrix<'_>) -> Result<Checked<LogDeterminant>, Error> {
        let (values, warned) = self.slogdet_stack(&Stack::of(a), &()).map_err(Error::out_of_stack)?;
        Ok(Checked { value: values[0], warnings: warned.into_iter().map(|warned| warned.message).collect() })
    }

    /// [`slogdet`](Self::slogdet) for each matrix of a stack, and the matrices that have a warning.
    pub fn slogdet_stack(
        &self,
        a: &Stack<'_>,
        observer: &dyn Observer,
    ) -> Result<(Vec<LogDeterminant>, Option<Affected>), Error> {
        check_square(a.rows(), a.columns())?;
        log_determinants(self.wide_settings()?, &self.machine.resolve()?, a, observer)
    }

    /// The inverse, in the order of `a`.
    pub fn inv(&self, a: &Matrix<'_>) -> Result<Checked<Matrix<'static>>, Error> {
        let (stack, warned) = self.inv_stack(&Stack::of(a), &()).map_err(Error::out_of_stack)?;
        let value = Matrix::from_parts(stack.into_values(), a.is_complex(), (a.rows(), a.rows()), a.order());
        let warnings = warned.into_iter().map(|warned| warned.message).collect();
        Ok(Checked { value: value.expect("an inverse has the shape of its matrix"), warnings })
    }

    /// [`inv`](Self::inv) for each matrix of a stack, and the matrices that have a warning.
    pub fn inv_stack(
        &self,
        a: &Stack<'_>,
        observer: &dyn Observer,
    ) -> Result<(Stack<'static>, Option<Affected>), Error> {
        check_square(a.rows(), a.columns())?;
        inverses(self.wide_settings()?, &self.machine.resolve()?, a, observer)
    }

    fn wide_settings(&self) -> Result<Settings, Error> {
        self.settings().check()?;
        Ok(Settings { precision: Some(Precision::F64), ..self.settings() })
    }
}
