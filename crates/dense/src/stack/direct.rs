//! Shares the small systems of a stack out among threads and lanes.
//!
//! How they are shared out never changes a bit of X. Lanes do not affect each other, and the vectors of one matrix are
//! always grouped in the same way.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use halfstep_kernels::Machine;
use halfstep_kernels::small::{LANES, Shape};

use super::Systems;
use crate::api::observer::check_cancelled;
use crate::small::{Layout, Sides, Tally, with_factored, with_vectors};
use crate::{Assume, Error, Observer, Settings, StackOptions};

/// A tiny matrix with more vectors than this fills the lanes with those, instead of sharing them with other matrices.
const MOST_VECTORS_IN_LOCKSTEP: usize = 64;
/// The tasks' worth of vectors from which the threads work on each matrix together.
const TASKS_TO_SHARE_A_MATRIX: usize = 64;

/// Writes the X's of the systems that it accepts. There must be at least one value in `x`.
pub(super) fn solve(
    systems: Systems<'_>,
    shape: Shape,
    settings: Settings,
    machine: &Machine,
    options: StackOptions,
    observer: &dyn Observer,
    x: &mut [f64],
) -> Result<Tally, Error> {
    let b = systems.b;
    let b_layout = Layout::new(b.rows(), b.columns(), b.order(), b.is_complex());
    let sides = Sides {
        shape,
        b: b.values(),
        b_layout: if b.count() == 1 { b_layout.repeated() } else { b_layout },
        x_layout: Layout::new(b.rows(), b.columns(), b.order(), systems.is_complex()),
        columns: b.columns(),
        accuracy: settings.accuracy,
        wants_reports: options.reports,
        observer,
    };
    let vectors_in_each = systems.sharers * sides.vectors_in_each();
    let matrices = Matrices { systems, sides, assume: settings.assume, vectors_in_each };
    let is_each_large =
        vectors_in_each >= TASKS_TO_SHARE_A_MATRIX * matrices.sides.vectors_in_a_task().max(LANES);
    let mut tally = if systems.a.count() == 1 || is_each_large && systems.sharers >= TASKS_TO_SHARE_A_MATRIX {
        matrices.solve_in_turn(machine, x)?
    } else {
        matrices.solve_side_by_side(machine, x)?
    };
    tally.sort();
    Ok(tally)
}

/// The A's of a stack, with the right-hand sides of each.
struct Matrices<'a> {
    systems: Systems<'a>,
    sides: Sides<'a>,
    assume: Assume,
    vectors_in_each: usize,
}

impl Matrices<'_> {
    /// Takes one matrix after another, and shares out its vectors.
    fn solve_in_turn(&self, machine: &Machine, x: &mut [f64]) -> Result<Tally, Error> {
        let mut tally = Tally::default();
        with_factored(self.sides.shape, |factored| {
            for (matrix, x) in x.chunks_mut(self.x_len()).enumerate() {
                check_cancelled(self.sides.observer)?;
                let values = self.values(matrix..matrix + 1);
                with_vectors(|scratch| factored.factor(values, self.systems.a.order(), self.assume, scratch));
                self.sides.solve_shared(&machine.team, factored, self.vectors(matrix), x, &mut tally)?;
            }
            Ok(tally)
        })?
    }

    /// Shares out the matrices.
    fn solve_side_by_side(&self, machine: &Machine, x: &mut [f64]) -> Result<Tally, Error> {
        let shape = self.sides.shape;
        let is_lockstep = shape.is_lockstep() && self.vectors_in_each <= MOST_VECTORS_IN_LOCKSTEP;
        let at_once = if is_lockstep { LANES } else { 1 };
        // Factoring takes about as long as n/16 vectors, and the scans and the probe as long as one more.
        let work_for_each = self.vectors_in_each + 1 + shape.n() / 16;
        let in_a_task =
            (4 * self.sides.vectors_in_a_task()).div_ceil(work_for_each).next_multiple_of(at_once);

        let total = Mutex::new(Ok(Tally::default()));
        let tasks = x.chunks_mut(in_a_task * self.x_len()).enumerate();
        machine.team.for_each(tasks, |(task, x)| {
            let own = self.solve_task(task * in_a_task, at_once, x);
            let mut total = total.lock().unwrap_or_else(PoisonError::into_inner);
            match (own, &mut *total) {
                (Ok(own), Ok(total)) => total.append(own),
                (Err(error), Ok(_)) => *total = Err(error),
                (_, Err(_)) => {}
            }
        });
        total.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Solves with the matrices from the `first` on, so many `at_once`, for as long as `x` lasts.
    fn solve_task(&self, first: usize, at_once: usize, x: &mut [f64]) -> Result<Tally, Error> {
        check_cancelled(self.sides.observer)?;
        let Systems { a, sharers, .. } = self.systems;
        let mut tally = Tally::default();
        with_factored(self.sides.shape, |factored| {
            with_vectors(|scratch| {
                for (start, x) in (first..).step_by(at_once).zip(x.chunks_mut(at_once * self.x_len())) {
                    let end = a.count().min(start + at_once);
                    factored.factor(self.values(start..end), a.order(), self.assume, scratch);
                    if at_once == 1 {
                        self.sides.solve_run(factored, self.vectors(start), x, scratch, &mut tally)?;
                    } else {
                        let systems = start * sharers..end * sharers;
                        self.sides.solve_in_lockstep(factored, systems, sharers, x, scratch, &mut tally);
                    }
                }
                Ok(tally)
            })
        })?
    }

    fn values(&self, matrices: Range<usize>) -> &[f64] {
        let len = self.systems.a.values_in_each();
        &self.systems.a.values()[matrices.start * len..matrices.end * len]
    }

    fn vectors(&self, matrix: usize) -> Range<usize> {
        matrix * self.vectors_in_each..(matrix + 1) * self.vectors_in_each
    }

    /// The values in all the X's of one matrix.
    fn x_len(&self) -> usize {
        self.vectors_in_each * self.sides.vector_len()
    }
}
