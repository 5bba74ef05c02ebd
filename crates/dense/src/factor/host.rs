//! The trailing matrix in this rank's own memory, updated by tasks on its threads.
//!
//! Each block column is a chain of its own. Its exchanges and its block of U₁₂ are one task, its update is a few more,
//! and the next step's tasks wait only for those. So no barrier separates the steps, unless other ranks hold some of
//! the rows.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use halfstep_comm::{CommError, Relay};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::threads::{Placement, TaskId, Tasks, recording};
use halfstep_kernels::{MatMut, PackedProduct, Scalar};

use super::block_column::BlockColumn;
use super::cholesky;
use super::lu::RowSolve;
use super::options::{Context, FactorOptions};
use super::panel::Panel;
use super::schedule::{Step, deadline};
use super::trailing::{LazySums, Setup, Trailing};
use crate::matrix::{BlockColumnMut, Fill, Layout, filled_rows};
use crate::{Error, Method};

/// The columns in a strip of a block row: enough for the widest tile.
const STRIP: usize = 64;
/// The limits on the rows of a block column that one task updates.
const SHORTEST_PIECE: usize = 64;
const TALLEST_PIECE: usize = 768;

impl<T: Scalar> Setup<'_, T> {
    /// Runs `steps` on a trailing matrix made of `columns`, which are consecutive among this rank's.
    ///
    /// All ranks of the process column call this together.
    pub(super) fn on_host<R>(
        self,
        columns: Vec<BlockColumnMut<'_, T>>,
        steps: impl FnOnce(HostTrailing<'_, '_, T>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let Self { context, options, layout, lazy, fill } = self;
        let block = layout.columns.block();
        let widest = PackedProduct::<T>::new(context.machine.cpu, options.precision, block);
        let room = |columns: usize| {
            widest.and_narrower().map(|product| product.b_bytes(columns)).fold(0, usize::max)
        };
        let mut packed_upper = Buffer::zeros(room(block), columns.len())?;
        let packed_blocks = packed_upper.chunks_mut(room(block));
        let columns =
            columns.into_iter().zip(packed_blocks).map(|(column, packed)| BlockColumn::new(column, packed));
        let matrix = HostMatrix {
            context,
            options,
            layout,
            lazy,
            columns: columns.collect(),
            row_nanoseconds: 0.into(),
        };

        let bytes = matrix.columns.iter().map(|column| room(column.indices.len())).sum();
        let relay = options.schedule.relay(context.grid, context.grid.column(), bytes)?;
        let last_tasks = vec![0..0; matrix.columns.len()];
        let team = &context.machine.team;
        team.with_tasks(|tasks| steps(HostTrailing { matrix: &matrix, tasks, last_tasks, relay, fill }))
    }
}

/// What every task needs. It outlives them all.
struct HostMatrix<'a, T> {
    context: Context<'a>,
    options: FactorOptions,
    layout: Layout,
    lazy: Option<&'a dyn LazySums<T>>,
    /// From left to right.
    columns: Vec<BlockColumn<'a, T>>,
    /// The time that all threads have spent on block rows.
    row_nanoseconds: AtomicU64,
}

pub(super) struct HostTrailing<'t, 'a, T> {
    matrix: &'a HostMatrix<'a, T>,
    tasks: &'t Tasks<'t, 'a>,
    /// For each block column, the tasks that its next task must wait for.
    last_tasks: Vec<Range<TaskId>>,
    /// Carries U₁₂ down the process column.
    relay: Relay<'a>,
    /// Until the first step has filled the block columns.
    fill: Option<&'a Fill<'a, T>>,
}

impl<'a, T: Scalar> HostTrailing<'_, 'a, T> {
    /// Spawns tasks of `step` on `column`, which may run side by side, after all its earlier tasks.
    fn spawn_next(
        &mut self,
        step: &Step,
        column: &BlockColumn<'_, T>,
        tasks: impl IntoIterator<Item: FnOnce() + Send + 'a>,
    ) {
        let HostMatrix { context, options, layout, .. } = self.matrix;
        let number = column.indices.start / layout.columns.block();
        let steps_in_flight = options.schedule.steps_in_flight(context.machine.team.size());
        let placement = Placement { deadline: deadline(step, number, steps_in_flight), home: column.home };
        let place = column.home - self.matrix.columns[0].home;
        let first = self.tasks.next_id();
        for task in tasks {
            self.tasks.spawn(placement, self.last_tasks[place].clone(), task);
        }
        if self.tasks.next_id() > first {
            self.last_tasks[place] = first..self.tasks.next_id();
        }
    }

    /// Fills the block columns after the panel of `step`, if that is the first. Their tasks run in the home domain of
    /// each, which places its pages.
    fn fill_columns_after(&mut self, step: &Step) {
        let Some(fill) = self.fill.take() else { return };
        let matrix = self.matrix;
        let height = matrix.layout.rows.local_len();
        let piece_rows = filled_rows::<T>(matrix.layout.columns.block());
        for column in matrix.columns_after(step) {
            let tasks = (0..height).step_by(piece_rows).map(|top| {
                move || {
                    fill(
                        top,
                        column.indices.start,
                        column.lend_rows(top..height.min(top + piece_rows)).matrix(),
                    )
                }
            });
            self.spawn_next(step, column, tasks);
        }
    }

    /// The messages of a block row serve all its columns at once, so all must have finished the last step.
    fn solve_row_across_ranks(&mut self, step: &Step, panel: &Panel<T>) -> Result<(), CommError> {
        let matrix = self.matrix;
        let rows = matrix.layout.rows;
        let group = matrix.context.grid.column();
        let columns = matrix.columns_after(step);
        self.tasks.finish_all();
        let start = Instant::now();
        match matrix.options.method {
            Method::Lu => {
                matrix.row_solve(step, panel).across_ranks(group, columns)?;
                let mut guards: Vec<_> = columns.iter().map(BlockColumn::packed_upper_mut).collect();
                let parts = guards.iter_mut().zip(columns);
                let mut message: Vec<&mut [u8]> =
                    parts.map(|(packed, column)| &mut packed[..column.packed_len(panel.product)]).collect();
                self.relay.begin(rows.owner(step.indices.start), &message)?;
                self.relay.finish(&mut message)?;
            }
            // Each block of L₂₁ᴴ has reached the process row that holds the rows with its indices.
            Method::Cholesky => {
                for column in columns {
                    if rows.holds(column.indices.start) {
                        cholesky::take_upper_block(rows, step, panel, column);
                    }
                    let packed = &mut column.packed_upper_mut()[..column.packed_len(panel.product)];
                    group.broadcast(rows.owner(column.indices.start), packed)?;
                }
            }
        }
        matrix.count_row_time(start, matrix.context.machine.team.size());
        Ok(())
    }
}

impl<T: Scalar> Trailing<T> for HostTrailing<'_, '_, T> {
    fn wait_for_block_column(&mut self, step: &Step) -> Result<(), Error> {
        self.tasks.finish_due(step.number);
        Ok(())
    }

    fn with_block_column(
        &mut self,
        step: &Step,
        factor: impl FnOnce(MatMut<'_, T>) -> Result<(), CommError>,
    ) -> Result<(), Error> {
        let rows = self.matrix.layout.rows;
        let team = &self.matrix.context.machine.team;
        let start = step.indices.start;
        let mut loan = self.matrix.columns_from(start)[0].lend_all();
        if let Some(fill) = self.fill {
            let piece_rows = rows.local_len().div_ceil(team.size()).max(SHORTEST_PIECE);
            team.for_each(loan.matrix().row_chunks(piece_rows), |(rows, piece)| {
                fill(rows.start, start, piece)
            });
        }
        if let Some(lazy) = self.matrix.lazy {
            let top = rows.local(start);
            let blocks = loan.matrix().part(top.., ..).row_chunks(rows.block());
            team.for_each(blocks, |(rows, block)| lazy.materialize(top + rows.start, start, block));
        }
        Ok(factor(loan.matrix())?)
    }

    fn solve_row(&mut self, step: &Step, panel: &Arc<Panel<T>>) -> Result<(), Error> {
        let matrix = self.matrix;
        self.fill_columns_after(step);
        if matrix.context.grid.column().size() > 1 {
            return Ok(self.solve_row_across_ranks(step, panel)?);
        }
        for column in matrix.columns_after(step) {
            let strips = matrix.strips_of_row(column, step);
            let is_solved = !strips.is_empty();
            let strip_tasks = strips.into_iter().map(|strip| {
                let step = step.clone();
                let panel = Arc::clone(panel);
                move || matrix.timed_as_row(|| matrix.row_solve(&step, &panel).in_strip(column, strip))
            });
            self.spawn_next(step, column, strip_tasks);
            let last_task = {
                let step = step.clone();
                let panel = Arc::clone(panel);
                move || matrix.timed_as_row(|| matrix.finish_row_in(column, is_solved, &step, &panel))
            };
            self.spawn_next(step, column, [last_task]);
        }
        Ok(())
    }

    fn update(&mut self, step: &Step, panel: &Arc<Panel<T>>) -> Result<(), Error> {
        let matrix = self.matrix;
        for column in matrix.columns_after(step) {
            let tasks = matrix.pieces_of_update(column, step, panel.product.tile_rows()).map(|rows| {
                let step = step.clone();
                let panel = Arc::clone(panel);
                move || matrix.update_in(column, rows, &step, &panel)
            });
            self.spawn_next(step, column, tasks);
        }
        Ok(())
    }

    fn make_progress(&mut self) -> bool {
        self.tasks.run_one()
    }

    fn finish(self) -> Result<f64, Error> {
        self.tasks.finish_all();
        self.relay.close()?;
        let nanoseconds = self.matrix.row_nanoseconds.load(Ordering::Relaxed);
        Ok(nanoseconds as f64 * 1e-9 / self.matrix.context.machine.team.size() as f64)
    }
}

impl<'a, T: Scalar> HostMatrix<'a, T> {
    /// The block columns to the right of the panel of `step`.
    fn columns_after(&self, step: &Step) -> &[BlockColumn<'a, T>] {
        self.columns_from(step.indices.end)
    }

    /// The block columns from the global column `start` on.
    fn columns_from(&self, start: usize) -> &[BlockColumn<'a, T>] {
        &self.columns[self.columns.partition_point(|column| column.indices.start < start)..]
    }

    fn row_solve<'r>(&'r self, step: &'r Step, panel: &'r Panel<T>) -> RowSolve<'r, T> {
        let machine = self.context.machine;
        RowSolve { machine, rows: self.layout.rows, lazy: self.lazy, step, panel }
    }

    /// The strips in which tasks solve the block row of `column` side by side. Only the next panel's column is worth
    /// that, since it is on the critical path. Others have none, and so do lazy sums, which keep each row in one piece.
    fn strips_of_row(&self, column: &BlockColumn<'_, T>, step: &Step) -> Vec<Range<usize>> {
        let width = column.indices.len();
        let is_next = column.indices.start == step.indices.end;
        let has_threads_to_spare = self.context.machine.team.size() > width / STRIP;
        if !is_next
            || !has_threads_to_spare
            || width <= STRIP
            || self.options.method != Method::Lu
            || self.lazy.is_some()
        {
            return Vec::new();
        }
        (0..width).step_by(STRIP).map(|left| left..width.min(left + STRIP)).collect()
    }

    /// Gives `column` its packed block of U₁₂, which strips may have solved already.
    fn finish_row_in(&self, column: &BlockColumn<'_, T>, is_solved: bool, step: &Step, panel: &Panel<T>) {
        if self.options.method == Method::Cholesky {
            return cholesky::take_upper_block(self.layout.rows, step, panel, column);
        }
        let row_solve = self.row_solve(step, panel);
        if !is_solved {
            row_solve.in_strip(column, 0..column.indices.len());
        }
        row_solve.pack(column);
    }

    fn timed_as_row(&self, work: impl FnOnce()) {
        let start = Instant::now();
        work();
        self.count_row_time(start, 1);
    }

    fn count_row_time(&self, start: Instant, threads: usize) {
        self.row_nanoseconds.fetch_add(start.elapsed().as_nanos() as u64 * threads as u64, Ordering::Relaxed);
    }

    /// The local rows of each task that updates `column`. Each starts where a strip of the packed L₂₁ does.
    fn pieces_of_update(
        &self,
        column: &BlockColumn<'_, T>,
        step: &Step,
        strip_rows: usize,
    ) -> impl Iterator<Item = Range<usize>> + use<T> {
        let machine = self.context.machine;
        let rows = self.layout.rows;
        let end = rows.local_len();
        let mut top = rows.local(step.indices.end);
        if self.options.method == Method::Cholesky {
            let above_diagonal = rows.local(column.indices.start) - top;
            top += above_diagonal - above_diagonal % strip_rows;
        }

        // Tall pieces pay for bringing U₁₂ into a core's cache. Shorter ones give every thread a part of the next
        // panel's column, and of a small trailing matrix.
        let is_next = column.indices.start == step.indices.end;
        let columns_side_by_side = if is_next { 1 } else { self.columns_after(step).len() };
        let even_share = ((end - top) * columns_side_by_side).div_ceil(machine.team.size());
        let height = even_share.clamp(SHORTEST_PIECE, TALLEST_PIECE).next_multiple_of(strip_rows);
        (top..end).step_by(height).map(move |first| first..end.min(first + height))
    }

    fn update_in(&self, column: &BlockColumn<'_, T>, rows: Range<usize>, step: &Step, panel: &Panel<T>) {
        if self.context.observer.is_cancelled() {
            return;
        }
        let product = panel.product;
        let top = self.layout.rows.local(step.indices.end);
        let l21 = &panel.lower[product.a_bytes(rows.start - top)..product.a_bytes(rows.end - top)];
        let packed_upper = column.packed_upper();
        let u12 = &packed_upper[..column.packed_len(product)];
        recording::count_traffic(
            2 * rows.len() * column.indices.len() * size_of::<T>() + l21.len() + u12.len(),
        );
        let mut a22 = column.lend_rows(rows);
        match self.lazy {
            Some(lazy) => lazy.subtract(step.number, product, l21, u12, a22.matrix()),
            None => product.subtract(l21, u12, a22.matrix()),
        }
    }
}
