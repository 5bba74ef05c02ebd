//! Conjugate gradients for one right-hand side, in a form that takes every gradient fresh from A.
//!
//! The gradient of a point y is g = (right-hand side) − G·y. Each step evaluates it at the *trial point*, which is the
//! base plus the whole direction. The difference of two gradients is G times the direction, which gives the best length
//! of the step. Good factors make that length nearly one, so the trial point is nearly the best. The pass that
//! advances the iteration thus also verifies its last result, and no rounding builds up in a recurrence.

use halfstep_kernels::{Cpu, Wide, vector};

/// A length of the step outside these bounds comes from rounding, and the iteration starts again at the trial point.
const SHORTEST_STEP: f64 = 0.1;
const LONGEST_STEP: f64 = 1e6;

/// The gradient of a point, and the correction that the factors make of it.
#[derive(Clone)]
pub(super) struct Slope<W> {
    pub(super) gradient: Vec<W>,
    pub(super) correction: Vec<W>,
}

/// The state between two passes.
pub(super) struct Search<W> {
    /// The slope of the base, and the direction from there to the trial point.
    last: Option<(Slope<W>, Vec<W>)>,
    /// The longest step so far. The factors' corrections can be too short by about this much.
    pub(super) longest_step: f64,
}

impl<W: Wide> Search<W> {
    pub(super) fn new() -> Self {
        Self { last: None, longest_step: 1.0 }
    }

    /// The change from the trial point, whose slope is `trial`, to the next one.
    pub(super) fn advance(&mut self, cpu: Cpu, trial: Slope<W>) -> Vec<W> {
        let Some((mut base, direction)) = self.last.take() else {
            return self.restart(trial);
        };
        let mut image = base.gradient.clone();
        vector::add_multiple(cpu, &mut image, -W::ONE, &trial.gradient);
        let curvature = vector::dot(cpu, &direction, &image).to_f64();
        let step = vector::dot(cpu, &direction, &base.gradient).to_f64() / curvature;
        if curvature <= 0.0 || !(SHORTEST_STEP..=LONGEST_STEP).contains(&step) {
            return self.restart(trial);
        }
        self.longest_step = self.longest_step.max(step);

        move_towards(&mut base.gradient, &trial.gradient, step);
        move_towards(&mut base.correction, &trial.correction, step);
        let overlap = vector::dot(cpu, &image, &base.correction).times(-1.0 / curvature);
        let mut next_direction = base.correction.clone();
        vector::add_multiple(cpu, &mut next_direction, overlap, &direction);

        let mut change = next_direction.clone();
        vector::add_multiple(cpu, &mut change, W::from_f64(step - 1.0), &direction);
        self.last = Some((base, next_direction));
        change
    }

    fn restart(&mut self, base: Slope<W>) -> Vec<W> {
        let direction = base.correction.clone();
        self.last = Some((base, direction.clone()));
        direction
    }
}

/// `base` ← `base` + `step`·(`trial` − `base`), in a form that keeps the digits of a small `trial`.
fn move_towards<W: Wide>(base: &mut [W], trial: &[W], step: f64) {
    for (base, trial) in base.iter_mut().zip(trial) {
        *base = base.times(1.0 - step) + trial.times(step);
    }
}
