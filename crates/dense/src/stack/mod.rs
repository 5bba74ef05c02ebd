//! Stacks of systems. The direct path takes all that it can, and the general solver takes those that it declines.

mod direct;
mod general;

use std::time::Instant;

use halfstep_gpu::Gpu;
use halfstep_kernels::{DefaultFloatMode, Machine, Matrix, memory};

use self::general::{General, Outcomes};
use crate::api::solver::check_square;
use crate::small::{self, Tally};
use crate::{Error, Observer, Report, Settings, Stack, StackOptions, StackSolution};

/// Up to this order, threads share out the matrices instead of working on each together.
pub(crate) const LARGEST_SIDE_BY_SIDE: usize = 256;

/// Two stacks whose shapes fit, as numbered systems.
#[derive(Clone, Copy)]
pub(crate) struct Systems<'a> {
    a: &'a Stack<'a>,
    b: &'a Stack<'a>,
    count: usize,
    /// The systems in a row that have the same A.
    sharers: usize,
}

impl<'a> Systems<'a> {
    pub(crate) fn new(a: &'a Stack<'a>, b: &'a Stack<'a>) -> Result<Self, Error> {
        let n = a.rows();
        check_square(n, a.columns())?;
        if b.rows() != n {
            return Err(Error::RightHandSide { n, rows: b.rows(), columns: b.columns() });
        }
        let count = if b.count() == 1 { a.count() } else { b.count() };
        if !count.is_multiple_of(a.count()) {
            return Err(Error::StackCounts { matrices: a.count(), sides: b.count() });
        }
        Ok(Self { a, b, count, sharers: count / a.count().max(1) })
    }

    pub(crate) fn solve(
        self,
        settings: Settings,
        machine: &Machine,
        gpu: Option<&Gpu>,
        options: StackOptions,
        observer: &dyn Observer,
    ) -> Result<StackSolution, Error> {
        let _mode = DefaultFloatMode::enter();
        let start = Instant::now();
        let mut x = memory::zeros(self.count, self.x_len())?;
        let tally = match small::shape_for(settings, machine.cpu, self.a.rows(), self.a.is_complex()) {
            Some(shape) if !x.is_empty() && gpu.is_none() => {
                direct::solve(self, shape, settings, machine, options, observer, &mut x)?
            }
            _ => Tally { declined: (0..self.count).collect(), qualities: Vec::new() },
        };
        let seconds_for_each = start.elapsed().as_secs_f64() / self.count as f64;
        let general = General { systems: self, settings, machine, gpu, options, observer };
        let Outcomes { mut reports, failures, warnings } = general.solve(&tally.declined, &mut x)?;

        for &(system, quality) in &tally.qualities {
            if tally.declined.binary_search(&system).is_err() {
                let shape = (self.b.rows(), self.b.columns());
                reports.push((system, Ok(quality.report(settings, machine, shape, seconds_for_each))));
            }
        }
        let x = self.b.like(x, self.count, self.is_complex());
        Ok(StackSolution { x, reports: in_order(reports), failures, warnings })
    }

    fn is_complex(self) -> bool {
        self.a.is_complex() || self.b.is_complex()
    }

    /// The values in each X.
    fn x_len(self) -> usize {
        self.b.rows() * self.b.columns() * (1 + usize::from(self.is_complex()))
    }

    fn b_of(self, system: usize) -> Matrix<'a> {
        self.b.matrix(if self.b.count() == 1 { 0 } else { system })
    }
}

fn in_order(mut reports: Vec<(usize, Result<Report, Error>)>) -> Vec<Result<Report, Error>> {
    reports.sort_by_key(|&(system, _)| system);
    reports.into_iter().map(|(_, report)| report).collect()
}
