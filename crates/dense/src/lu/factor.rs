//! The right-looking block loop. One machine is the 1×1 grid, on which every broadcast does nothing.
//!
//! ```text
//! ┌ A₁₁ A₁₂ ┐    panel:   P·[A₁₁; A₂₁] = [L₁₁; L₂₁]·U₁₁     along rows:    P, L₁₁ and packed L₂₁
//! └ A₂₁ A₂₂ ┘    row:     U₁₂ = L₁₁⁻¹·(P·A)₁₂               down columns:  packed U₁₂
//!                update:  A₂₂ ← A₂₂ − L₂₁·U₁₂
//! ```
//!
//! For Cholesky's factors U₁₂ is L₂₁ᴴ, which the panel brings along, and only the lower half is updated.
//!
//! The next panel is updated, factored and sent first, while the other threads do the rest of the update. Only
//! the plain schedule leaves it for last.

use std::ops::Range;
use std::time::Instant;

use halfstep_comm::{Grid, Relay};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Machine, MatMut, PackedProduct, Scalar};

use super::exchange::Exchange;
use super::panel::{Panel, PanelFactorizer};
use super::{Form, Phases, Recipe, Schedule, Sums};
use crate::layout::{BlockMatrix, Cyclic};
use crate::observer::carry_on;
use crate::triangular::Triangle;
use crate::{Error, Observer, Stage};

pub(super) struct Driver<'a, T> {
    pub(super) recipe: Recipe<'a, T>,
    pub(super) grid: Grid<'a>,
    pub(super) machine: &'a Machine,
    pub(super) observer: &'a dyn Observer,
    pub(super) rows: Cyclic,
    pub(super) columns: Cyclic,
}

impl<T: Scalar> Driver<'_, T> {
    /// Returns the pivots, the columns of the bad ones, and where the time went.
    pub(super) fn run(&self, a: &mut BlockMatrix<T>) -> Result<(Vec<usize>, Vec<usize>, Phases), Error> {
        let Self { recipe, grid, machine, .. } = *self;
        let (n, block) = (a.n(), a.block());
        let product = PackedProduct::<T>::new(machine.cpu, recipe.precision, block);
        let mut factorizer =
            PanelFactorizer::new(machine, grid.column(), self.rows, block, product, recipe.form)?;
        let (mut panel, mut next) = (factorizer.empty_panel()?, factorizer.empty_panel()?);
        let mut packed_u = Buffer::zeros(product.b_bytes(block), self.columns.local_len().div_ceil(block))?;
        factorizer.expect(0..block, &mut panel);
        let relay = |group, bytes| match recipe.schedule {
            Schedule::Ring(buffers) => Relay::ring(grid, group, buffers, bytes),
            _ => Ok(Relay::direct(group)),
        };
        let (mut along, mut down) = (
            relay(grid.row(), panel.parts().iter().map(|part| part.len()).sum())?,
            relay(grid.column(), packed_u.len())?,
        );
        let (mut pivots, mut bad_pivots, mut phases) = (Vec::with_capacity(n), Vec::new(), Phases::default());

        // Factors the panel of a step where this rank has its column, and starts it on its way.
        let mut start = |step: Range<usize>,
                         column: Option<MatMut<'_, T>>,
                         panel: &mut Panel<T>,
                         along: &mut Relay<'_>,
                         phases: &mut Phases| {
            factorizer.expect(step.clone(), panel);
            if let Some(mut column) = column {
                timed(&mut phases.panels, || {
                    let top = self.rows.local(step.start);
                    let pieces = column
                        .reborrow()
                        .part(top.., ..)
                        .row_chunks(block)
                        .take_while(|_| recipe.lazy.is_some());
                    machine
                        .team
                        .for_each(pieces, |(rows, piece)| self.reveal(top + rows.start, step.start, piece));
                    factorizer.factor(step.clone(), column, panel)
                })?;
            }
            timed(&mut phases.waiting, || along.begin(self.columns.owner(step.start), &panel.parts()))
        };
        let first = a.block_columns_from(0).next().filter(|_| self.columns.holds(0));
        start(0..block, first.map(|first| first.1), &mut panel, &mut along, &mut phases)?;

        for (number, step) in a.blocks().enumerate() {
            timed(&mut phases.waiting, || along.finish(&mut panel.parts()))?;
            pivots.extend_from_slice(panel.pivots());
            bad_pivots.extend(panel.bad_pivots().map(|column| step.start + column));
            let is_cholesky = recipe.form == Form::Cholesky;
            if step.end == n || number == recipe.most_steps || is_cholesky && !bad_pivots.is_empty() {
                break;
            }

            let mut trailing: Vec<_> = a.block_columns_from(step.end).collect();
            let packed_u = &mut packed_u[..trailing.len() * product.b_bytes(block)];
            if is_cholesky {
                let (lefts, packed) =
                    (trailing.iter().map(|own| own.0.start), packed_u.chunks_mut(product.b_bytes(block)));
                timed(&mut phases.rows, || self.mirror_panel(&step, &panel, lefts.zip(packed)))?;
            } else {
                timed(&mut phases.rows, || self.solve_row(&step, &panel, product, &mut trailing, packed_u))?;
                timed(&mut phases.waiting, || {
                    down.begin(self.rows.owner(step.start), &[packed_u])
                        .and_then(|()| down.finish(&mut [packed_u]))
                })?;
            }

            let update = Update {
                driver: self,
                number,
                product,
                first_row: self.rows.local(step.end),
                packed_l: panel.packed_l(),
            };
            let (coming, looks_ahead) =
                (step.end..n.min(step.end + block), recipe.schedule != Schedule::Plain);
            let mut rest = trailing.into_iter().zip(packed_u.chunks(product.b_bytes(block)));
            let mut ahead = self.columns.holds(step.end).then(|| rest.next()).flatten();
            let mut start_next = |along: &mut Relay<'_>, phases: &mut Phases| {
                if let Some(((_, column), u)) = &mut ahead {
                    let tasks = update.tasks([((coming.clone(), column.reborrow()), *u)]);
                    machine.team.for_each(tasks, |task| update.apply(task));
                }
                start(coming.clone(), ahead.take().map(|((_, column), _)| column), &mut next, along, phases)
            };
            let (clock, before) = (Instant::now(), phases.panels + phases.waiting);
            machine.team.alongside(
                update.tasks(rest),
                |task| update.apply(task),
                |do_one| {
                    looks_ahead.then(|| start_next(&mut along, &mut phases)).transpose()?;
                    std::iter::from_fn(|| do_one().then_some(())).try_for_each(|()| along.poll())
                },
            )?;
            (!looks_ahead).then(|| start_next(&mut along, &mut phases)).transpose()?;
            phases.updates += clock.elapsed().as_secs_f64() - (phases.panels + phases.waiting - before);
            std::mem::swap(&mut panel, &mut next);

            carry_on(self.observer)?;
            self.observer.progress(
                Stage::Factoring(recipe.precision),
                1.0 - ((n - step.end) as f64 / n as f64).powi(3),
            );
        }
        self.observer.progress(Stage::Factoring(recipe.precision), 1.0);
        timed(&mut phases.waiting, || along.close().and_then(|()| down.close()))?;
        Ok((pivots, bad_pivots, phases))
    }

    fn reveal(&self, top: usize, left: usize, block: MatMut<'_, T>) {
        if let Some(lazy) = &self.recipe.lazy {
            lazy.reveal(self.machine.cpu, top, left, block);
        }
    }

    /// Gives each trailing block column, which comes as its first column, its packed part of L₂₁ᴴ. That has reached
    /// the process row that holds the rows of the same numbers.
    fn mirror_panel<'p>(
        &self,
        step: &Range<usize>,
        panel: &Panel<T>,
        trailing: impl Iterator<Item = (usize, &'p mut [u8])>,
    ) -> Result<(), Error> {
        for (left, packed) in trailing {
            if self.rows.holds(left) {
                let blocks_above = (self.rows.local(left) - self.rows.local(step.end)) / step.len();
                packed.copy_from_slice(&panel.packed_u()[blocks_above * packed.len()..][..packed.len()]);
            }
            self.grid.column().broadcast(self.rows.owner(left), packed)?;
        }
        Ok(())
    }

    /// Exchanges the rows of the trailing columns, solves for U₁₂, and packs it.
    fn solve_row(
        &self,
        step: &Range<usize>,
        panel: &Panel<T>,
        product: PackedProduct<T>,
        trailing: &mut [(Range<usize>, MatMut<'_, T>)],
        packed_u: &mut [u8],
    ) -> Result<(), Error> {
        if trailing.is_empty() {
            return Ok(());
        }
        let group = self.grid.column();
        let (lefts, mut columns): (Vec<_>, Vec<_>) =
            trailing.iter_mut().map(|(range, column)| (range.start, column.reborrow())).unzip();
        let exchange = Exchange::new(self.rows, step.start, panel.pivots());
        let mut guests = exchange.gather(group, &mut columns)?;
        if self.rows.holds(step.start) {
            let (top, serial) = (self.rows.local(step.start), self.machine.serial());
            let packed = packed_u.chunks_mut(product.b_bytes(step.len()));
            let tasks = columns.iter_mut().zip(&mut guests).zip(packed.zip(lefts));
            self.machine.team.for_each(tasks, |((column, guests), (packed, left))| {
                exchange.swap(column.reborrow(), guests);
                let mut u = column.reborrow().part(top..top + step.len(), ..);
                self.reveal(top, left, u.reborrow());
                Triangle::L.solve(&serial, panel.diagonal(), u.reborrow());
                product.pack_b(u.view(), &mut packed[..product.b_bytes(u.columns())]);
            });
        }
        Ok(exchange.scatter(group, &guests, &mut columns)?)
    }
}

fn timed<R>(seconds: &mut f64, work: impl FnOnce() -> R) -> R {
    let (clock, result) = (Instant::now(), work());
    *seconds += clock.elapsed().as_secs_f64();
    result
}

/// A₂₂ ← A₂₂ − L₂₁·U₁₂ for one step.
struct Update<'a, T> {
    driver: &'a Driver<'a, T>,
    number: usize,
    product: PackedProduct<T>,
    /// The local row where A₂₂ starts.
    first_row: usize,
    packed_l: &'a [u8],
}

/// Some rows of A₂₂ in one block column, and its packed part of U.
type Task<'a, T> = (Range<usize>, MatMut<'a, T>, &'a [u8]);

impl<T: Scalar> Update<'_, T> {
    /// Rows in a task: enough to pay for bringing its part of U into the core's cache.
    const ROWS: usize = 4 * PackedProduct::<T>::SPLIT;

    fn tasks<'c>(
        &self,
        columns: impl IntoIterator<Item = ((Range<usize>, MatMut<'c, T>), &'c [u8]), IntoIter: Send>,
    ) -> impl Iterator<Item = Task<'c, T>> + Send {
        columns.into_iter().flat_map(|((columns, column), packed_u)| {
            let above_diagonal = self.driver.rows.local(columns.start) - self.first_row;
            let skipped = match self.driver.recipe.form {
                Form::Cholesky => above_diagonal - above_diagonal % self.product.rows_in_a_strip(),
                _ => 0,
            };
            let pieces = column.part(self.first_row + skipped.., ..).row_chunks(Self::ROWS);
            pieces.map(move |(rows, c)| (skipped + rows.start..skipped + rows.end, c, packed_u))
        })
    }

    fn apply(&self, (rows, c, packed_u): Task<'_, T>) {
        let (driver, product, cpu) = (self.driver, self.product, self.driver.machine.cpu);
        let (l, u) = (
            &self.packed_l[product.a_bytes(rows.start)..product.a_bytes(rows.end)],
            &packed_u[..product.b_bytes(c.columns())],
        );
        match driver.recipe.lazy.filter(|lazy| lazy.sums != Sums::F32) {
            _ if driver.observer.is_cancelled() => {}
            Some(lazy) => lazy.subtract(cpu, self.number, product, [l, u], c),
            None => product.subtract(l, u, c),
        }
    }
}
