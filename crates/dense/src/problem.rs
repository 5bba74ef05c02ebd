//! One call of the solver on a matrix of a known type: Cholesky's factors where they may exist, and then LU.

use std::sync::{Arc, OnceLock};

use halfstep_kernels::{Machine, MatRef, Wide, vector};

use crate::batches::{Batches, Tally};
use crate::equilibrate::Equilibration;
use crate::hermitian::Hermitian;
use crate::job::{Ending, Job, Proven};
use crate::layout::Share;
use crate::system::System;
use crate::{Assume, Attempt, Error, Method, Observer, Settings};

/// Flops that are over before a second thread has woken.
const SERIAL_FLOPS: f64 = 1e7;

/// What the scans of a matrix have found. Each is made when it is first needed.
#[derive(Debug, Default)]
pub(crate) struct Scans {
    hermitian: OnceLock<Option<Hermitian>>,
    general: OnceLock<Equilibration>,
    /// Of the transpose, with the scales of `general`.
    transposed: OnceLock<Equilibration>,
}

impl Scans {
    /// Whether factors of the matrix can serve for its transpose. Extreme scales work only in their own order.
    pub(crate) fn can_transpose(&self) -> bool {
        self.general.get().is_none_or(|found| found.scaling.is_moderate())
    }
}

pub(crate) struct Problem<'a, W> {
    pub(crate) machine: &'a Machine,
    pub(crate) settings: &'a Settings,
    pub(crate) a: Share<'a, W>,
    pub(crate) scans: &'a Scans,
    /// Whether the system is Aᵀ·X = B. Only on one rank.
    pub(crate) is_transposed: bool,
    /// Whether to fail instead of making `f64` factors.
    pub(crate) stays_narrow: bool,
    pub(crate) observer: &'a dyn Observer,
}

/// How X was found.
pub(crate) struct Solved {
    pub(crate) proven: Arc<Proven>,
    pub(crate) tally: Tally,
    pub(crate) attempts: Vec<Attempt>,
}

impl<W: Wide> Problem<'_, W> {
    /// Writes the column-major `x`, with `existing` factors if they serve.
    pub(crate) fn solve(
        &self,
        b: MatRef<'_, W>,
        x: &mut [W],
        existing: Option<Arc<Proven>>,
    ) -> Result<Solved, Error> {
        let Self { settings, observer, is_transposed, stays_narrow, .. } = *self;
        let n = b.rows() as f64;
        let flops = (n * W::PARTS as f64).powi(2) * (2.0 / 3.0 * n + 4.0 * b.columns() as f64);
        let machine = self.machine.parallel_if(flops >= SERIAL_FLOPS);
        let (a, mut attempts) = (if is_transposed { self.a.transposed() } else { self.a }, Vec::new());
        let mut run = |method, (found, asymmetry): (&Equilibration, _), existing, first| {
            tracing::debug!("scanned the matrix for {method}");
            check_finite(&machine, b)?;
            if found.scaling.has_empty_line && !settings.force {
                return Err(Error::Singular { rcond: 0.0 });
            }
            let system = System::new(&machine, a, found).transposed_if(is_transposed);
            let batches = Batches { system: &system, observer, b, x };
            let attempts = &mut attempts;
            Job { options: settings, method, asymmetry, stays_narrow, batches, attempts }.run(existing, first)
        };

        let (mut existing, mut first) = (existing, settings.precision);
        let has_lu = existing.as_ref().is_some_and(|proven| proven.factors.method == Method::Lu);
        if let Some(Hermitian { equilibration, asymmetry }) = self.hermitian(&machine)?.filter(|_| !has_lu) {
            match run(Method::Cholesky, (equilibration, *asymmetry), existing.take(), first)? {
                Ending::Solved(proven, tally) => return Ok(Solved { proven, tally, attempts }),
                Ending::NeedsLu(precision) => first = Some(precision),
            }
        }
        match run(Method::Lu, (self.general(&machine)?, 0.0), existing, first)? {
            Ending::Solved(proven, tally) => Ok(Solved { proven, tally, attempts }),
            Ending::NeedsLu(_) => unreachable!("this was LU"),
        }
    }

    fn hermitian(&self, machine: &Machine) -> Result<Option<&Hermitian>, Error> {
        let scan = || match self.settings.assume {
            Assume::General => Ok(None),
            Assume::PositiveDefinite => Hermitian::new(machine, self.a).map(Some),
            Assume::Auto => match Hermitian::new(machine, self.a) {
                Err(Error::NotPositiveDefinite { .. }) => Ok(None),
                other => other.map(Some),
            },
        };
        once(&self.scans.hermitian, scan).map(Option::as_ref)
    }

    fn general(&self, machine: &Machine) -> Result<&Equilibration, Error> {
        let found = once(&self.scans.general, || Equilibration::new(machine, self.a))?;
        if !self.is_transposed {
            return Ok(found);
        }
        once(&self.scans.transposed, || match found.scaling.is_moderate() {
            true => {
                Equilibration::measure(machine, self.a.transposed(), found.scaling.clone().transposed(), None)
            }
            false => Equilibration::new(machine, self.a.transposed()),
        })
    }
}

fn once<T>(cell: &OnceLock<T>, scan: impl FnOnce() -> Result<T, Error>) -> Result<&T, Error> {
    if let Some(found) = cell.get() {
        return Ok(found);
    }
    let found = scan()?;
    Ok(cell.get_or_init(|| found))
}

fn check_finite<W: Wide>(machine: &Machine, b: MatRef<'_, W>) -> Result<(), Error> {
    for (index, line) in b.lines().enumerate() {
        if !vector::largest(machine.cpu, line).is_finite() {
            let parts = line.iter().enumerate().flat_map(|(at, entry)| entry.parts().map(|part| (at, part)));
            let (at, value) = parts.into_iter().find(|(_, part)| !part.is_finite()).unwrap_or_default();
            let (row, column) = b.order().entry(index * line.len() + at, b.rows(), b.columns());
            return Err(Error::NotFinite { matrix: "b", row, column, value });
        }
    }
    Ok(())
}
