//! One right-hand side during refinement: its best solution so far, and its open cycle of GMRES.

use halfstep_kernels::{Cpu, Wide, vector};

use super::gmres::{Correction, Gmres};

/// A step is taken on trust only if its forecast is this many times below the cycle's aim.
const MARGIN_OF_FORECAST: f64 = 2.0;

/// Decides when one right-hand side is solved.
pub trait Criterion<W>: Send {
    /// Judges the candidate `x` for the right-hand side `b` by its fresh `residual`.
    fn judge(&mut self, b: &[W], x: &[W], residual: &[W]) -> Verdict;

    /// Changes a candidate as returning it would, before its residual is computed.
    fn round(&mut self, x: &mut [W]) {
        let _ = x;
    }

    /// Sees each cycle when it ends.
    fn inspect(&mut self, cycle: &Gmres<W>, correction: &Correction<W>) {
        let _ = (cycle, correction);
    }

    /// About ‖A·z − v‖₂ / ‖z‖₂, where the factors make z of v. If it is known, the cycle's last step may trust the
    /// factors and leave out its product with A, since a fresh residual follows anyway.
    fn mismatch(&self) -> Option<f64> {
        None
    }

    /// Offers a kept candidate. A criterion that takes it must sum such parts itself, for the column then starts again
    /// from zero, with the residual as its right-hand side. The sum is never rounded, so its residual has no floor.
    fn takes_part(&mut self, x: &[W]) -> bool {
        let _ = x;
        false
    }
}

/// What a [`Criterion`] makes of a candidate.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// Whether it replaces the best solution so far. The first candidate always must.
    pub is_kept: bool,
    /// Whether it counts as a solution.
    pub passes: bool,
    /// The cycle that should improve it, if it is kept and could be better still.
    pub next_cycle: Option<CyclePlan>,
}

/// Where a cycle of GMRES starts and ends.
#[derive(Clone, Copy, Debug)]
pub struct CyclePlan {
    /// The 2-norm of the residual at which it ends.
    pub aim: f64,
    /// Whether it starts from zero, with the candidate as its first direction, instead of from the candidate.
    pub from_zero: bool,
}

struct Cycle<W> {
    gmres: Gmres<W>,
    plan: CyclePlan,
}

/// A right-hand side with its solution.
pub struct Column<W, C: ?Sized> {
    /// The right-hand side.
    pub b: Vec<W>,
    /// The best solution so far.
    pub x: Vec<W>,
    /// Whether a fresh residual has verified `x`.
    pub has_passed: bool,
    cycle: Option<Cycle<W>>,
    /// Its judge, which may have kept more of what it saw.
    pub criterion: C,
}

/// A column with any criterion.
pub(super) type AnyColumn<'a, W> = Column<W, dyn Criterion<W> + 'a>;

impl<W: Wide, C: Criterion<W>> Column<W, C> {
    /// A right-hand side that has no solution yet.
    pub fn new(b: Vec<W>, criterion: C) -> Self {
        Self { b, x: Vec::new(), has_passed: false, cycle: None, criterion }
    }
}

impl<W: Wide, C: Criterion<W> + ?Sized> Column<W, C> {
    /// The 2-norm that the residual would have if the open cycle ended now.
    pub(super) fn residual_of_cycle(&self) -> Option<f64> {
        self.cycle.as_ref().map(|cycle| cycle.gmres.residual())
    }

    /// Has the candidate `x` judged, and acts on the verdict.
    pub(super) fn consider(&mut self, cpu: Cpu, x: &[W], residual: &[W]) {
        let verdict = self.criterion.judge(&self.b, x, residual);
        if verdict.is_kept {
            self.x = x.to_vec();
            self.has_passed = verdict.passes;
        }
        self.cycle = verdict.next_cycle.map(|plan| {
            let gmres = if plan.from_zero {
                self.cycle_from_zero(cpu, x, residual)
            } else {
                Gmres::new(cpu, residual)
            };
            Cycle { gmres, plan }
        });
        let starts_from_zero = verdict.next_cycle.is_some_and(|plan| plan.from_zero);
        if verdict.is_kept && !starts_from_zero && self.criterion.takes_part(x) {
            self.b.copy_from_slice(residual);
            self.x.fill(W::ZERO);
        }
    }

    /// `x` came from the factors applied to b, and its residual holds its product with A. That is a first step.
    fn cycle_from_zero(&self, cpu: Cpu, x: &[W], residual: &[W]) -> Gmres<W> {
        let b_norm = W::from_f64(vector::norm(cpu, &self.b));
        let direction: Vec<W> = x.iter().map(|entry| entry.over(b_norm)).collect();
        let negated_image: Vec<W> =
            residual.iter().zip(&self.b).map(|(&r, &b)| (r - b).over(b_norm)).collect();
        let mut gmres = Gmres::new(cpu, &self.b);
        gmres.step(&direction, &negated_image);
        gmres
    }

    pub(super) fn has_open_cycle(&self) -> bool {
        self.cycle.is_some()
    }

    /// The vector for the cycle's next step, while the cycle has not reached its aim.
    pub(super) fn next_vector(&self) -> Option<&[W]> {
        let Cycle { gmres, plan } = self.cycle.as_ref()?;
        if gmres.residual() > plan.aim { gmres.next_vector() } else { None }
    }

    /// See [`Gmres::step`].
    pub(super) fn step(&mut self, direction: &[W], negated_image: &[W]) {
        if let Some(cycle) = &mut self.cycle {
            cycle.gmres.step(direction, negated_image);
        }
    }

    /// Whether a step along `direction` should reach the cycle's aim, even if it is taken on trust.
    pub(super) fn can_end_with(&self, direction: &[W]) -> bool {
        let (Some(cycle), Some(mismatch)) = (&self.cycle, self.criterion.mismatch()) else { return false };
        MARGIN_OF_FORECAST * cycle.gmres.forecast(direction, mismatch) <= cycle.plan.aim
    }

    /// See [`Gmres::last_step`].
    pub(super) fn last_step(&mut self, direction: &[W]) {
        if let (Some(cycle), Some(mismatch)) = (&mut self.cycle, self.criterion.mismatch()) {
            cycle.gmres.last_step(direction, mismatch);
        }
    }

    /// Ends the cycle, and writes its candidate into `x`, which holds zeros.
    pub(super) fn close_cycle(&mut self, cpu: Cpu, x: &mut [W]) {
        let Some(Cycle { gmres, plan }) = self.cycle.take() else { return };
        if !plan.from_zero {
            x.copy_from_slice(&self.x);
        }
        let correction = gmres.correction();
        self.criterion.inspect(&gmres, &correction);
        vector::add_multiple(cpu, x, W::ONE, &correction.vector);
    }

    /// The decimal digits between the cycle's residual and its aim.
    pub(super) fn missing_digits(&self) -> f64 {
        self.cycle.as_ref().map_or(0.0, |cycle| libm::log10(cycle.gmres.residual() / cycle.plan.aim).max(0.0))
    }
}
