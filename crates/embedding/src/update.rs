//! The backward pass and the optimizer's step: the checks, and the sharing of tables among threads.

use halfstep_kernels::embedding::{RandomKey, Step, Trainable};
use halfstep_kernels::memory::{Arena, Buffer};
use halfstep_kernels::{Cpu, DefaultFloatMode, Machine, MatRef, Order};

use crate::error::expect_size;
use crate::gradient::GradientOfSums;
use crate::limits::PARALLEL_BYTES;
use crate::partition::{Piece, count_pieces};
use crate::share::Share;
use crate::task::Task;
use crate::workspace::{Lender, Load, PieceScratch};
use crate::{Batch, Duplicates, Error, Optimizer, Workspace};

/// Takes step number `step`, from 0. The row-major `gradient` has the shape of [`look_up`](crate::look_up())'s output.
pub fn update(
    machine: &Machine,
    workspace: &mut Workspace,
    tables: &mut [Trainable<'_>],
    batch: &Batch,
    gradient: MatRef<'_, f32>,
    optimizer: &Optimizer,
    step: u64,
) -> Result<(), Error> {
    let _mode = DefaultFloatMode::enter();
    assert_eq!(gradient.order(), Order::RowMajor);
    optimizer.check()?;
    if tables.is_empty() {
        return Err(Error::Tables { bags: batch.bags(), tables: 0 });
    }
    let bytes = batch.measure(tables.iter().map(|table| table.rows.view()))?;
    for Trainable { rows, row_state, value_state } in &*tables {
        let (for_rows, for_values) = optimizer.rule.state_lens(rows.view().count(), rows.view().dim());
        expect_size("the length of the rows' state", for_rows, row_state.len())?;
        expect_size("the length of the values' state", for_values, value_state.len())?;
    }
    let machine = machine.parallel_if(bytes >= PARALLEL_BYTES);
    let whole_at_once = plan(workspace, tables, batch, bytes, machine.team.size())?;

    let step = optimizer.step(step);
    let mean_squares = &mut workspace.mean_squares[..batch.bags() * batch.features.len()];
    if step.needs_mean_squares() {
        batch.check_gradient_and_square(&machine, gradient, mean_squares)?;
    } else {
        batch.check_gradient(&machine, gradient)?;
    }

    let for_pieces = &mut workspace.for_pieces[..tables.len()];
    if for_pieces.iter().any(PieceScratch::is_cut) {
        prepare_pieces(&machine, for_pieces, batch, gradient);
    }
    let mut later_squares = &*mean_squares;
    let jobs = tables.iter_mut().zip(&batch.tables).zip(for_pieces).enumerate();
    let jobs = jobs.flat_map(|(index, ((table, entries), scratch))| {
        let update = TableUpdate {
            cpu: machine.cpu,
            gradient: GradientOfSums { entries, of_output: gradient },
            mean_squares: later_squares.split_off(..entries.bags().count()).expect("each bag has one"),
            duplicates: optimizer.duplicates,
            step,
            key: optimizer.key(step.number, index),
        };
        jobs_of(table.reborrow(), scratch).map(move |job| (update, job))
    });
    let lender = Lender::new(&mut workspace.for_whole_tables[..whole_at_once]);
    machine.team.for_each(jobs, |(update, job)| match job {
        Job::Whole(table) => lender.lend(|scratch| update.of_whole(table, scratch)),
        Job::Piece(job) => update.of_piece(job),
    });
    Ok(())
}

/// Decides which tables are cut, and reserves all scratch. Returns how many whole tables can be updated at once.
///
/// Each table gets threads in proportion to its part of `bytes`, which are those of all rows in the batch.
fn plan(
    workspace: &mut Workspace,
    tables: &[Trainable<'_>],
    batch: &Batch,
    bytes: usize,
    threads: usize,
) -> Result<usize, Error> {
    workspace.reserve_for_tables(tables.len(), batch.bags() * batch.features.len())?;
    let loads = batch.tables.iter().map(|entries| Load {
        entries: entries.rows.len(),
        bags: entries.bags().count(),
        dim: entries.dim,
    });
    let mut whole_tables = 0;
    for ((table, load), scratch) in tables.iter().zip(loads.clone()).zip(&mut workspace.for_pieces) {
        let rows = table.rows.view();
        let part = (load.entries * rows.row_bytes()) as f64 / bytes.max(1) as f64;
        let own_threads = (part * threads as f64).round() as usize;
        scratch.reserve(count_pieces(rows.bytes().len(), load.entries, own_threads), load)?;
        whole_tables += usize::from(!scratch.is_cut());
    }
    let at_once = whole_tables.min(threads);
    for (table, load) in loads.enumerate() {
        if !workspace.for_pieces[table].is_cut() {
            workspace.reserve_whole(at_once, load)?;
        }
    }
    Ok(at_once)
}

/// Does once, on all threads, what the pieces of a table share: deals out its entries, and copies its gradient.
fn prepare_pieces(
    machine: &Machine,
    scratch: &mut [PieceScratch],
    batch: &Batch,
    of_output: MatRef<'_, f32>,
) {
    let cut_tables = scratch.iter_mut().zip(&batch.tables).filter(|(scratch, _)| scratch.is_cut());
    let jobs = cut_tables.flat_map(|(scratch, entries)| {
        let gradient = GradientOfSums { entries, of_output };
        let copied = if gradient.in_place().is_some() { 0 } else { gradient.len() };
        let height = entries.bags().count().div_ceil(scratch.pieces);
        let mut copies =
            scratch.gradient[..copied].chunks_mut(height * entries.dim).zip((0..).step_by(height));
        scratch.partition.cut(entries, scratch.pieces).map(move |chunk| (chunk, gradient, copies.next()))
    });
    machine.team.for_each(jobs, |(chunk, gradient, copy)| {
        chunk.sort();
        if let Some((values, first_bag)) = copy {
            gradient.copy(machine.cpu, first_bag..first_bag + values.len() / gradient.entries.dim, values);
        }
    });
}

/// What a thread takes at a time.
enum Job<'a> {
    Whole(Trainable<'a>),
    Piece(PieceJob<'a>),
}

struct PieceJob<'a> {
    piece: Piece<'a>,
    table: Trainable<'a>,
    /// See [`PieceScratch::gradient`].
    copied_gradient: &'a [f32],
    arena: Arena<'a>,
}

fn jobs_of<'a>(table: Trainable<'a>, scratch: &'a mut PieceScratch) -> impl Iterator<Item = Job<'a>> {
    let is_cut = scratch.is_cut();
    let dim = table.rows.view().dim();
    let copied_gradient = &*scratch.gradient;
    let partition = &scratch.partition;
    let mut lists = Arena::new(&mut scratch.lists);
    let mut later_rows = Some(table);
    (0..scratch.pieces).map(move |index| {
        let rows = later_rows.take().expect("each piece puts the rest back");
        if !is_cut {
            return Job::Whole(rows);
        }
        let piece = partition.piece(index);
        let (table, after) = rows.split_at(piece.rows());
        later_rows = Some(after);
        Job::Piece(PieceJob {
            piece,
            table,
            copied_gradient,
            arena: lists.split_off(Task::room(piece.len(), dim)),
        })
    })
}

/// What all jobs of one table have in common.
#[derive(Clone, Copy)]
struct TableUpdate<'a> {
    cpu: Cpu,
    gradient: GradientOfSums<'a>,
    mean_squares: &'a [f32],
    duplicates: Duplicates,
    step: Step,
    key: RandomKey,
}

impl TableUpdate<'_> {
    fn of_whole(self, mut table: Trainable<'_>, scratch: &mut Buffer<u8>) {
        let entries = self.gradient.entries;
        let mut arena = Arena::new(scratch);
        let gradient = self.gradient.in_place().unwrap_or_else(|| {
            let values = arena.take(self.gradient.len());
            self.gradient.copy(self.cpu, 0..entries.bags().count(), values);
            values
        });
        let share = Share::whole(entries, self.mean_squares, &mut arena);
        self.task(gradient, self.key).run(share, table.reborrow(), &mut arena);
    }

    fn of_piece(self, job: PieceJob<'_>) {
        let PieceJob { piece, mut table, copied_gradient, mut arena } = job;
        let gradient = self.gradient.in_place().unwrap_or_else(|| &copied_gradient[..self.gradient.len()]);
        let share = Share::of_piece(self.gradient.entries, piece, self.mean_squares, &mut arena);
        self.task(gradient, self.key.from_row(piece.first_row())).run(share, table.reborrow(), &mut arena);
    }

    fn task(self, gradient: &[f32], key: RandomKey) -> Task<'_> {
        Task { cpu: self.cpu, gradient, step: self.step, duplicates: self.duplicates, key }
    }
}
