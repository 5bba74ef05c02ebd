//! What a user is told about a solution that is less accurate than it looks.

use crate::batches::Tally;
use crate::job::ILL_CONDITIONED;
use crate::refine::error_limit;
use crate::{Error, ROUNDOFF};

pub(crate) fn warnings(n: usize, rcond: f64, tally: &Tally) -> Vec<String> {
    let mut warnings = Vec::new();
    let for_x = rcond / tally.magnification.max(1.0);
    if rcond < ROUNDOFF {
        warnings.push(format!("{}: no digit of x can be trusted", Error::Singular { rcond }));
    } else if rcond < ILL_CONDITIONED {
        let trusted = trusted(for_x);
        warnings.push(format!(
            "the matrix is ill-conditioned (reciprocal condition number {rcond:.1e}): {trusted}"
        ));
    } else if for_x < ILL_CONDITIONED {
        let trusted = trusted(for_x);
        warnings.push(format!(
            "some columns of the matrix are so small that their unknowns barely affect b: {trusted}"
        ));
    }
    if tally.failed {
        let (error, limit) = (tally.backward_error, error_limit(n));
        warnings.push(format!(
            "x is not verified: its backward error {error:.1e} is above the limit {limit:.1e}"
        ));
    }
    warnings
}

fn trusted(rcond: f64) -> String {
    match (rcond / ROUNDOFF).log10().floor() as usize {
        0 => "x may have no correct digit".to_owned(),
        1 => "only about 1 digit of x can be trusted".to_owned(),
        digits => format!("only about {digits} digits of x can be trusted"),
    }
}
