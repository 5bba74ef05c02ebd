//! When to stop refining with factors that converge too slowly. It looks at residuals, never at a clock.

/// How many steps of refinement some factors are worth.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// Steps before progress is judged. GMRES often stays level at first, while it finds the few directions in which
    /// the factors are worst.
    pub(crate) grace: usize,
    /// Refinement ends when the recent progress promises to need more further steps than this.
    pub(crate) worth: f64,
    /// It ends after so many steps in any case.
    pub(crate) most_steps: usize,
}

impl Patience {
    /// For factors that the user asked for, or after which there are no others.
    pub(crate) const FULL: Self = Self { grace: 50, worth: 200.0, most_steps: 300 };

    /// Takes up to so many steps, however little they gain.
    pub fn up_to(most_steps: usize) -> Self {
        Self { grace: most_steps, worth: 0.0, most_steps }
    }

    /// `missing_digits` holds the digits that were still missing before the first step, and after each.
    pub(super) fn has_run_out(self, missing_digits: &[f64]) -> bool {
        let steps = missing_digits.len() - 1;
        if steps >= self.most_steps {
            return true;
        }
        let missing = missing_digits[steps];
        if steps < self.grace.max(1) || missing <= 0.0 {
            return false;
        }
        let window = (steps / 4).max(2).min(steps);
        let gain_per_step = (missing_digits[steps - window] - missing) / window as f64;
        missing > gain_per_step * self.worth
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_start_is_forgiven_but_slow_progress_is_not() {
        let patience = Patience { grace: 4, worth: 20.0, ..Patience::FULL };
        assert!(!patience.has_run_out(&[12.0, 12.0, 12.0, 12.0]));
        assert!(!patience.has_run_out(&[12.0, 12.0, 12.0, 11.5, 10.5]));
        assert!(patience.has_run_out(&[12.0, 11.8, 11.6, 11.4, 11.2]));
        // The same rate, with little left to do.
        assert!(!patience.has_run_out(&[2.0, 1.8, 1.6, 1.4, 1.2]));
    }

    #[test]
    fn a_fixed_number_of_steps_is_taken_whatever_they_gain() {
        assert!(!Patience::up_to(3).has_run_out(&[9.0, 9.0, 9.0]));
        assert!(Patience::up_to(3).has_run_out(&[9.0, 6.0, 3.0, 0.0]));
    }
}
