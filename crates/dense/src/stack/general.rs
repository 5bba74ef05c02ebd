//! Takes systems of a stack through the general solver, and records their errors and warnings.

use std::sync::atomic::{AtomicUsize, Ordering};

use halfstep_comm::Grid;
use halfstep_gpu::Gpu;
use halfstep_kernels::{Machine, Matrix, Order, Team, memory};

use super::{LARGEST_SIDE_BY_SIDE, Systems};
use crate::api::observer::check_cancelled;
use crate::{
    Affected, Error, Factorization, Observer, OnFailure, Report, Settings, Solution, Solver, StackOptions,
    Transpose,
};

/// The matrices that are shared out at a time. It bounds the outcomes that wait to be merged.
const ROUND: usize = 1024;
/// The most values of B that are copied side by side for one solve.
const BATCH_VALUES: usize = 1 << 21;

/// What is to be said of some systems.
#[derive(Default)]
pub(super) struct Outcomes {
    /// Each with the number of its system. Empty unless reports are wanted.
    pub(super) reports: Vec<(usize, Result<Report, Error>)>,
    pub(super) failures: Option<Affected>,
    pub(super) warnings: Option<Affected>,
}

impl Outcomes {
    /// Adds those of `later` systems.
    fn append(&mut self, mut later: Self) {
        self.reports.append(&mut later.reports);
        for (own, later) in [(&mut self.failures, later.failures), (&mut self.warnings, later.warnings)] {
            match (own.as_mut(), later) {
                (Some(own), Some(later)) => own.count += later.count,
                (None, later) => *own = later,
                (Some(_), None) => {}
            }
        }
    }
}

pub(super) struct General<'a> {
    pub(super) systems: Systems<'a>,
    pub(super) settings: Settings,
    pub(super) machine: &'a Machine,
    pub(super) gpu: Option<&'a Gpu>,
    pub(super) options: StackOptions,
    pub(super) observer: &'a dyn Observer,
}

impl General<'_> {
    /// Solves the `chosen` systems, which are in order, into their places in `x`.
    pub(super) fn solve(&self, chosen: &[usize], mut x: &mut [f64]) -> Result<Outcomes, Error> {
        let sharers = self.systems.sharers;
        let groups = chosen.chunk_by(|first, second| first / sharers == second / sharers);
        let is_side_by_side =
            self.systems.a.rows() <= LARGEST_SIDE_BY_SIDE && groups.clone().nth(1).is_some();
        let team = if is_side_by_side { &self.machine.team } else { &Team::SERIAL };
        let solver = Solver::on_device(self.settings, self.machine.parallel_if(!is_side_by_side));
        let solver = solver.gpu(self.gpu.cloned());

        let mut passed = 0;
        let x_len = self.systems.x_len();
        let mut tasks = groups.map(|group| {
            let end = group[group.len() - 1] + 1;
            let up_to_end = x.split_off_mut(..(end - passed) * x_len).expect("each system has an X");
            let own = &mut up_to_end[(group[0] - passed) * x_len..];
            passed = end;
            (group, own)
        });
        let first_stopped = AtomicUsize::new(usize::MAX);
        let mut outcomes = Outcomes::default();
        loop {
            let results = team.map(tasks.by_ref().take(ROUND), |(group, x)| {
                let mut own = Group {
                    general: self,
                    solver: &solver,
                    first: group[0],
                    x,
                    outcomes: Outcomes::default(),
                };
                if group[0] < first_stopped.load(Ordering::Relaxed) {
                    own.solve(group)
                        .inspect_err(|_| _ = first_stopped.fetch_min(group[0], Ordering::Relaxed))?;
                }
                Ok::<_, Error>(own.outcomes)
            });
            if results.is_empty() {
                return Ok(outcomes);
            }
            for result in results {
                outcomes.append(result?);
            }
        }
    }
}

/// Systems that have the same A.
struct Group<'a> {
    general: &'a General<'a>,
    solver: &'a Solver,
    /// The number of the first system.
    first: usize,
    /// The X's from the first system's to the last one's.
    x: &'a mut [f64],
    outcomes: Outcomes,
}

impl Group<'_> {
    fn solve(&mut self, members: &[usize]) -> Result<(), Error> {
        let General { systems, observer, .. } = *self.general;
        check_cancelled(observer)?;
        let a = systems.a.matrix(self.first / systems.sharers);
        if let [system] = *members {
            let result = self.solver.factor_and_solve_on(Grid::ALONE, a, &systems.b_of(system), observer);
            return self.record(system, result.map(|(_, solution)| solution));
        }
        let factorization = match self.solver.factor_observed(a, observer) {
            Ok(factorization) => factorization,
            Err(error) => {
                for &system in members {
                    match error.copy_if_fault_of_values() {
                        Some(copy) => self.record_failure(system, copy)?,
                        None => return Err(error),
                    }
                }
                return Ok(());
            }
        };
        for batch in members.chunks((BATCH_VALUES / systems.x_len().max(1)).max(1)) {
            self.solve_batch(&factorization, batch)?;
        }
        Ok(())
    }

    /// Solves the `batch` in one call. If a B in it may be at fault for an error or a warning, halves it.
    fn solve_batch(&mut self, factorization: &Factorization<'_>, batch: &[usize]) -> Result<(), Error> {
        let General { systems, observer, .. } = *self.general;
        if let [system] = *batch {
            return self.record(
                system,
                factorization.solve_observed(&systems.b_of(system), Transpose::No, observer),
            );
        }
        match factorization.solve_observed(&self.side_by_side(batch)?, Transpose::No, observer) {
            Ok(Solution { x, mut report })
                if report.warnings.is_empty() || !factorization.report().warnings.is_empty() =>
            {
                report.right_hand_sides = systems.b.columns();
                for (index, &system) in batch.iter().enumerate() {
                    let own = &x.values()[index * systems.x_len()..][..systems.x_len()];
                    self.record_solution(system, own, &report);
                }
                Ok(())
            }
            Err(error) if !error.is_fault_of_values() => Err(error),
            _ => {
                let (first, second) = batch.split_at(batch.len() / 2);
                self.solve_batch(factorization, first)?;
                self.solve_batch(factorization, second)
            }
        }
    }

    /// The B's of the `batch` as one column-major matrix.
    fn side_by_side(&self, batch: &[usize]) -> Result<Matrix<'static>, Error> {
        let General { systems, machine, .. } = *self.general;
        let b = systems.b;
        let len = b.values_in_each();
        let mut values = memory::zeros(batch.len(), len)?;
        for (index, &system) in batch.iter().enumerate() {
            systems.b_of(system).transposed().copy_by_rows(machine.cpu, &mut values[index * len..][..len]);
        }
        let shape = (b.rows(), batch.len() * b.columns());
        Ok(Matrix::from_parts(values, b.is_complex(), shape, Order::ColumnMajor)
            .expect("allocated in this shape"))
    }

    fn record(&mut self, system: usize, result: Result<Solution, Error>) -> Result<(), Error> {
        match result {
            Ok(solution) => self.record_solution(system, solution.x.values(), &solution.report),
            Err(error) => self.record_failure(system, error)?,
        }
        Ok(())
    }

    /// `x` is column-major.
    fn record_solution(&mut self, system: usize, x: &[f64], report: &Report) {
        let General { systems, machine, options, .. } = *self.general;
        let b = systems.b;
        if b.order() == Order::ColumnMajor {
            self.x_of(system).copy_from_slice(x);
        } else {
            let x = Matrix::from_parts(x, systems.is_complex(), (b.rows(), b.columns()), Order::ColumnMajor);
            x.expect("an X has the shape of its B").copy_by_rows(machine.cpu, self.x_of(system));
        }
        if !report.warnings.is_empty() {
            Affected::note(&mut self.outcomes.warnings, system, || report.warnings.join("; "));
        }
        if options.reports {
            let report = Report { threads: machine.team.size(), ..report.clone() };
            self.outcomes.reports.push((system, Ok(report)));
        }
    }

    /// Fails unless the stack survives this `error`.
    fn record_failure(&mut self, system: usize, error: Error) -> Result<(), Error> {
        let options = self.general.options;
        if !error.is_fault_of_values() {
            return Err(error);
        }
        if options.on_failure == OnFailure::Stop {
            return Err(Error::InStack { system, error: Box::new(error) });
        }
        self.x_of(system).fill(f64::NAN);
        Affected::note(&mut self.outcomes.failures, system, || error.to_string());
        if options.reports {
            self.outcomes.reports.push((system, Err(error)));
        }
        Ok(())
    }

    fn x_of(&mut self, system: usize) -> &mut [f64] {
        let len = self.general.systems.x_len();
        &mut self.x[(system - self.first) * len..][..len]
    }
}
