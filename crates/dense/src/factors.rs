//! The factors of the equilibrated matrix in any precision, as an approximate inverse on `f64` vectors.

use std::fmt::Debug;

use halfstep_comm::{CommError, Grid};
use halfstep_kernels::{Machine, Precision, Scalar, Wide};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use crate::layout::BlockMatrix;
use crate::lu::{Form, Lu, Recipe};
use crate::observer::carry_on;
use crate::system::System;
use crate::{Error, Method, Observer};

/// Rows of a block column that one task loads.
const LOAD_ROWS: usize = 512;

/// How to factor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) method: Method,
    pub(crate) precision: Precision,
    pub(crate) block: usize,
    /// Whether to take the columns in a random order. The matrices on which partial pivoting grows without
    /// bound depend on their order, so this is a cheap stand-in for complete pivoting.
    pub(crate) shuffle: bool,
    /// The share by which the diagonal is raised, so that rounding cannot make the matrix indefinite.
    pub(crate) shift: f64,
}

/// An [`Lu`] of any type.
trait Stored: Debug + Send + Sync {
    fn pivots(&self) -> &[usize];
    fn has_bad_pivot(&self) -> bool;
    fn growth(&self, machine: &Machine, grid: Grid<'_>) -> Result<f64, CommError>;
    fn apply(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        parts: &mut [f64],
        transposed: bool,
    ) -> Result<(), CommError>;
}

impl<T: Scalar> Stored for Lu<T> {
    fn pivots(&self) -> &[usize] {
        &self.pivots
    }

    fn has_bad_pivot(&self) -> bool {
        !self.bad_pivots.is_empty()
    }

    fn growth(&self, machine: &Machine, grid: Grid<'_>) -> Result<f64, CommError> {
        if self.form == Form::Cholesky { Ok(1.0) } else { self.largest_in_u(machine, grid) }
    }

    fn apply(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        parts: &mut [f64],
        transposed: bool,
    ) -> Result<(), CommError> {
        Lu::apply(self, machine, grid, parts, transposed)
    }
}

#[derive(Debug)]
pub(crate) struct Factors {
    pub(crate) method: Method,
    pub(crate) precision: Precision,
    lu: Box<dyn Stored>,
    /// The column of Â behind each column of the factors, if they were shuffled.
    column_order: Option<Vec<usize>>,
    /// That of the system that was factored.
    is_transposed: bool,
}

impl Factors {
    pub(crate) fn new<W: Wide>(
        system: &System<'_, W>,
        plan: Plan,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let Plan { method, precision, .. } = plan;
        let column_order = plan.shuffle.then(|| {
            let mut order: Vec<usize> = (0..system.n()).collect();
            order.shuffle(&mut Pcg64::seed_from_u64(0));
            order
        });
        let lu: Box<dyn Stored> = match precision.storage() {
            Precision::F64 => Box::new(factor::<W, W>(system, plan, column_order.as_deref(), observer)?),
            _ => Box::new(factor::<W, W::Single>(system, plan, column_order.as_deref(), observer)?),
        };
        Ok(Self { method, precision, lu, column_order, is_transposed: system.is_transposed })
    }

    /// Row `i` was exchanged with row `pivots[i]`.
    pub(crate) fn pivots(&self) -> &[usize] {
        self.lu.pivots()
    }

    /// Whether a pivot was zero, or for Cholesky's factors not positive. Those are then unfinished.
    pub(crate) fn has_bad_pivot(&self) -> bool {
        self.lu.has_bad_pivot()
    }

    /// The largest entry of U. That of Â is near one.
    pub(crate) fn growth<W: Wide>(&self, system: &System<'_, W>) -> Result<f64, CommError> {
        self.lu.growth(system.machine, system.a.grid)
    }

    /// Applies the approximate Â⁻¹ to `vectors`, which lie one after another and have norms near one.
    pub(crate) fn solve<W: Wide>(&self, system: &System<'_, W>, vectors: &mut [W]) -> Result<(), CommError> {
        self.apply(system, vectors, system.is_transposed != self.is_transposed)
    }

    /// Applies the approximate Â⁻ᵀ.
    pub(crate) fn solve_transposed<W: Wide>(
        &self,
        system: &System<'_, W>,
        vectors: &mut [W],
    ) -> Result<(), CommError> {
        self.apply(system, vectors, system.is_transposed == self.is_transposed)
    }

    fn apply<W: Wide>(
        &self,
        system: &System<'_, W>,
        vectors: &mut [W],
        transposed: bool,
    ) -> Result<(), CommError> {
        if let Some(order) = self.column_order.as_ref().filter(|_| transposed) {
            vectors.chunks_mut(order.len()).for_each(|x| x.copy_from_slice(&gathered(x, order)));
        }
        self.lu.apply(system.machine, system.a.grid, bytemuck::cast_slice_mut(vectors), transposed)?;
        if let Some(order) = self.column_order.as_ref().filter(|_| !transposed) {
            for x in vectors.chunks_mut(order.len()) {
                let shuffled = x.to_vec();
                order.iter().zip(shuffled).for_each(|(&column, value)| x[column] = value);
            }
        }
        Ok(())
    }
}

fn factor<W: Wide, T: Scalar>(
    system: &System<'_, W>,
    plan: Plan,
    column_order: Option<&[usize]>,
    observer: &dyn Observer,
) -> Result<Lu<T>, Error> {
    let form = if plan.method == Method::Cholesky { Form::Cholesky } else { Form::Pivoted };
    let mut matrix = BlockMatrix::<T>::zeros(system.n(), plan.block, system.a.grid)?;
    let own_rows = matrix.rows();
    system.machine.team.for_each(matrix.block_columns_from(0), |(columns, column)| {
        let top = if form == Form::Cholesky { own_rows.local(columns.start) } else { 0 };
        let mut column = column.part(top.., ..);
        for (rows, target) in column.reborrow().row_chunks(LOAD_ROWS).take_while(|_| !observer.is_cancelled())
        {
            system.load(top + rows.start, system.a.columns.local(columns.start), target);
        }
        if plan.shift > 0.0 && own_rows.holds(columns.start) {
            (0..columns.len()).for_each(|i| column[(i, i)] *= T::from_f64(1.0 + plan.shift));
        }
    });
    carry_on(observer)?;
    if let Some(order) = column_order {
        reorder_columns(&mut matrix, order, system.a.grid)?;
    }
    tracing::debug!("loaded the matrix for {} factors in blocks of {}", plan.precision, matrix.block());
    Lu::factor(
        matrix,
        Recipe { form, ..Recipe::new(plan.precision) },
        system.a.grid,
        system.machine,
        observer,
    )
}

fn reorder_columns<T: Scalar>(
    matrix: &mut BlockMatrix<T>,
    order: &[usize],
    grid: Grid<'_>,
) -> Result<(), CommError> {
    let (rows, mut blocks) = (matrix.rows().local_len(), matrix.block_columns_from(0).collect::<Vec<_>>());
    for row in 0..rows {
        let mut whole = vec![T::ZERO; order.len()];
        blocks
            .iter_mut()
            .for_each(|(columns, block)| whole[columns.clone()].copy_from_slice(block.line(row)));
        grid.row().all_reduce(&mut whole, |x, y| x + y)?;
        for (columns, block) in &mut blocks {
            block.line(row).copy_from_slice(&gathered(&whole, &order[columns.clone()]));
        }
    }
    Ok(())
}

fn gathered<T: Copy>(values: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&index| values[index]).collect()
}
