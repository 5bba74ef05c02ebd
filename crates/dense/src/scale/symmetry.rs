//! Tells whether a matrix could be positive definite, and scales it so that it stays symmetric.

use halfstep_kernels::{Machine, Wide, vector};

use super::equilibrate::{Equilibration, typical_row_norm};
use super::hermitian_scan::HermitianScan;
use super::scaling::{Scales, Scaling};
use super::scan::RowSizes;
use crate::Error;
use crate::matrix::Share;

/// Matrices that are symmetric on paper often differ from their transpose by rounding. Refinement uses all of A, so
/// a difference far below the precision of `f32` costs nothing.
const TOLERANCE: f64 = 1e-9;
/// The rounding of the test itself can show this much asymmetry.
const NOISE: f64 = 2e-14;

/// Scales a symmetric or Hermitian `a` with R = C, to a diagonal near one.
///
/// Fails with [`Error::NotPositiveDefinite`] if `a` is plainly not. For most such matrices that takes no pass, and
/// for the others one.
pub(crate) fn equilibrate_hermitian<W: Wide>(
    machine: &Machine,
    a: Share<'_, W>,
) -> Result<Equilibration, Error> {
    let roots = roots_of_diagonal(a)?;
    let scales = Scales::new(roots.iter().map(|&root| libm::ilogb(root).saturating_neg()));
    let HermitianScan { row_sums, scaled_sums, gaps } = HermitianScan::new(machine, a, &scales.factors)?;
    let norm = vector::largest(machine.cpu, &scaled_sums);
    if !norm.is_finite() {
        RowSizes::of_finite_matrix(machine, a)?;
    }
    // The diagonal is below 4 now, and so is every entry of a positive-definite matrix.
    if let Some(row) = scaled_sums.iter().position(|&sum| sum.is_nan() || sum > 4.0 * a.n() as f64) {
        return Err(refusal(format!(
            "row {} (counting from 1) has an entry too large for the diagonal",
            row + 1
        )));
    }

    let row = vector::position_of_largest(machine.cpu, &gaps).unwrap_or(0);
    let asymmetry = match gaps[row].magnitude() / norm {
        0.0..=NOISE => 0.0,
        asymmetry @ ..=TOLERANCE => asymmetry,
        _ => return Err(not_symmetric::<W>(row)),
    };
    let row_norm = typical_row_norm(machine, &scaled_sums);
    Ok(Equilibration { scaling: Scaling::new(scales.clone(), scales), norm, row_norm, row_sums, asymmetry })
}

/// The square roots of the diagonal, if that is positive and the first column mirrors the first row.
///
/// A NaN or an infinity passes these tests, so that the scan can name it.
fn roots_of_diagonal<W: Wide>(a: Share<'_, W>) -> Result<Vec<f64>, Error> {
    // Each entry is a cache miss, and the first few rows settle it for most matrices.
    let first_rows = a.n().min(16);
    let mut roots = Vec::with_capacity(a.n());
    for rows in [0..first_rows, first_rows..a.n()] {
        let entry = |row, column| a.entry(row, column).unwrap_or(W::ZERO);
        let mut entries: Vec<W> =
            rows.clone().flat_map(|i| [entry(i, i), entry(i, 0), entry(0, i)]).collect();
        a.grid.all().all_reduce(&mut entries, |x, y| x + y)?;

        for (row, &[diagonal, in_first_column, in_first_row]) in rows.zip(entries.as_chunks().0) {
            let square = diagonal.to_f64();
            if square <= 0.0 && diagonal.magnitude().is_finite() {
                return Err(refusal(format!(
                    "its diagonal holds {square} in row {} (counting from 1)",
                    row + 1
                )));
            }
            roots.push(square.sqrt());
            let gap = (in_first_column - in_first_row.conjugate()).magnitude();
            if gap.is_finite() && gap > 1e3 * TOLERANCE * roots[0] * roots[row] {
                return Err(not_symmetric::<W>(row));
            }
        }
    }
    Ok(roots)
}

fn not_symmetric<W: Wide>(row: usize) -> Error {
    let kind = if W::PARTS == 1 { "symmetric" } else { "Hermitian" };
    refusal(format!("it is not {kind} in row {} (counting from 1)", row + 1))
}

fn refusal(reason: String) -> Error {
    Error::NotPositiveDefinite { reason }
}
