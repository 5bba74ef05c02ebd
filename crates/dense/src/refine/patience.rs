//! When to stop refining with factors that converge too slowly. It looks at residuals, never at a clock.

/// No factors get more steps than this.
const MOST_STEPS: usize = 300;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    /// Steps before any judgement. GMRES often stays level at first, while it finds the few directions in which
    /// the factors are worst.
    pub(crate) grace: usize,
    /// The most further steps that are worth taking.
    pub(crate) worth: f64,
}

impl Patience {
    /// For factors that the user asked for, or after which there are no others.
    pub(crate) const FULL: Self = Self { grace: 50, worth: 200.0 };

    /// `history` holds the digits that were still missing, before the first step and after each.
    pub(super) fn has_run_out(self, history: &[f64]) -> bool {
        let steps = history.len() - 1;
        if steps < self.grace.max(1) {
            return false;
        }
        let window = (steps / 4).max(2).min(steps);
        let gain = (history[steps - window] - history[steps]) / window as f64;
        steps >= MOST_STEPS || history[steps] > gain * self.worth
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_start_is_forgiven_but_slow_progress_is_not() {
        let patience = Patience { grace: 4, worth: 20.0 };
        assert!(!patience.has_run_out(&[12.0, 12.0, 12.0, 12.0]));
        assert!(!patience.has_run_out(&[12.0, 12.0, 12.0, 11.5, 10.5]));
        assert!(patience.has_run_out(&[12.0, 11.8, 11.6, 11.4, 11.2]));
        // The same rate, with little left to do.
        assert!(!patience.has_run_out(&[2.0, 1.8, 1.6, 1.4, 1.2]));
    }
}
