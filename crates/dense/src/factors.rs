//! The factors of the equilibrated matrix in any precision, as an approximate inverse on `f64` vectors.

use halfstep_comm::{CommError, Grid};
use halfstep_kernels::{Precision, Scalar};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use crate::layout::BlockMatrix;
use crate::lu::{Lu, Recipe};
use crate::observer::carry_on;
use crate::system::System;
use crate::{Error, Observer};

/// Rows of a block column that one task loads.
const LOAD_ROWS: usize = 512;

/// How to factor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) precision: Precision,
    pub(crate) block: usize,
    /// Whether to take the columns in a random order. The matrices on which partial pivoting grows without
    /// bound depend on their order, so this is a cheap stand-in for complete pivoting.
    pub(crate) shuffle: bool,
}

#[derive(Debug)]
enum Stored {
    Single(Lu<f32>),
    Double(Lu<f64>),
}

#[derive(Debug)]
pub(crate) struct Factors {
    pub(crate) precision: Precision,
    lu: Stored,
    /// The column of Â behind each column of the factors, if they were shuffled.
    column_order: Option<Vec<usize>>,
}

impl Factors {
    pub(crate) fn new(system: &System<'_>, plan: Plan, observer: &dyn Observer) -> Result<Self, Error> {
        let column_order = plan.shuffle.then(|| {
            let mut order: Vec<usize> = (0..system.n()).collect();
            order.shuffle(&mut Pcg64::seed_from_u64(0));
            order
        });
        let lu = match plan.precision.storage() {
            Precision::F64 => Stored::Double(factor(system, plan, column_order.as_deref(), observer)?),
            _ => Stored::Single(factor(system, plan, column_order.as_deref(), observer)?),
        };
        Ok(Self { precision: plan.precision, lu, column_order })
    }

    pub(crate) fn has_zero_pivot(&self) -> bool {
        match &self.lu {
            Stored::Single(lu) => lu.is_singular,
            Stored::Double(lu) => lu.is_singular,
        }
    }

    /// The largest entry of U. That of Â is near one.
    pub(crate) fn growth(&self, system: &System<'_>) -> Result<f64, CommError> {
        match &self.lu {
            Stored::Single(lu) => lu.largest_in_u(system.machine, system.a.grid).map(f64::from),
            Stored::Double(lu) => lu.largest_in_u(system.machine, system.a.grid),
        }
    }

    /// Applies the approximate Â⁻¹ to `vectors`, which lie one after another and have norms near one.
    pub(crate) fn solve(&self, system: &System<'_>, vectors: &mut [f64]) -> Result<(), CommError> {
        self.apply(system, vectors, false)?;
        if let Some(order) = &self.column_order {
            for x in vectors.chunks_mut(order.len()) {
                let shuffled = x.to_vec();
                order.iter().zip(shuffled).for_each(|(&column, value)| x[column] = value);
            }
        }
        Ok(())
    }

    /// Applies the approximate Â⁻ᵀ.
    pub(crate) fn solve_transposed(&self, system: &System<'_>, vectors: &mut [f64]) -> Result<(), CommError> {
        if let Some(order) = &self.column_order {
            vectors.chunks_mut(order.len()).for_each(|x| x.copy_from_slice(&gathered(x, order)));
        }
        self.apply(system, vectors, true)
    }

    fn apply(&self, system: &System<'_>, vectors: &mut [f64], transposed: bool) -> Result<(), CommError> {
        match &self.lu {
            Stored::Double(lu) => lu.apply(system.machine, system.a.grid, vectors, transposed),
            Stored::Single(lu) => lu.apply(system.machine, system.a.grid, vectors, transposed),
        }
    }
}

fn factor<T: Scalar>(
    system: &System<'_>,
    plan: Plan,
    column_order: Option<&[usize]>,
    observer: &dyn Observer,
) -> Result<Lu<T>, Error> {
    let mut matrix = BlockMatrix::zeros(system.n(), plan.block, system.a.grid)?;
    system.machine.team.for_each(matrix.block_columns_from(0), |(columns, column)| {
        for (rows, target) in column.row_chunks(LOAD_ROWS).take_while(|_| !observer.is_cancelled()) {
            system.load(rows.start, system.a.columns.local(columns.start), target);
        }
    });
    carry_on(observer)?;
    if let Some(order) = column_order {
        reorder_columns(&mut matrix, order, system.a.grid)?;
    }
    tracing::debug!("loaded the matrix for {} factors in blocks of {}", plan.precision, matrix.block());
    Lu::factor(matrix, Recipe::new(plan.precision), system.a.grid, system.machine, observer)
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
