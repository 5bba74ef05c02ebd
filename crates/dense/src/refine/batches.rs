//! Takes the columns of B through refinement in batches of bounded memory, and writes X.

use std::ops::Range;

use halfstep_kernels::{MatMut, MatRef, Order, Precision, Wide, copy, vector};

use super::column::{AnyColumn, Column};
use super::combinations::{FIRST_TEST, Group, GroupVerdict, LARGEST_GROUP, SECOND_TEST, Test};
use super::condition::{InverseRow, unit_vector};
use super::criterion::SolveCriterion;
use super::forward::{Goal, Sensitivity};
use super::inverse::{Inverse, WithPassenger};
use super::operator::Preconditioner;
use super::patience::Patience;
use super::probe::{ProbeCriterion, probe};
use super::refinement::Refinement;
use super::residual::FEW_COLUMNS;
use crate::api::observer::check_cancelled;
use crate::{Accuracy, Error, Method, Observer, Stage};

/// With `f64` factors, more columns than this are verified together, by [random combinations](super::combinations).
pub(crate) const MOST_CHECKED_ALONE: usize = 32;
/// Enough columns for the products to run at full speed.
const LARGEST_BATCH: usize = 768;
/// Columns of B that one task copies.
const COPIED_COLUMNS: usize = 16;

/// How refinement went, over all the columns so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Summary {
    /// The most steps that a batch took.
    pub(crate) steps: usize,
    /// The largest of any column.
    pub(crate) backward_error: f64,
    /// The largest of any column.
    pub(crate) magnification: f64,
    /// The largest estimate of a column's ‖x − x*‖∞ / ‖x*‖∞.
    pub(crate) error_estimate: f64,
    /// Whether a column is clearly less accurate than was asked for.
    pub(crate) falls_short: bool,
    /// What later solves with the same factors need for their estimates.
    pub(crate) sensitivity: Sensitivity,
    /// Whether a column did not pass.
    pub(crate) has_failed: bool,
    /// Whether the x of a failed column overflowed or underflowed.
    pub(crate) has_left_range: bool,
}

/// How hard to try with some factors.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    pub(crate) patience: Patience,
    /// Whether every column is wanted even if some fail.
    pub(crate) is_best_effort: bool,
}

pub(crate) struct Batches<'a, W> {
    pub(crate) inverse: Inverse<'a, W>,
    /// The precision of the factors, for the observer.
    pub(crate) precision: Precision,
    pub(crate) effort: Effort,
    pub(crate) observer: &'a dyn Observer,
    /// Finite, with any number of columns.
    pub(crate) b: MatRef<'a, W>,
    /// Column-major, in the shape of `b`.
    pub(crate) x: &'a mut [W],
    pub(crate) summary: Summary,
}

/// What came of refining the probe.
pub(crate) enum ProbeOutcome {
    /// It was solved, and so were the columns beside it.
    Solved { sensitivity: Sensitivity, has_negative_curvature: bool },
    /// It or a column beside it was not, with this share of the probe's residual left.
    Failed { remaining: f64 },
}

type SolveColumn<'a, W> = Column<W, SolveCriterion<'a, W>>;

impl<'a, W: Wide> Batches<'a, W> {
    /// Refines the columns from `first` on, which should take about `steps` each.
    pub(crate) fn refine_from(&mut self, first: usize, steps: usize, goal: Goal) -> Result<(), Error> {
        let columns = first..self.b.columns();
        if self.is_direct() && goal.accuracy == Accuracy::Standard && columns.len() > MOST_CHECKED_ALONE {
            return self.solve_in_groups(columns, goal);
        }
        for batch in even_parts(columns, self.batch_size(steps, goal)) {
            if self.has_given_up() {
                break;
            }
            self.start(batch.clone(), &mut [])?;
            self.finish(batch, goal)?;
        }
        Ok(())
    }

    /// [Starts](Self::start) the first `count` columns together with the probe, which `f64` factors need not refine.
    pub(crate) fn start_with_probe(&mut self, count: usize) -> Result<Sensitivity, Error> {
        let system = self.inverse.system;
        let b = probe(system.n());
        let mut y = b.clone();
        self.start(0..count, &mut y)?;
        let row = self.inverse.estimate(|estimator| estimator.row_behind(&y))?;
        Ok(Sensitivity::new(system, &b, &y, &row, 1.0))
    }

    /// Refines a `batch` that has been [started](Self::start), and writes its part of X.
    pub(crate) fn finish(&mut self, batch: Range<usize>, goal: Goal) -> Result<(), Error> {
        if batch.is_empty() {
            return Ok(());
        }
        let inverse = self.inverse;
        let columns = self.refine(batch, goal, &inverse, None)?;
        self.estimate_errors(&columns, goal.sensitivity.unwrap_or_default());
        Ok(())
    }

    /// Refines the first `count` columns together with the probe, with factors of this `method`.
    pub(crate) fn refine_with_probe(
        &mut self,
        count: usize,
        method: Method,
        goal: Goal,
    ) -> Result<ProbeOutcome, Error> {
        let inverse = self.inverse;
        let system = inverse.system;
        let cpu = system.machine.cpu;
        let n = system.n();
        let b = probe(n);
        let mut unrefined = b.clone();
        self.start(0..count, &mut unrefined)?;

        // A row of a Hermitian inverse is also a column, so it can share a step's solve.
        let index = vector::position_of_largest(cpu, &unrefined).unwrap_or(0);
        let passenger = if method == Method::Cholesky { unit_vector(n, index) } else { Vec::new() };
        let factors = WithPassenger::new(&inverse, passenger);
        let mut probe = Column::new(b.clone(), ProbeCriterion::new(cpu, n));
        let columns = self.refine(0..count, goal, &factors, Some((&mut probe, &unrefined)))?;
        self.summary.has_failed |= !probe.has_passed;
        if self.summary.has_failed {
            let residual =
                probe.residual_of_cycle().or(probe.criterion.residual_norm).unwrap_or(f64::INFINITY);
            return Ok(ProbeOutcome::Failed { remaining: (residual / vector::norm(cpu, &b)).min(1.0) });
        }

        let ProbeCriterion { solution, has_negative_curvature, .. } = probe.criterion;
        let row = match factors.into_solution() {
            Some(entries) if !entries.is_empty() => InverseRow { index, entries },
            _ => inverse.estimate(|estimator| estimator.row_behind(&solution))?,
        };
        // The factors misjudge the inverse's size about as much in this row as they did on the probe.
        let shortfall = vector::largest(cpu, &solution) / vector::largest(cpu, &unrefined);
        let sensitivity = Sensitivity::new(system, &b, &solution, &row, shortfall);
        self.estimate_errors(&columns, sensitivity);
        Ok(ProbeOutcome::Solved { sensitivity, has_negative_curvature })
    }

    /// Solves for many `columns` with `f64` factors, and refines only the groups that fail their joint test.
    fn solve_in_groups(&mut self, columns: Range<usize>, goal: Goal) -> Result<(), Error> {
        for group in even_parts(columns, LARGEST_GROUP) {
            if self.has_given_up() {
                break;
            }
            let mut shifts = Vec::with_capacity(group.len());
            for batch in even_parts(group.clone(), LARGEST_BATCH) {
                shifts.extend(self.start(batch.clone(), &mut [])?);
                self.show_progress(batch.end as f64);
            }
            match self.finish_together(group.clone(), &shifts, FIRST_TEST)? {
                GroupVerdict::Passed(_) => {}
                GroupVerdict::TooLarge(size) => self.finish_in_parts(group, &shifts, size, goal)?,
                GroupVerdict::Failed => self.finish_one_by_one(group, goal)?,
            }
        }
        Ok(())
    }

    /// Writes the part of X of a `group` that has been started, if it passes the joint `test`.
    fn finish_together(
        &mut self,
        group: Range<usize>,
        shifts: &[i32],
        test: Test,
    ) -> Result<GroupVerdict, Error> {
        check_cancelled(self.observer)?;
        let system = self.inverse.system;
        let n = system.n();
        let y = &mut self.x[group.start * n..group.end * n];
        let b = self.b.part(.., group);
        let verdict = Group { test, inverse: self.inverse, b, y, shifts }.verify()?;
        if let GroupVerdict::Passed(errors) = &verdict {
            let solutions = y.chunks_mut(n).zip(shifts);
            system.machine.team.for_each(solutions, |(y, &shift)| system.unscale_solution(y, shift));
            let summary = &mut self.summary;
            summary.backward_error = summary.backward_error.max(errors.backward);
            summary.magnification = summary.magnification.max(errors.magnification);
            summary.error_estimate = summary.error_estimate.max(errors.forward);
        }
        Ok(verdict)
    }

    /// Tests a `group` again, in parts of at most `size` columns.
    fn finish_in_parts(
        &mut self,
        group: Range<usize>,
        shifts: &[i32],
        size: usize,
        goal: Goal,
    ) -> Result<(), Error> {
        for part in even_parts(group.clone(), size) {
            let shifts = &shifts[part.start - group.start..part.end - group.start];
            let verdict = self.finish_together(part.clone(), shifts, SECOND_TEST)?;
            if !matches!(verdict, GroupVerdict::Passed(_)) {
                self.finish_one_by_one(part, goal)?;
            }
        }
        Ok(())
    }

    fn finish_one_by_one(&mut self, group: Range<usize>, goal: Goal) -> Result<(), Error> {
        for batch in even_parts(group, self.batch_size(0, goal)) {
            if self.has_given_up() {
                break;
            }
            self.finish(batch, goal)?;
        }
        Ok(())
    }

    /// Applies the factors to a `batch` of the scaled B, in its place in X, and to `extra` vectors in the same pass.
    /// Returns each column's [shift](crate::scale::ScaledSystem::scale_right_hand_side).
    fn start(&mut self, batch: Range<usize>, extra: &mut [W]) -> Result<Vec<i32>, Error> {
        let system = self.inverse.system;
        let n = system.n();
        check_cancelled(self.observer)?;
        // A direct solve works in place, and the test of a group takes the memory of a few columns.
        let held = if self.is_direct() { batch.len().min(MOST_CHECKED_ALONE) } else { batch.len() };
        self.refinement(&self.inverse).require_vectors(held + 1, 0)?;
        let shifts = self.load(batch.clone());
        let y = &mut self.x[batch.start * n..batch.end * n];
        if extra.is_empty() {
            self.inverse.solve(y)?;
            return Ok(shifts);
        }
        let mut all = [&y[..], &extra[..]].concat();
        self.inverse.solve(&mut all)?;
        let (of_batch, of_extra) = all.split_at(y.len());
        y.copy_from_slice(of_batch);
        extra.copy_from_slice(of_extra);
        Ok(shifts)
    }

    /// Writes a `batch` of the scaled B where its solutions will go, and returns each column's shift.
    fn load(&mut self, batch: Range<usize>) -> Vec<i32> {
        let system = self.inverse.system;
        let n = system.n();
        let b = self.b.part(.., batch.clone());
        let x = MatMut::new(&mut self.x[batch.start * n..batch.end * n], n, batch.len(), Order::ColumnMajor);
        let mut shifts = vec![0; batch.len()];
        let pieces = x.column_chunks(COPIED_COLUMNS).zip(shifts.chunks_mut(COPIED_COLUMNS));
        system.machine.team.for_each(pieces, |((columns, mut piece), shifts)| {
            copy(system.machine.cpu, b.part(.., columns), piece.reborrow());
            for (column, shift) in shifts.iter_mut().enumerate() {
                *shift = system.scale_right_hand_side(piece.line(column));
            }
        });
        shifts
    }

    /// Refines a `batch` that has been started, and the `probe` from its first solution. Writes the batch's part of X.
    fn refine(
        &mut self,
        batch: Range<usize>,
        goal: Goal,
        factors: &dyn Preconditioner<W>,
        probe: Option<(&mut AnyColumn<'a, W>, &[W])>,
    ) -> Result<Vec<SolveColumn<'a, W>>, Error> {
        let system = self.inverse.system;
        let team = &system.machine.team;
        let n = system.n();
        let place = batch.start * n..batch.end * n;
        self.refinement(factors).require_vectors(batch.len() + 1, 0)?;

        let (probe, of_probe) = probe.unzip();
        let first_solutions = [&self.x[place.clone()], of_probe.unwrap_or_default()].concat();
        let shifts = self.load(batch.clone());
        let has_plain_residuals = batch.len() > FEW_COLUMNS;
        let mut columns = team.map(self.x[place.clone()].chunks(n).zip(shifts), |(b, shift)| {
            Column::new(b.to_vec(), SolveCriterion::new(system, goal, shift, has_plain_residuals))
        });

        let mut all: Vec<_> = columns.iter_mut().map(|column| column as &mut AnyColumn<'a, W>).collect();
        all.extend(probe);
        let progress = |done: f64| self.show_progress(batch.start as f64 + done * batch.len() as f64);
        let steps = self.refinement(factors).run_from(first_solutions, &mut all, &progress)?;
        progress(1.0);
        team.for_each(columns.iter().zip(self.x[place].chunks_mut(n)), |(column, x)| {
            x.copy_from_slice(&column.x);
            system.unscale_solution(x, column.criterion.shift);
        });

        let summary = &mut self.summary;
        summary.steps = summary.steps.max(steps);
        for column in &columns {
            let errors = column.criterion.errors();
            summary.backward_error = summary.backward_error.max(errors.backward);
            summary.magnification = summary.magnification.max(errors.magnification);
            summary.falls_short |= column.criterion.falls_short();
            summary.has_failed |= !column.has_passed;
            summary.has_left_range |= column.criterion.has_left_range && !column.has_passed;
        }
        Ok(columns)
    }

    fn refinement<'b>(&'b self, factors: &'b dyn Preconditioner<W>) -> Refinement<'b, W> {
        let system = self.inverse.system;
        Refinement {
            machine: system.machine,
            operator: system,
            preconditioner: factors,
            patience: self.effort.patience,
            most_vectors: self.most_vectors(),
            is_best_effort: self.effort.is_best_effort,
            observer: self.observer,
        }
    }

    fn estimate_errors(&mut self, columns: &[SolveColumn<'a, W>], sensitivity: Sensitivity) {
        let estimates = columns.iter().map(|column| column.criterion.error_estimate(sensitivity));
        self.summary.error_estimate = estimates.fold(self.summary.error_estimate, f64::max);
    }

    fn show_progress(&self, columns_done: f64) {
        self.observer
            .progress(Stage::Refining(self.precision), columns_done / self.b.columns().max(1) as f64);
    }

    /// Whether one solve with the factors is expected to be enough.
    fn is_direct(&self) -> bool {
        self.precision == Precision::F64 && !self.inverse.corrects
    }

    fn has_given_up(&self) -> bool {
        self.summary.has_failed && !self.effort.is_best_effort
    }

    /// The most columns that leave room for about `steps` each.
    fn batch_size(&self, steps: usize, goal: Goal) -> usize {
        // Full accuracy needs compensated residuals, and about twice the steps.
        let (largest, steps) = match goal.accuracy {
            Accuracy::Standard => (LARGEST_BATCH, steps),
            Accuracy::Full => (FEW_COLUMNS, 2 * steps + 4),
        };
        // A column needs two vectors for each step, and about five for itself and its residual.
        (self.most_vectors() / (2 * steps + 5)).clamp(1, largest)
    }

    /// How many vectors refinement may hold: 32 MB, a sixteenth of this rank's A, and a quarter of B.
    fn most_vectors(&self) -> usize {
        let system = self.inverse.system;
        let in_fixed_room = (32 << 20) / size_of::<W>() / system.n();
        let in_share_of_a = system.n() / 16 / system.a.grid.all().size();
        in_fixed_room + in_share_of_a + self.b.columns() / 4
    }
}

/// Cuts `columns` into the fewest parts of at most `largest`, all of about the same size.
fn even_parts(columns: Range<usize>, largest: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = columns.len().div_ceil(largest);
    let border = move |part: usize| columns.start + columns.len() * part / parts;
    (0..parts).map(move |part| border(part)..border(part + 1))
}
