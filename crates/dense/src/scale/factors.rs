//! The factors of Â, in whichever precision: making them, and solving with them.

use std::any::Any;
use std::fmt::Debug;

use halfstep_comm::{CommError, Grid};
use halfstep_kernels::{Complex64, Machine, Order, Precision, Scalar, Wide};

use super::loader::Loader;
use super::sample::{Sample, has_sorted_lines};
use super::system::ScaledSystem;
use crate::api::observer::check_cancelled;
use crate::factor::mixed::{Gauge, Limits, Mixed, MixedFactors, Outlook, SplitFactors};
use crate::factor::{Context, FactorOptions, Factors, factor};
use crate::matrix::{BlockMatrix, Layout, Share};
use crate::random::random_order;
use crate::{Error, Method, Panels};

/// A change to Â before it is factored. Refinement makes up for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Modification {
    None,
    /// The columns are taken in a random order. The matrices on which partial pivoting grows without bound depend on
    /// their order, so this is a cheap substitute for complete pivoting.
    ShuffledColumns,
    /// The diagonal is raised by this share, so that rounding cannot make the matrix indefinite.
    ShiftedDiagonal(f64),
}

/// [`Factors`] of any stored type.
trait AnyFactors: Any + Debug + Send + Sync {
    fn pivots(&self) -> &[usize];
    fn has_bad_pivot(&self) -> bool;
    fn growth(&self, machine: &Machine, grid: Grid<'_>) -> Result<f64, CommError>;
    fn solve(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        vectors: &mut [f64],
        transposed: bool,
    ) -> Result<(), CommError>;
}

impl<T: Scalar> AnyFactors for Factors<T> {
    fn pivots(&self) -> &[usize] {
        &self.pivots
    }

    fn has_bad_pivot(&self) -> bool {
        !self.bad_pivots.is_empty()
    }

    fn growth(&self, machine: &Machine, grid: Grid<'_>) -> Result<f64, CommError> {
        match self.method {
            Method::Lu => self.largest_in_upper(machine, grid),
            Method::Cholesky => Ok(1.0),
        }
    }

    fn solve(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        vectors: &mut [f64],
        transposed: bool,
    ) -> Result<(), CommError> {
        Factors::solve(self, machine, grid, vectors, transposed)
    }
}

impl<W: Wide> AnyFactors for SplitFactors<W> {
    fn pivots(&self) -> &[usize] {
        self.tail.pivots()
    }

    fn has_bad_pivot(&self) -> bool {
        self.tail.has_bad_pivot()
    }

    fn growth(&self, machine: &Machine, grid: Grid<'_>) -> Result<f64, CommError> {
        self.tail.growth(machine, grid)
    }

    fn solve(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        vectors: &mut [f64],
        transposed: bool,
    ) -> Result<(), CommError> {
        SplitFactors::solve(self, machine, grid, bytemuck::cast_slice_mut(vectors), transposed)
    }
}

#[derive(Debug)]
pub(crate) struct ScaledFactors {
    factors: Box<dyn AnyFactors>,
    /// Whether Âᵀ was factored in the place of Â.
    is_of_transpose: bool,
    /// The row behind each row of the factored matrix, if they were shuffled.
    row_order: Option<Vec<usize>>,
    /// The same for the columns.
    column_order: Option<Vec<usize>>,
    pub(crate) panels: Panels,
}

/// What came of choosing a precision for each panel.
pub(crate) struct MixedOutcome {
    /// There are none if the gauge abandoned them.
    pub(crate) factors: Option<ScaledFactors>,
    pub(crate) gauge: Gauge,
}

impl ScaledFactors {
    pub(crate) fn new<W: Wide>(
        system: &ScaledSystem<'_, W>,
        options: FactorOptions,
        modification: Modification,
        context: Context<'_>,
    ) -> Result<Self, Error> {
        if options.precision == Precision::F64 {
            Self::stored_as::<W, W>(system, options, modification, context)
        } else {
            Self::stored_as::<W, W::Single>(system, options, modification, context)
        }
    }

    /// Factors with a precision for each panel.
    pub(crate) fn mixed<W: Wide>(
        system: &ScaledSystem<'_, W>,
        method: Method,
        limits: Limits,
        context: Context<'_>,
    ) -> Result<MixedOutcome, Error> {
        let Share { grid, rows, columns, .. } = system.a;
        let observer = context.observer;
        let n = system.n();
        let norm = system.equilibration.norm;
        let sample = match method {
            Method::Lu => None,
            Method::Cholesky => Some(Sample::new(system)?),
        };
        let sampled = sample.map(|sample| sample.end);
        let outlook = Outlook { method, n, block: rows.block(), limits, norm, sampled };
        // The first panels take most of the norm only if their points are spread over the whole domain.
        let is_shuffled = grid.all().size() == 1
            && system.equilibration.scaling.is_moderate
            && match sample {
                Some(sample) => sample.is_sorted && !outlook.is_easy(),
                None => has_sorted_lines(system),
            };
        let order = if is_shuffled { Some(random_order(n)) } else { None };

        let loader = Loader { system, method, order: order.as_deref(), observer };
        let mixed = Mixed::<W> {
            context,
            method,
            layout: Layout { rows, columns },
            fill_wide: &|top, left, piece| loader.fill(top, left, piece),
            fill_narrow: &|top, left, piece| loader.fill(top, left, piece),
        };
        let mut gauge = Gauge::new(outlook);
        let factors: Box<dyn AnyFactors> = match mixed.factor(&mut gauge)? {
            MixedFactors::Narrow(factors) => Box::new(factors),
            MixedFactors::Split(factors) => factors,
            MixedFactors::Wide(factors) => Box::new(factors),
            MixedFactors::Abandoned => return Ok(MixedOutcome { factors: None, gauge }),
        };
        let row_order = if method == Method::Cholesky { order.clone() } else { None };
        let is_of_transpose =
            is_shuffled && method == Method::Lu && system.a.local.order() == Order::RowMajor;
        let factors =
            Self { factors, is_of_transpose, row_order, column_order: order, panels: gauge.panels() };
        Ok(MixedOutcome { factors: Some(factors), gauge })
    }

    fn stored_as<W: Wide, T: Scalar>(
        system: &ScaledSystem<'_, W>,
        options: FactorOptions,
        modification: Modification,
        context: Context<'_>,
    ) -> Result<Self, Error> {
        let Context { grid, observer, .. } = context;
        let loader = Loader { system, method: options.method, order: None, observer };
        let mut matrix = BlockMatrix::<T>::zeros(Layout { rows: system.a.rows, columns: system.a.columns })?;
        matrix.fill(&system.machine.team, |top, left, piece| loader.fill(top, left, piece));
        check_cancelled(observer)?;
        let mut column_order = None;
        match modification {
            Modification::None => {}
            Modification::ShiftedDiagonal(shift) => multiply_diagonal(&mut matrix, T::from_f64(1.0 + shift)),
            Modification::ShuffledColumns => {
                let order = random_order(system.n());
                reorder_columns(&mut matrix, &order, grid)?;
                column_order = Some(order);
            }
        }
        tracing::debug!(
            "loaded the matrix for {} factors in blocks of {}",
            options.precision,
            matrix.rows().block()
        );
        let factors = factor(matrix, options, None, context)?;
        let panels = Panels::all_in(options.precision, system.a.rows.blocks().count());
        Ok(Self { factors: Box::new(factors), is_of_transpose: false, row_order: None, column_order, panels })
    }

    /// The factors themselves, if they are in one piece and stored as `T`.
    pub(crate) fn stored<T: Scalar>(&self) -> Option<&Factors<T>> {
        (&*self.factors as &dyn Any).downcast_ref()
    }

    /// Whether they are in `f64` throughout, and those of Â with its rows in their own order.
    pub(crate) fn are_plain_and_wide(&self) -> bool {
        let are_wide = self.stored::<f64>().is_some() || self.stored::<Complex64>().is_some();
        are_wide && self.row_order.is_none() && !self.is_of_transpose
    }

    /// The column of Â behind each column of the factors, if they were shuffled.
    pub(crate) fn column_order(&self) -> Option<&[usize]> {
        self.column_order.as_deref()
    }

    /// Row `i` was exchanged with row `pivots[i]`.
    pub(crate) fn pivots(&self) -> &[usize] {
        self.factors.pivots()
    }

    /// Whether a pivot was zero, or for Cholesky not positive. Cholesky's factors are then unfinished.
    pub(crate) fn has_bad_pivot(&self) -> bool {
        self.factors.has_bad_pivot()
    }

    /// The largest entry of U. The largest of Â is near one.
    pub(crate) fn growth<W: Wide>(&self, system: &ScaledSystem<'_, W>) -> Result<f64, CommError> {
        self.factors.growth(system.machine, system.a.grid)
    }

    /// Applies the inverse of Â, or of its transpose, to `vectors` with norms near one.
    pub(crate) fn solve<W: Wide>(
        &self,
        system: &ScaledSystem<'_, W>,
        vectors: &mut [W],
        transposed: bool,
    ) -> Result<(), CommError> {
        let transposed = transposed != self.is_of_transpose;
        let (order_of_b, order_of_x) = if transposed {
            (&self.column_order, &self.row_order)
        } else {
            (&self.row_order, &self.column_order)
        };
        if let Some(order) = order_of_b {
            for vector in vectors.chunks_mut(order.len()) {
                vector.copy_from_slice(&gathered(vector, order));
            }
        }
        self.factors.solve(system.machine, system.a.grid, bytemuck::cast_slice_mut(vectors), transposed)?;
        if let Some(order) = order_of_x {
            for vector in vectors.chunks_mut(order.len()) {
                let shuffled = vector.to_vec();
                for (&index, value) in order.iter().zip(shuffled) {
                    vector[index] = value;
                }
            }
        }
        Ok(())
    }
}

fn multiply_diagonal<T: Scalar>(matrix: &mut BlockMatrix<T>, factor: T) {
    let rows = matrix.rows();
    for mut column in matrix.block_columns_mut().filter(|column| rows.holds(column.columns.start)) {
        let top = rows.local(column.columns.start);
        for index in 0..column.columns.len() {
            column.entries[(top + index, index)] *= factor;
        }
    }
}

fn reorder_columns<T: Scalar>(
    matrix: &mut BlockMatrix<T>,
    order: &[usize],
    grid: Grid<'_>,
) -> Result<(), CommError> {
    let local_rows = matrix.rows().local_len();
    let mut blocks: Vec<_> = matrix.block_columns_mut().collect();
    for row in 0..local_rows {
        let mut whole_row = vec![T::ZERO; order.len()];
        for block in &mut blocks {
            whole_row[block.columns.clone()].copy_from_slice(block.entries.line(row));
        }
        grid.row().all_reduce(&mut whole_row, |x, y| x + y)?;
        for block in &mut blocks {
            block.entries.line(row).copy_from_slice(&gathered(&whole_row, &order[block.columns.clone()]));
        }
    }
    Ok(())
}

fn gathered<T: Copy>(values: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&index| values[index]).collect()
}
