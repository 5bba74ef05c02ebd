//! The matrix of Fasi and Higham. It is L·U, with −β/2 below L's unit diagonal and −β above U's.

use std::cmp::Ordering;

/// The κ∞ that β is chosen for.
const CONDITION: f64 = 1000.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Higham {
    pub(crate) beta: f64,
}

impl Higham {
    /// The matrix of order `n`. Its β is found by bisection.
    pub(crate) fn new(n: usize) -> Self {
        let mut low = 0.0_f64;
        let mut high = 64.0 / n as f64;
        for _ in 0..60 {
            let beta = low.midpoint(high);
            if (Self { beta }).condition(n) < CONDITION {
                low = beta;
            } else {
                high = beta;
            }
        }
        Self { beta: low }
    }

    /// The part of an entry that the first `count` columns of L and rows of U give.
    #[inline(always)]
    pub(crate) fn sum_of_updates(self, count: usize) -> f64 {
        self.beta * self.beta / 2.0 * count as f64
    }

    #[inline(always)]
    pub(crate) fn off_diagonal_entry(self, row: usize, column: usize) -> f64 {
        self.sum_of_updates(row.min(column)) - if column < row { self.beta / 2.0 } else { self.beta }
    }

    pub(crate) fn diagonal_entry(self, row: usize) -> f64 {
        1.0 + self.sum_of_updates(row)
    }

    /// The entry of L below the diagonal, and else that of U.
    pub(crate) fn entry_of_factors(self, row: usize, column: usize) -> f64 {
        match column.cmp(&row) {
            Ordering::Less => -self.beta / 2.0,
            Ordering::Equal => 1.0,
            Ordering::Greater => -self.beta,
        }
    }

    /// Both factors' inverses are positive, so ‖A⁻¹‖∞ is the first entry of A⁻¹·ones.
    fn condition(self, n: usize) -> f64 {
        let beta = self.beta;
        let alpha = beta / 2.0;
        let mut norm = 0.0_f64;
        let mut left_of_diagonal = 0.0;
        // Back substitution runs from the last entry of A⁻¹·ones to the first, beside the loop over rows.
        let mut solved = 0.0;
        let mut sum_of_solved = 0.0;
        for row in 0..n {
            let updates = self.sum_of_updates(row);
            let columns_to_the_right = (n - 1 - row) as f64;
            norm = norm.max(left_of_diagonal + 1.0 + updates + columns_to_the_right * (updates - beta).abs());
            left_of_diagonal += (updates - alpha).abs();
            solved = libm::exp(columns_to_the_right * libm::log1p(alpha)) + beta * sum_of_solved;
            sum_of_solved += solved;
        }
        norm * solved
    }
}
