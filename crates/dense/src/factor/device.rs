//! The trailing matrix on a GPU.
//!
//! The block columns go to the device in the first step, and each comes back when its panel is due. The host factors
//! that panel while the device updates the rest, and so ends up with all of the factors. It waits once in each step,
//! and once more if other ranks hold some of the rows.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytemuck::{cast_slice, cast_slice_mut};
use halfstep_comm::CommError;
use halfstep_gpu::trailing::{self, Shape, TrailingMatrix};
use halfstep_gpu::{Download, Gpu};
use halfstep_kernels::{MatMut, Order, Precision, Scalar, memory};

use super::lu::RowMoves;
use super::panel::Panel;
use super::schedule::Step;
use super::trailing::{Setup, Trailing};
use super::triangular::Triangle;
use crate::matrix::{BlockMatrix, Layout, fill_columns};
use crate::{Error, Method};

/// The columns of a block row that one of the host's threads solves at a time.
const SOLVED_COLUMNS: usize = 256;

pub(super) struct DeviceTrailing<'a, T> {
    gpu: &'a Gpu,
    setup: Setup<'a, T>,
    /// Holds the matrix before the first step, and the factors after the last.
    host: &'a mut BlockMatrix<T>,
    /// From the first step on, unless this rank has no block column after that step's.
    resident: Option<Resident>,
    /// The block column of the next panel, on its way back.
    next_panel: Option<Download>,
    /// The calling thread's time on block rows.
    row_seconds: f64,
}

/// The block columns that are on the device.
struct Resident {
    matrix: TrailingMatrix,
    /// The global columns of each.
    columns: Vec<Range<usize>>,
    /// The first local row that matters in each.
    first_rows: Vec<usize>,
}

impl Resident {
    /// The number of the first block column from the global column `start` on.
    fn first_from(&self, start: usize) -> usize {
        self.columns.partition_point(|columns| columns.start < start)
    }
}

impl<'a, T: Scalar> DeviceTrailing<'a, T> {
    pub(super) fn new(gpu: &'a Gpu, setup: Setup<'a, T>, host: &'a mut BlockMatrix<T>) -> Self {
        Self { gpu, setup, host, resident: None, next_panel: None, row_seconds: 0.0 }
    }

    /// Sends the block columns after the panel of the first `step` to the device.
    fn upload(&mut self, step: &Step) -> Result<Resident, Error> {
        let Layout { rows, columns } = self.setup.layout;
        let is_trailing =
            |block: &Range<usize>| block.start >= step.indices.end && columns.holds(block.start);
        let blocks: Vec<_> = columns.blocks().filter(is_trailing).collect();
        let first_row = |block: &Range<usize>| match self.setup.options.method {
            Method::Lu => rows.local(step.indices.start),
            Method::Cholesky => rows.local(block.start),
        };
        let first_rows: Vec<_> = blocks.iter().map(first_row).collect();
        let shape = Shape {
            rows: rows.local_len(),
            columns: blocks.iter().map(Range::len).sum(),
            block: columns.block(),
            parts: T::PARTS,
            first_rows: first_rows.clone(),
        };
        let mut matrix = TrailingMatrix::new(self.gpu, shape)?;

        self.fill(step.indices.end..columns.global_len());
        for (number, (block, &top)) in blocks.iter().zip(&first_rows).enumerate() {
            matrix.upload(number, cast_slice(self.host.rows_of_block_column(block.start, top)))?;
        }
        Ok(Resident { matrix, columns: blocks, first_rows })
    }

    /// Fills the host's block columns among some global `columns`, if they are still empty.
    fn fill(&mut self, columns: Range<usize>) {
        if let Some(fill) = self.setup.fill {
            let empty =
                self.host.block_columns_mut().filter(|column| columns.contains(&column.columns.start));
            fill_columns(&self.setup.context.machine.team, empty, fill);
        }
    }

    fn has_columns_after(&self, step: &Step) -> bool {
        let columns = self.setup.layout.columns;
        columns.local(step.indices.end) < columns.local_len()
    }
}

impl<T: Scalar> Trailing<T> for DeviceTrailing<'_, T> {
    fn wait_for_block_column(&mut self, step: &Step) -> Result<(), Error> {
        let (Some(resident), Some(download)) = (&mut self.resident, self.next_panel.take()) else {
            return Ok(());
        };
        let top = resident.first_rows[resident.first_from(step.indices.start)];
        let values = self.host.rows_of_block_column(step.indices.start, top);
        Ok(resident.matrix.receive(download, cast_slice_mut(values))?)
    }

    fn with_block_column(
        &mut self,
        step: &Step,
        factor: impl FnOnce(MatMut<'_, T>) -> Result<(), CommError>,
    ) -> Result<(), Error> {
        if self.resident.is_none() {
            self.fill(step.indices.clone());
        }
        let height = self.setup.layout.rows.local_len();
        let values = self.host.rows_of_block_column(step.indices.start, 0);
        Ok(factor(MatMut::new(values, height, step.indices.len(), Order::RowMajor))?)
    }

    fn solve_row(&mut self, step: &Step, panel: &Arc<Panel<T>>) -> Result<(), Error> {
        if !self.has_columns_after(step) {
            return Ok(());
        }
        let mut resident = match self.resident.take() {
            Some(resident) => resident,
            None => self.upload(step)?,
        };
        let start = Instant::now();
        let first_block_column = resident.first_from(step.indices.end);
        let is_half = panel.precision == Precision::F16;
        let lower = cast_slice(&panel.lower[..panel.used.lower]);
        resident.matrix.begin_step(trailing::Panel { lower, first_block_column, is_half })?;

        let row = BlockRow { setup: &self.setup, resident: &mut resident, step, panel };
        match self.setup.options.method {
            Method::Lu if self.setup.context.grid.column().size() == 1 => row.solve_on_device()?,
            Method::Lu => row.solve_across_ranks()?,
            Method::Cholesky => row.mirror_panel()?,
        }
        self.resident = Some(resident);
        self.row_seconds += start.elapsed().as_secs_f64();
        Ok(())
    }

    /// The next panel's block column goes first, and is on its way back before the others begin.
    fn update(&mut self, step: &Step, _: &Arc<Panel<T>>) -> Result<(), Error> {
        let has_columns = self.has_columns_after(step);
        let Some(resident) = self.resident.as_mut().filter(|_| has_columns) else { return Ok(()) };
        let mut first = resident.first_from(step.indices.end);
        if self.setup.layout.columns.holds(step.indices.end) {
            resident.matrix.update(first..first + 1)?;
            self.next_panel = Some(resident.matrix.request(first)?);
            first += 1;
        }
        Ok(resident.matrix.update(first..resident.columns.len())?)
    }

    fn make_progress(&mut self) -> bool {
        false
    }

    fn finish(self) -> Result<f64, Error> {
        if let Some(mut resident) = self.resident {
            resident.matrix.finish()?;
        }
        Ok(self.row_seconds)
    }
}

/// Gives the device the U₁₂ of one step.
struct BlockRow<'a, 's, T> {
    setup: &'a Setup<'s, T>,
    resident: &'a mut Resident,
    step: &'a Step,
    panel: &'a Panel<T>,
}

impl<T: Scalar> BlockRow<'_, '_, T> {
    fn solve_on_device(self) -> Result<(), Error> {
        let moves = RowMoves::new(self.step.indices.clone(), &self.panel.pivots);
        let sources: Vec<_> = moves.sources.iter().map(|&place| moves.rows[place]).collect();
        Ok(self.resident.matrix.exchange_and_solve(
            &sources,
            &moves.rows,
            cast_slice(&self.panel.diagonal),
        )?)
    }

    /// Messages pass through the host, so every rank of the process column gets the rows that move, and solves there.
    fn solve_across_ranks(self) -> Result<(), Error> {
        let Setup { context, layout, .. } = *self.setup;
        let group = context.grid.column();
        let matrix = &mut self.resident.matrix;
        let width = matrix.block_row_width() / T::PARTS;
        let moves = RowMoves::new(self.step.indices.clone(), &self.panel.pivots);
        let places_on = |member: usize| -> Vec<usize> {
            (0..moves.rows.len()).filter(|&place| layout.rows.owner(moves.rows[place]) == member).collect()
        };
        let own_places = places_on(group.member());
        let own_rows: Vec<_> = own_places.iter().map(|&place| layout.rows.local(moves.rows[place])).collect();
        let mut own_values = memory::zeros::<T>(own_rows.len(), width)?;
        let requested = matrix.request_rows(&own_rows)?;
        matrix.receive_rows(requested, cast_slice_mut(&mut own_values))?;

        let mut moved = memory::zeros::<T>(moves.rows.len(), width)?;
        let targets = moves.targets();
        for member in 0..group.size() {
            let places = places_on(member);
            let mut values = memory::zeros::<T>(places.len(), width)?;
            if member == group.member() {
                values.copy_from_slice(&own_values);
            }
            group.broadcast(member, &mut values)?;
            for (place, row) in places.into_iter().zip(values.chunks(width)) {
                moved[targets[place] * width..][..width].copy_from_slice(row);
            }
        }

        let height = self.step.indices.len();
        let u12 = MatMut::new(&mut moved, height, width, Order::RowMajor);
        context.machine.team.for_each(u12.column_chunks(SOLVED_COLUMNS), |(_, strip)| {
            Triangle::UNIT_LOWER.solve(context.machine, self.panel.diagonal_block(), strip);
        });
        for (place, row) in own_places.into_iter().zip(own_values.chunks_mut(width)) {
            row.copy_from_slice(&moved[place * width..][..width]);
        }
        matrix.set_rows(&own_rows, cast_slice(&own_values))?;
        Ok(matrix.set_upper(cast_slice(&moved[..height * width]))?)
    }

    /// U₁₂ = L₂₁ᴴ. Each block of L₂₁ has reached the process row that holds the rows with its indices.
    fn mirror_panel(self) -> Result<(), Error> {
        let rows = self.setup.layout.rows;
        let group = self.setup.context.grid.column();
        let depth = self.step.indices.len();
        let lower: &[T] = cast_slice(&self.panel.lower[..self.panel.used.lower]);
        let first = self.resident.first_from(self.step.indices.end);
        let Resident { matrix, columns, .. } = self.resident;
        for (number, block) in columns.iter().enumerate().skip(first) {
            if rows.holds(block.start) {
                matrix.mirror_own_rows(number, rows.local(block.start));
                let top = rows.local(block.start) - rows.local(self.step.indices.end);
                for member in group.others() {
                    group.send(member, &lower[top * depth..][..block.len() * depth])?;
                }
            } else {
                let mut values = memory::zeros::<T>(block.len(), depth)?;
                group.receive(rows.owner(block.start), &mut values)?;
                matrix.mirror_rows(number, cast_slice(&values))?;
            }
        }
        Ok(matrix.pack_mirrored()?)
    }
}
