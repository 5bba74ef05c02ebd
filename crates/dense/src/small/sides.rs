//! Takes the right-hand sides of one or many systems through refinement, eight at a time.
//!
//! A *vector* is a column of B, or for a real A the real or the imaginary part of a complex column. Vectors are
//! numbered through all the systems.

use std::ops::Range;

use halfstep_kernels::small::{LANES, Places, Shape};
use halfstep_kernels::{Order, Team};

use super::lanes::{first_lanes, has_lane};
use super::scratch::{Vectors, with_vectors};
use super::{Factored, Tally};
use crate::api::observer::check_cancelled;
use crate::{Accuracy, Error, Observer};

/// The entries of matrices that one task passes over. That takes some tens of microseconds.
const TASK_ENTRIES: usize = 1 << 16;
/// What a vector costs whatever its length, in entries.
const VECTOR_OVERHEAD: usize = 32;
/// Fewer tasks than this are over before another thread has woken.
const FEWEST_SHARED_TASKS: usize = 3;

/// Where the values of a stack of B's or of X's lie.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    system_step: usize,
    column_step: usize,
    row_step: usize,
    is_complex: bool,
}

impl Layout {
    /// For matrices that lie one after another.
    pub(crate) fn new(rows: usize, columns: usize, order: Order, is_complex: bool) -> Self {
        let parts = 1 + usize::from(is_complex);
        let (row_step, column_step) = if order == Order::RowMajor { (columns, 1) } else { (1, rows) };
        Self {
            system_step: rows * columns * parts,
            column_step: column_step * parts,
            row_step: row_step * parts,
            is_complex,
        }
    }

    /// For one matrix that serves every system.
    pub(crate) fn repeated(self) -> Self {
        Self { system_step: 0, ..self }
    }
}

/// One vector of one system.
#[derive(Clone, Copy, Debug, Default)]
struct Member {
    system: usize,
    vector: usize,
}

/// The right-hand sides of some systems, and what is wanted of their solutions.
pub(crate) struct Sides<'a> {
    pub(crate) shape: Shape,
    pub(crate) b: &'a [f64],
    pub(crate) b_layout: Layout,
    pub(crate) x_layout: Layout,
    /// The columns of each B.
    pub(crate) columns: usize,
    pub(crate) accuracy: Accuracy,
    pub(crate) wants_reports: bool,
    pub(crate) observer: &'a dyn Observer,
}

impl Sides<'_> {
    /// The vectors of each system.
    pub(crate) fn vectors_in_each(&self) -> usize {
        if self.has_parts_as_vectors() { 2 * self.columns } else { self.columns }
    }

    /// The values that one vector takes in X.
    pub(crate) fn vector_len(&self) -> usize {
        self.shape.n() * self.shape.parts()
    }

    /// The vectors that make a task worth its overhead.
    pub(crate) fn vectors_in_a_task(&self) -> usize {
        TASK_ENTRIES.div_ceil(self.vector_len().pow(2) + VECTOR_OVERHEAD)
    }

    /// Solves for the `vectors` of whole systems that share the one matrix in `factored`, on the threads of `team`.
    /// `x` holds just their solutions.
    pub(crate) fn solve_shared(
        &self,
        team: &Team,
        factored: &Factored,
        vectors: Range<usize>,
        x: &mut [f64],
        tally: &mut Tally,
    ) -> Result<(), Error> {
        // A task has whole groups of eight vectors, so it groups them as one thread would, and a run of X to itself.
        let in_each = self.vectors_in_each();
        let are_columns_runs =
            vectors.len() == in_each && self.x_layout.row_step <= self.x_layout.column_step;
        let granule = if are_columns_runs { LANES } else { LANES * in_each };
        let in_a_task = self.vectors_in_a_task().next_multiple_of(granule);
        if vectors.len() < FEWEST_SHARED_TASKS * in_a_task {
            return with_vectors(|scratch| self.solve_run(factored, vectors, x, scratch, tally));
        }
        let tasks = vectors.clone().step_by(in_a_task).zip(x.chunks_mut(in_a_task * self.vector_len()));
        let tallies = team.map(tasks, |(first, x)| {
            check_cancelled(self.observer)?;
            let own = first..vectors.end.min(first + in_a_task);
            let mut tally = Tally::default();
            with_vectors(|scratch| self.solve_run(factored, own, x, scratch, &mut tally))?;
            Ok::<_, Error>(tally)
        });
        for own in tallies {
            tally.append(own?);
        }
        Ok(())
    }

    /// Solves for a run of `vectors` that share the one matrix in `factored`. `x` holds just their solutions.
    pub(crate) fn solve_run(
        &self,
        factored: &Factored,
        vectors: Range<usize>,
        x: &mut [f64],
        scratch: &mut Vectors,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        let in_each = self.vectors_in_each();
        let origin = vectors.start * self.vector_len();
        let mut next = Member { system: vectors.start / in_each, vector: vectors.start % in_each };
        let mut until_check = self.vectors_in_a_task();
        for first in vectors.clone().step_by(LANES) {
            let mut members = [Member::default(); LANES];
            let members = &mut members[..(vectors.end - first).min(LANES)];
            for member in members.iter_mut() {
                *member = next;
                next.vector += 1;
                if next.vector == in_each {
                    next = Member { system: next.system + 1, vector: 0 };
                }
            }
            self.solve_group(factored, members, x, origin, scratch, tally);
            until_check = until_check.saturating_sub(LANES);
            if until_check == 0 {
                check_cancelled(self.observer)?;
                until_check = self.vectors_in_a_task();
            }
        }
        Ok(())
    }

    /// Solves the `systems` of the matrices in lockstep in `factored`, each of which has `sharers` of them in a row.
    /// `x` holds just their solutions.
    pub(crate) fn solve_in_lockstep(
        &self,
        factored: &Factored,
        systems: Range<usize>,
        sharers: usize,
        x: &mut [f64],
        scratch: &mut Vectors,
        tally: &mut Tally,
    ) {
        let origin = systems.start * self.x_layout.system_step;
        let mut members = [Member::default(); LANES];
        let members = &mut members[..systems.len() / sharers];
        for sharer in 0..sharers {
            for vector in 0..self.vectors_in_each() {
                for (lane, member) in members.iter_mut().enumerate() {
                    *member = Member { system: systems.start + lane * sharers + sharer, vector };
                }
                self.solve_group(factored, members, x, origin, scratch, tally);
            }
        }
    }

    /// Solves for one of the `members` in each lane. `x` starts at this `origin` among the values of all X's.
    fn solve_group(
        &self,
        factored: &Factored,
        members: &[Member],
        x: &mut [f64],
        origin: usize,
        scratch: &mut Vectors,
        tally: &mut Tally,
    ) {
        let mut accepted = 0;
        if factored.is_any_good() {
            scratch.b.read(self.shape, self.b, &self.places(self.b_layout, members, 0));
            let refined = factored.refine(scratch, self.accuracy);
            accepted = refined.accepted;
            scratch.y.unscale_solutions(&factored.factors);
            scratch.y.write(self.shape, x, &self.places(self.x_layout, members, origin));
            if self.wants_reports {
                for (member, quality) in members.iter().zip(factored.qualities(&refined, scratch)) {
                    tally.accept(member.system, quality);
                }
            }
        }
        if accepted != first_lanes(members.len()) {
            for (lane, member) in members.iter().enumerate() {
                if !has_lane(accepted, lane) {
                    tally.decline(member.system);
                }
            }
        }
    }

    fn places(&self, layout: Layout, members: &[Member], origin: usize) -> Places {
        let part_bits = usize::from(self.has_parts_as_vectors());
        let starts = std::array::from_fn(|lane| {
            let Member { system, vector } = members[lane.min(members.len() - 1)];
            let column = vector >> part_bits;
            system * layout.system_step + column * layout.column_step + (vector & part_bits) - origin
        });
        let is_complex = layout.is_complex && self.shape.is_complex();
        Places { count: members.len(), starts, step: layout.row_step, is_complex }
    }

    fn has_parts_as_vectors(&self) -> bool {
        self.b_layout.is_complex && !self.shape.is_complex()
    }
}
