//! What a user is told about a solution that is less accurate than it looks.

use super::error::singular;
use crate::least_squares::Fit;
use crate::policy::ILL_CONDITIONED;
use crate::refine::Summary;
use crate::scale::error_limit;
use crate::{Accuracy, ROUNDOFF};

/// An estimated error that is worth a warning, whatever the condition number.
const LARGE_ERROR: f64 = ROUNDOFF / ILL_CONDITIONED;
/// The error of a least-squares solution grows with the square of the condition number, so this `rcond` explains it.
const SENSITIVE_FIT: f64 = 1e-4;
/// The dependent columns that a warning names.
const LISTED: usize = 12;

pub(super) fn warnings(n: usize, rcond: f64, accuracy: Accuracy, summary: &Summary) -> Vec<String> {
    let mut warnings = Vec::new();
    let error = summary.error_estimate;
    if rcond < ROUNDOFF {
        warnings.push(format!("{}: no digit of x can be trusted", singular(rcond)));
    } else if let Some(cause) = cause_of_sensitivity(rcond, summary) {
        warnings.push(format!("{cause}: {}", trusted(error, "x", "A and b are")));
    }
    if accuracy == Accuracy::Full && summary.falls_short && rcond >= ROUNDOFF {
        warnings.push(format!("x has not reached full accuracy: its relative error is about {error:.1e}"));
    }
    if summary.has_failed {
        let error = summary.backward_error;
        let limit = error_limit(n);
        warnings.push(format!(
            "x is not verified: its backward error {error:.1e} is above the limit {limit:.1e}"
        ));
    }
    warnings
}

/// Why rounding, in the solve or in the user's data, can change x by much.
fn cause_of_sensitivity(rcond: f64, summary: &Summary) -> Option<String> {
    if rcond >= ILL_CONDITIONED && rcond < ILL_CONDITIONED * summary.magnification {
        Some("some columns of the matrix are so small that their unknowns barely affect b".to_owned())
    } else if rcond < ILL_CONDITIONED || summary.error_estimate > LARGE_ERROR {
        Some(ill_conditioned(rcond))
    } else {
        None
    }
}

/// For a `result` that comes straight from the factors of a matrix with this `rcond`.
pub(super) fn of_derived(result: &str, rcond: f64) -> Vec<String> {
    if rcond >= ILL_CONDITIONED {
        return Vec::new();
    }
    let cause = if rcond < ROUNDOFF { singular(rcond) } else { ill_conditioned(rcond) };
    vec![format!("{cause}: {}", trusted(ROUNDOFF / rcond, result, "A is"))]
}

/// For a least-squares solution with an A of `m` rows and `n` columns.
pub(super) fn of_fit(m: usize, n: usize, fit: &Fit) -> Vec<String> {
    let mut warnings = Vec::new();
    let Fit { rank, rcond, .. } = *fit;
    if rank < m.min(n) {
        let lines = if m < n { "rows" } else { "columns" };
        let mut numbers: Vec<String> =
            fit.dependent.iter().take(LISTED).map(|index| (index + 1).to_string()).collect();
        if fit.dependent.len() > LISTED {
            numbers.push(format!("and {} more", fit.dependent.len() - LISTED));
        }
        warnings.push(format!(
            "A has rank {rank}, since some of its {} {lines} are dependent or zero ({}, counting from 1): \
             x is the shortest of many solutions",
            m.min(n),
            numbers.join(", ")
        ));
    }
    let error = fit.summary.error_estimate;
    if error > LARGE_ERROR || rank > 0 && rcond < ILL_CONDITIONED {
        let cause = if rcond < SENSITIVE_FIT {
            ill_conditioned(rcond)
        } else {
            "x barely affects the residual".to_owned()
        };
        warnings.push(format!("{cause}: {}", trusted(error, "x", "A and b are")));
    }
    warnings
}

fn ill_conditioned(rcond: f64) -> String {
    format!("the matrix is ill-conditioned (reciprocal condition number {rcond:.1e})")
}

/// The digits of a `result` that a relative `error` leaves. It is counted from the exact result for the `data` as stored.
fn trusted(error: f64, result: &str, data: &str) -> String {
    match (-error.max(ROUNDOFF).log10()).floor() as usize {
        0 => format!("{result} may have no correct digit"),
        1 => format!("about 1 digit of {result} can be trusted, if {data} exact"),
        digits => format!("about {digits} digits of {result} can be trusted, if {data} exact"),
    }
}
