//! The factors of the equilibrated matrix in any precision, as an approximate inverse on `f64` vectors.

use halfstep_comm::Grid;
use halfstep_kernels::{Machine, MatMut, Order, Precision, Scalar};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use crate::layout::BlockMatrix;
use crate::lu::Lu;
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
    pub(crate) fn growth(&self, machine: &Machine) -> f64 {
        match &self.lu {
            Stored::Single(lu) => lu.largest_in_u(machine).into(),
            Stored::Double(lu) => lu.largest_in_u(machine),
        }
    }

    /// Applies the approximate Â⁻¹ to `vectors`, which lie one after another and have norms near one.
    pub(crate) fn solve(&self, machine: &Machine, vectors: &mut [f64]) {
        self.apply(machine, vectors, false);
        if let Some(order) = &self.column_order {
            for x in vectors.chunks_mut(order.len()) {
                let shuffled = x.to_vec();
                order.iter().zip(shuffled).for_each(|(&column, value)| x[column] = value);
            }
        }
    }

    /// Applies the approximate Â⁻ᵀ.
    pub(crate) fn solve_transposed(&self, machine: &Machine, vectors: &mut [f64]) {
        if let Some(order) = &self.column_order {
            vectors.chunks_mut(order.len()).for_each(|x| x.copy_from_slice(&gathered(x, order)));
        }
        self.apply(machine, vectors, true);
    }

    fn apply(&self, machine: &Machine, vectors: &mut [f64], transposed: bool) {
        fn run<T: Scalar>(lu: &Lu<T>, machine: &Machine, vectors: &mut [T], transposed: bool) {
            let (n, count) = (lu.matrix.n(), vectors.len() / lu.matrix.n());
            let x = MatMut::new(vectors, n, count, Order::ColumnMajor);
            if transposed { lu.solve_transposed(machine, x) } else { lu.solve(machine, x) }
        }
        match &self.lu {
            Stored::Double(lu) => run(lu, machine, vectors, transposed),
            Stored::Single(lu) => {
                let mut single: Vec<f32> = vectors.iter().map(|&value| value as f32).collect();
                run(lu, machine, &mut single, transposed);
                vectors.iter_mut().zip(single).for_each(|(value, single)| *value = single.into());
            }
        }
    }
}

fn factor<T: Scalar>(
    system: &System<'_>,
    plan: Plan,
    column_order: Option<&[usize]>,
    observer: &dyn Observer,
) -> Result<Lu<T>, Error> {
    let mut matrix = BlockMatrix::zeros(system.n(), plan.block, Grid::ALONE)?;
    system.machine.team.for_each(matrix.block_columns_from(0), |(columns, column)| {
        for (rows, target) in column.row_chunks(LOAD_ROWS).take_while(|_| !observer.is_cancelled()) {
            system.load(rows.start, columns.start, target);
        }
    });
    carry_on(observer)?;
    if let Some(order) = column_order {
        reorder_columns(&mut matrix, order);
    }
    tracing::debug!("loaded the matrix for {} factors in blocks of {}", plan.precision, matrix.block());
    Lu::factor(matrix, plan.precision, Grid::ALONE, system.machine, observer)
}

fn reorder_columns<T: Scalar>(matrix: &mut BlockMatrix<T>, order: &[usize]) {
    let mut blocks: Vec<_> = matrix.block_columns_from(0).collect();
    for row in 0..order.len() {
        let whole: Vec<T> = blocks.iter_mut().flat_map(|(_, block)| block.line(row).to_vec()).collect();
        for (columns, block) in &mut blocks {
            block.line(row).copy_from_slice(&gathered(&whole, &order[columns.clone()]));
        }
    }
}

fn gathered<T: Copy>(values: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&index| values[index]).collect()
}
