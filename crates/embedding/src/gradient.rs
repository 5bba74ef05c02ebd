//! The gradient of a look-up's output: its checks, and one table's part of it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use halfstep_kernels::embedding::sums_of_squares;
use halfstep_kernels::{Cpu, DefaultFloatMode, Machine, MatMut, MatRef, Order, copy, vector};

use crate::entries::Entries;
use crate::error::expect_size;
use crate::limits::{LARGEST_GRADIENT, PARALLEL_BYTES};
use crate::{Batch, Error};

/// Values that are checked at a time. They stay in the nearest cache while each feature reads its columns.
const BLOCK_VALUES: usize = 8192;

impl Batch {
    /// Checks the shape and the values of a gradient.
    pub fn check_gradient(&self, machine: &Machine, gradient: MatRef<'_, f32>) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        self.check_shape(gradient)?;
        let limit = self.gradient_limit(machine.cpu);
        let height = self.block_height();
        let all_fit = AtomicBool::new(true);
        self.machine_for(machine).team.for_each((0..self.bags()).step_by(height), |top| {
            let block = gradient.part(top..self.bags().min(top + height), ..);
            if !fits(machine.cpu, block, limit) {
                all_fit.store(false, Ordering::Relaxed);
            }
        });
        if all_fit.into_inner() { Ok(()) } else { Err(first_fault(gradient, limit)) }
    }

    /// As [`Self::check_gradient`], and in the same pass sets `mean_squares` for each bag of each table.
    pub(crate) fn check_gradient_and_square(
        &self,
        machine: &Machine,
        gradient: MatRef<'_, f32>,
        mean_squares: &mut [f32],
    ) -> Result<(), Error> {
        self.check_shape(gradient)?;
        let limit = self.gradient_limit(machine.cpu);
        // A row's squares bound its values, unless they were scaled down or can underflow.
        let squares_can_tell = limit >= 1.0 && self.tables.iter().all(|entries| !entries.mean);
        let mean_squares = MatMut::new(mean_squares, self.bags(), self.features.len(), Order::ColumnMajor);
        let all_fit = AtomicBool::new(true);
        self.machine_for(machine).team.for_each(
            mean_squares.row_chunks(self.block_height()),
            |(bags, squares)| {
                let block = gradient.part(bags.clone(), ..);
                let are_small = self.square(machine.cpu, block, bags.start, squares, limit);
                if !(squares_can_tell && are_small || fits(machine.cpu, block, limit)) {
                    all_fit.store(false, Ordering::Relaxed);
                }
            },
        );
        if all_fit.into_inner() { Ok(()) } else { Err(first_fault(gradient, limit)) }
    }

    /// Sets a column of `mean_squares` for each feature, table after table, from the rows of the gradient that
    /// start at `first_bag`. Returns whether each sum of squares is well below `limit` squared.
    fn square(
        &self,
        cpu: Cpu,
        block: MatRef<'_, f32>,
        first_bag: usize,
        mut mean_squares: MatMut<'_, f32>,
        limit: f32,
    ) -> bool {
        let mut are_small = true;
        let mut column = 0;
        for entries in &self.tables {
            for (slot, feature) in entries.features.iter().enumerate() {
                let values = block.part(.., feature.first_column..feature.first_column + entries.dim);
                let squares = mean_squares.line(column);
                let first = slot * self.bags() + first_bag;
                if entries.mean {
                    sums_of_squares(cpu, values, |bag| entries.reciprocal_length(first + bag), squares);
                } else {
                    sums_of_squares(cpu, values, |_| 1.0, squares);
                }
                are_small &= vector::largest(cpu, squares) <= 0.25 * limit * limit;
                vector::divide(cpu, squares, entries.dim as f32);
                column += 1;
            }
        }
        are_small
    }

    fn check_shape(&self, gradient: MatRef<'_, f32>) -> Result<(), Error> {
        expect_size("the gradient's rows, one for each bag,", self.bags(), gradient.rows())?;
        expect_size("the gradient's columns", self.width(), gradient.columns())
    }

    /// The largest gradient that stays allowed when it is multiplied by any weight of the batch.
    #[doc(hidden)]
    pub fn gradient_limit(&self, cpu: Cpu) -> f32 {
        let weights = self.tables.iter().flat_map(|entries| &entries.weights);
        LARGEST_GRADIENT / weights.map(|weights| vector::largest(cpu, weights)).fold(1.0, f32::max)
    }

    fn block_height(&self) -> usize {
        BLOCK_VALUES.div_ceil(self.width().max(1))
    }

    fn machine_for(&self, machine: &Machine) -> Machine {
        machine.parallel_if(self.bags() * self.width() * size_of::<f32>() > PARALLEL_BYTES)
    }
}

fn fits(cpu: Cpu, block: MatRef<'_, f32>, limit: f32) -> bool {
    match block.without_gaps() {
        Some(values) => vector::largest(cpu, values) <= limit,
        None => block.lines().all(|values| vector::largest(cpu, values) <= limit),
    }
}

fn first_fault(gradient: MatRef<'_, f32>, limit: f32) -> Error {
    let is_fault = |value: f32| value.is_nan() || value.abs() > limit;
    let mut places =
        (0..gradient.rows()).flat_map(|row| (0..gradient.columns()).map(move |column| (row, column)));
    let (row, column) = places.find(|&place| is_fault(gradient[place])).unwrap_or_default();
    Error::Gradient { row, column, value: gradient[(row, column)] }
}

/// The gradient of the sum of each of a table's bags. The update reads it row after row, without gaps.
///
/// Rows that lie a power of two apart, as those of one table among several often do, would crowd into a few of
/// the cache's sets.
#[derive(Clone, Copy)]
pub(crate) struct GradientOfSums<'a> {
    pub(crate) entries: &'a Entries,
    /// The row-major gradient of the whole output.
    pub(crate) of_output: MatRef<'a, f32>,
}

impl<'a> GradientOfSums<'a> {
    /// Its values, if the gradient of the output is just that.
    pub(crate) fn in_place(self) -> Option<&'a [f32]> {
        let [feature] = self.entries.features[..] else { return None };
        if self.entries.mean {
            return None;
        }
        self.of_output.part(.., feature.first_column..feature.first_column + self.entries.dim).without_gaps()
    }

    /// The number of its values.
    pub(crate) fn len(self) -> usize {
        self.entries.bags().count() * self.entries.dim
    }

    /// Writes its rows for some of the table's bags.
    pub(crate) fn copy(self, cpu: Cpu, bags: Range<usize>, values: &mut [f32]) {
        let dim = self.entries.dim;
        let count = self.of_output.rows();
        let mut first = bags.start;
        while first < bags.end {
            let column = self.entries.features[first / count].first_column;
            let top = first % count;
            let height = (count - top).min(bags.end - first);
            let target = &mut values[(first - bags.start) * dim..][..height * dim];
            let source = self.of_output.part(top..top + height, column..column + dim);
            copy(cpu, source, MatMut::new(target, height, dim, Order::RowMajor));
            first += height;
        }
        if self.entries.mean {
            for (row, bag) in values.chunks_mut(dim).zip(bags) {
                let factor = self.entries.reciprocal_length(bag);
                row.iter_mut().for_each(|value| *value *= factor);
            }
        }
    }
}
