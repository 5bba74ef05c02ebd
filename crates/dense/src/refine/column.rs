//! One right-hand side during refinement: its best solution, the verdict on that, and its open cycle.

use halfstep_kernels::{Cpu, Wide, vector};

use super::gmres::Gmres;
use crate::ROUNDOFF;
use crate::condition::{PROBE_RESIDUAL, Probe};
use crate::system::{Errors, System};

/// The error that a cycle aims at: about what rounding x alone leaves, and well inside what passes.
const AIM: f64 = 2.0 * ROUNDOFF;

/// The largest backward error that counts as solved.
pub(crate) fn error_limit(n: usize) -> f64 {
    (n as f64).sqrt().max(4.0) * ROUNDOFF
}

struct Cycle<W> {
    gmres: Gmres<W>,
    /// The 2-norm of the residual at which the cycle ends.
    aim: f64,
    /// Whether it started from zero instead of from the best solution.
    from_zero: bool,
}

pub(crate) struct Column<W> {
    b: Vec<W>,
    /// The power of two between this column and the user's, or `None` for the probe.
    shift: Option<i32>,
    /// The best solution so far.
    pub(crate) y: Vec<W>,
    pub(crate) errors: Errors,
    residual_norm: f64,
    /// Whether a fresh residual has verified `y`.
    pub(crate) passed: bool,
    /// The ∞-norm of what the factors gave before any refinement.
    pub(crate) unrefined: f64,
    /// Whether x overflowed or underflowed.
    pub(crate) left_range: bool,
    /// Whether the probe has met a direction in which a Hermitian Â is not positive.
    pub(crate) curves_down: bool,
    cycle: Option<Cycle<W>>,
}

impl<W: Wide> Column<W> {
    /// A finite right-hand side of the system as given.
    pub(crate) fn given(system: &System<'_, W>, mut b: Vec<W>) -> Self {
        let shift = system.scale_right_hand_side(&mut b);
        Self::new(b, Some(shift))
    }

    pub(crate) fn probe(probe: &Probe<W>) -> Self {
        Self::new(probe.b.clone(), None)
    }

    fn new(b: Vec<W>, shift: Option<i32>) -> Self {
        let (errors, residual_norm) = (Errors::UNKNOWN, f64::INFINITY);
        Self {
            b,
            shift,
            y: Vec::new(),
            errors,
            residual_norm,
            passed: false,
            unrefined: 0.0,
            left_range: false,
            curves_down: false,
            cycle: None,
        }
    }

    /// Writes the solution of the system as given.
    pub(crate) fn write_solution(&self, system: &System<'_, W>, x: &mut [W]) {
        x.copy_from_slice(&self.y);
        system.unscale_solution(x, self.shift.unwrap_or(0));
    }

    /// The share of ‖b‖₂ that the residual still has.
    pub(crate) fn remaining(&self, cpu: Cpu) -> f64 {
        let residual = self.cycle.as_ref().map_or(self.residual_norm, |cycle| cycle.gmres.residual());
        (residual / vector::norm(cpu, &self.b)).min(1.0)
    }

    pub(super) fn b(&self) -> &[W] {
        &self.b
    }

    /// Rounds a candidate as returning it would.
    pub(super) fn round(&mut self, system: &System<'_, W>, y: &mut [W]) {
        self.left_range |= self.shift.is_some_and(|shift| system.round_like_solution(y, shift));
    }

    /// Keeps the candidate `y` if it is better than the last, and opens a cycle if it could be better still.
    pub(super) fn judge(&mut self, system: &System<'_, W>, y: &[W], residual: &[W]) {
        let (cpu, limit) = (system.machine.cpu, error_limit(system.n()));
        let (errors, norm) = (system.errors(y, residual), vector::norm(cpu, residual));
        let (is_probe, is_first) = (self.shift.is_none(), self.y.is_empty());
        let passes = if is_probe { norm <= PROBE_RESIDUAL } else { errors.backward <= limit };
        let is_better = match self.passed {
            true => passes && errors.by_rows < 0.5 * self.errors.by_rows,
            false => passes || norm < 0.9 * self.residual_norm && errors.backward.is_finite(),
        };
        if is_first {
            self.unrefined = vector::largest(cpu, y);
        }
        if is_better || is_first {
            (self.y, self.errors, self.residual_norm, self.passed) = (y.to_vec(), errors, norm, passes);
        }
        if !is_better || passes && (is_probe || errors.by_rows <= 2.0 * limit) {
            return;
        }

        // The cap keeps an x that is wrong by many orders from setting an aim beyond any use.
        let aim = if is_probe { PROBE_RESIDUAL / 4.0 } else { norm * AIM / errors.by_rows.min(1.0) };
        // A first solve that missed badly is no place to start from, but it still serves as the first direction.
        let b_norm = vector::norm(cpu, &self.b);
        let from_zero = is_first && !passes && norm > 0.1 * b_norm;
        let mut gmres = Gmres::new(cpu, if from_zero { &self.b } else { residual });
        if from_zero {
            let direction: Vec<W> = y.iter().map(|y| y.over(W::from_f64(b_norm))).collect();
            let lowered: Vec<W> =
                residual.iter().zip(&self.b).map(|(&r, &b)| (r - b).over(W::from_f64(b_norm))).collect();
            gmres.step(&direction, &lowered);
        }
        self.cycle = Some(Cycle { gmres, aim, from_zero });
    }

    pub(super) fn is_open(&self) -> bool {
        self.cycle.is_some()
    }

    /// The next vector of the cycle, while that has not reached its aim.
    pub(super) fn next(&self) -> Option<&[W]> {
        self.cycle.as_ref().filter(|cycle| cycle.gmres.residual() > cycle.aim)?.gmres.next()
    }

    /// See [`Gmres::step`].
    pub(super) fn step(&mut self, direction: &[W], lowered: &[W]) {
        self.cycle.iter_mut().for_each(|cycle| cycle.gmres.step(direction, lowered));
    }

    /// Writes the cycle's candidate into `y`, which holds zeros.
    pub(super) fn close_cycle(&mut self, y: &mut [W]) {
        let Some(cycle) = self.cycle.take() else { return };
        if !cycle.from_zero {
            y.copy_from_slice(&self.y);
        }
        self.curves_down |= self.shift.is_none() && !cycle.gmres.has_positive_curvature();
        cycle.gmres.correct(y);
    }

    pub(super) fn missing_digits(&self) -> f64 {
        self.cycle.as_ref().map_or(0.0, |cycle| libm::log10(cycle.gmres.residual() / cycle.aim))
    }
}
