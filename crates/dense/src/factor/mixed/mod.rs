//! Factors with a precision for each panel.
//!
//! The error of a narrow update is in proportion to its panel. In the matrices of many real jobs the first panels hold
//! nearly all of the norm, and what they leave is tiny. So the factorization has up to two stages:
//!
//! ```text
//! ┌ L₁₁     ┐   ┌ U₁₁ U₁₂ ┐    head:  the first steps, in f64
//! └ L₂₁  I  ┘ · └      S  ┘    tail:  the factors of S = A₂₂ − L₂₁·U₁₂, stored in f32 and updated in f32 or 16 bits
//! ```
//!
//! S is computed straight from A, a few block columns at a time, so it is never stored in `f64`.

mod gauge;
mod head;
mod split;

use halfstep_kernels::{Precision, Scalar, Wide};

pub(crate) use self::gauge::{ColumnSize, Gauge, Limits, Outlook, SampledEnd};
use self::head::Head;
pub(crate) use self::split::SplitFactors;
use super::driver::{Results, run_steps};
use super::trailing::Setup;
use super::{Context, FactorOptions, Factors};
use crate::matrix::{BlockMatrix, Fill, Layout};
use crate::{Error, Method};

/// The form that the factors have taken.
pub(crate) enum MixedFactors<W: Wide> {
    /// They needed no head.
    Narrow(Factors<W::Single>),
    Split(Box<SplitFactors<W>>),
    /// What the head left was still too hard for `f32`, or Cholesky broke down in the head.
    Wide(Factors<W>),
    /// The pivots fell too far for the panels that had been narrowed.
    Abandoned,
}

/// A square matrix with entries of order one, which is read where it is needed.
#[derive(Clone, Copy)]
pub(crate) struct Mixed<'a, W: Wide> {
    pub(crate) context: Context<'a>,
    pub(crate) method: Method,
    pub(crate) layout: Layout,
    pub(crate) fill_wide: &'a Fill<'a, W>,
    pub(crate) fill_narrow: &'a Fill<'a, W::Single>,
}

impl<W: Wide> Mixed<'_, W> {
    /// Every rank of the grid calls this, with equal gauges.
    pub(crate) fn factor(self, gauge: &mut Gauge) -> Result<MixedFactors<W>, Error> {
        // Most matrices need no head. Only their first block column is loaded before the gauge has seen its panel.
        if gauge.may_start_narrow() {
            let matrix = BlockMatrix::zeros(self.layout)?;
            if let Some(factors) =
                self.finish(matrix, Some(self.fill_narrow), Some(gauge), Results::default())?
            {
                return Ok(MixedFactors::Narrow(factors));
            }
            if gauge.factored_columns() > 0 {
                return Ok(MixedFactors::Abandoned);
            }
        }

        let head = Head::factor(self, gauge)?;
        let earlier = head.results.clone();
        if self.has_ended(&earlier) {
            return Ok(MixedFactors::Wide(head.into_factors()));
        }
        if !gauge.may_go_on_narrow() {
            if !gauge.finish_wide() {
                return Ok(MixedFactors::Abandoned);
            }
            let mut matrix = head.into_wide_matrix()?;
            let results = run_steps(&mut matrix, self.setup(None), None, earlier)?;
            return Ok(MixedFactors::Wide(results.into_factors(matrix, self.method, 0)));
        }
        let (head, upper, complement) = head.into_narrow_complement()?;
        match self.finish(complement, None, Some(gauge), earlier)? {
            Some(tail) => Ok(MixedFactors::Split(Box::new(SplitFactors { head, upper, tail }))),
            None => Ok(MixedFactors::Abandoned),
        }
    }

    /// Runs the steps that follow the `earlier` ones on `matrix`. Gives nothing if the gauge abandons them.
    fn finish<T: Scalar>(
        self,
        mut matrix: BlockMatrix<T>,
        fill: Option<&Fill<'_, T>>,
        gauge: Option<&mut Gauge>,
        earlier: Results,
    ) -> Result<Option<Factors<T>>, Error> {
        let first_column = earlier.pivots.len();
        let results = run_steps(&mut matrix, self.setup(fill), gauge, earlier)?;
        if !self.has_ended(&results) {
            return Ok(None);
        }
        Ok(Some(results.into_factors(matrix, self.method, first_column)))
    }

    /// Whether every column has been factored, or Cholesky has broken down.
    fn has_ended(self, results: &Results) -> bool {
        results.pivots.len() == self.layout.columns.global_len()
            || self.method == Method::Cholesky && !results.bad_pivots.is_empty()
    }

    fn options(self, widest: Precision) -> FactorOptions {
        FactorOptions::new(self.method, widest)
    }
}

impl<'a, W: Wide> Mixed<'a, W> {
    fn setup<T: Scalar>(self, fill: Option<&'a Fill<'a, T>>) -> Setup<'a, T> {
        Setup {
            context: self.context,
            options: self.options(T::PRECISION),
            layout: self.layout,
            lazy: None,
            fill,
        }
    }
}
