//! What the direct path records of its systems, and the reports that follow from that.

use halfstep_gpu::Usage;
use halfstep_kernels::{Machine, Precision};

use crate::{Attempt, Method, Outcome, Panels, Report, Settings};

/// The figures of a solution that was accepted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quality {
    pub(super) method: Method,
    pub(super) rcond: f64,
    pub(super) corrections: usize,
    pub(super) backward_error: f64,
    pub(super) error_estimate: f64,
}

impl Quality {
    /// The worse of each figure, for two columns of one system.
    pub(super) fn worst(self, other: Self) -> Self {
        Self {
            corrections: self.corrections.max(other.corrections),
            backward_error: self.backward_error.max(other.backward_error),
            error_estimate: self.error_estimate.max(other.error_estimate),
            ..self
        }
    }

    /// The report on a B of this `shape`, which took so many `seconds`.
    pub(crate) fn report(
        self,
        settings: Settings,
        machine: &Machine,
        shape: (usize, usize),
        seconds: f64,
    ) -> Report {
        let (n, right_hand_sides) = shape;
        let precision = Precision::F64;
        let factorization = self.method;
        let iterations = self.corrections;
        Report {
            n,
            right_hand_sides,
            precision,
            panels: Panels::all_in(precision, n.div_ceil(settings.block_for(n))),
            factorization,
            attempts: vec![Attempt {
                precision,
                factorization,
                outcome: Outcome::Solved,
                iterations,
                seconds,
            }],
            iterations,
            backward_error: self.backward_error,
            error_estimate: self.error_estimate,
            rcond: self.rcond,
            verified: true,
            warnings: Vec::new(),
            isa: machine.cpu.isa(),
            threads: machine.team.size(),
            usage: Usage::CPU,
            seconds,
        }
    }
}

/// What became of some systems, by their numbers. A system may be listed more than once, and in both lists.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) declined: Vec<usize>,
    /// Empty unless reports are wanted.
    pub(crate) qualities: Vec<(usize, Quality)>,
}

impl Tally {
    pub(super) fn decline(&mut self, system: usize) {
        if self.declined.last() != Some(&system) {
            self.declined.push(system);
        }
    }

    pub(super) fn accept(&mut self, system: usize, quality: Quality) {
        match self.qualities.last_mut() {
            Some((last, so_far)) if *last == system => *so_far = so_far.worst(quality),
            _ => self.qualities.push((system, quality)),
        }
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.declined.append(&mut other.declined);
        self.qualities.append(&mut other.qualities);
    }

    /// Puts both lists in order, with each system once in each.
    pub(crate) fn sort(&mut self) {
        self.declined.sort_unstable();
        self.declined.dedup();
        self.qualities.sort_unstable_by_key(|&(system, _)| system);
        self.qualities.dedup_by(|(system, quality), (kept_system, kept)| {
            if system == kept_system {
                *kept = kept.worst(*quality);
            }
            system == kept_system
        });
    }
}
