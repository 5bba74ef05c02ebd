//! Finds the R and C that bring the largest entry of every row and column of R·A·C near one.

use std::iter::repeat_n;

use halfstep_kernels::{Machine, Wide, vector};

use super::scaling::{Scales, Scaling};
use super::scan::RowSizes;
use crate::Error;
use crate::matrix::Share;

/// Entries within so many powers of two of one count as near one. Scaling them further would gain nothing.
const NEAR_ONE: i32 = 3;

/// A scaling, with what scans of the scaled matrix found.
#[derive(Debug)]
pub(crate) struct Equilibration {
    pub(crate) scaling: Scaling,
    /// ‖R·A·C‖∞.
    pub(crate) norm: f64,
    /// The root mean square of the 2-norms of the rows of R·A·C, estimated from below.
    pub(crate) row_norm: f64,
    /// The row sums of |R·A|. Unlike those of |A|, they cannot overflow.
    pub(super) row_sums: Vec<f64>,
    /// For Cholesky, which reads one triangle: about ‖Â − Âᴴ‖ / ‖Â‖. Otherwise zero.
    pub(crate) asymmetry: f64,
}

impl Equilibration {
    /// Scans the square matrix `a` for LU, and refuses it if an entry is not finite.
    pub(crate) fn new<W: Wide>(machine: &Machine, a: Share<'_, W>) -> Result<Self, Error> {
        let given = RowSizes::of_finite_matrix(machine, a)?;
        let scaling = best_scaling(machine, a, &given.largest)?;
        Self::with_scaling(machine, a, scaling, Some(&given.sums))
    }

    /// Finds the norms under `scaling`. Given the row sums of |A|, most matrices need no pass for that.
    pub(crate) fn with_scaling<W: Wide>(
        machine: &Machine,
        a: Share<'_, W>,
        scaling: Scaling,
        given_sums: Option<&[f64]>,
    ) -> Result<Self, Error> {
        let r = &scaling.rows.factors;
        let c = &scaling.columns.factors;
        let largest = |values: &[f64]| vector::largest(machine.cpu, values);
        let row_sums: Vec<f64> = match given_sums {
            Some(sums) if largest(sums).is_finite() => sums.iter().zip(r).map(|(sum, r)| sum * r).collect(),
            _ => RowSizes::new(machine, a, r, &vec![1.0; a.n()])?.sums,
        };
        let scaled_sums = if c.iter().all(|&factor| factor == c[0]) {
            row_sums.iter().map(|sum| sum * c[0]).collect()
        } else {
            RowSizes::new(machine, a, r, c)?.sums
        };
        let row_norm = typical_row_norm(machine, &scaled_sums);
        Ok(Self { scaling, norm: largest(&scaled_sums), row_norm, row_sums, asymmetry: 0.0 })
    }

    /// The same moderate scales, for the `transpose` of the matrix.
    pub(crate) fn for_transpose<W: Wide>(
        &self,
        machine: &Machine,
        transpose: Share<'_, W>,
    ) -> Result<Self, Error> {
        Self::with_scaling(machine, transpose, self.scaling.clone().transposed(), None)
    }
}

/// [`Equilibration::row_norm`], from the row sums of |R·A·C|.
pub(super) fn typical_row_norm(machine: &Machine, scaled_sums: &[f64]) -> f64 {
    // A row's 2-norm is at least its sum over √n, and every column has an entry near one.
    (vector::norm(machine.cpu, scaled_sums) / scaled_sums.len() as f64).max(1.0)
}

/// Rows first suits equations in different units, and columns first suits unknowns in different units. Both bound
/// the entries alike, so the better scaling is the one with the larger determinant.
///
/// Even columns do not show that rows first is right. One full row, such as the sum of a Markov chain's probabilities,
/// gives every column an entry of one, however small the others have become.
fn best_scaling<W: Wide>(
    machine: &Machine,
    a: Share<'_, W>,
    largest_in_rows: &[f64],
) -> Result<Scaling, Error> {
    let mut rows = scales_of_rows(largest_in_rows);
    if has_leading_diagonal(a, largest_in_rows)? {
        // Every column has an entry near one already, so no other scaling has a much larger determinant.
        let largest = largest_in_rows.iter().zip(&rows.factors).map(|(size, r)| size * r).fold(0.0, f64::max);
        return Ok(Scaling::new(rows, Scales::new(repeat_n(-libm::ilogb(largest), a.n()))));
    }
    if rows.are_even() {
        // Rows are scaled apart only when they must be. That changes the pivots, and can spoil dominance by columns.
        rows = Scales::new(repeat_n(rows.lowest(), a.n()));
    }
    let rows_first = with_scales_of_columns(machine, a, rows, largest_in_rows)?;
    if rows_first.rows.are_even() && rows_first.columns.are_even() {
        return Ok(rows_first);
    }
    let largest_in_columns = RowSizes::unscaled(machine, a.transposed())?.largest;
    let columns = scales_of_rows(&largest_in_columns);
    let columns_first =
        with_scales_of_columns(machine, a.transposed(), columns, &largest_in_columns)?.transposed();
    // In a close call rows stay first, since that keeps the unknowns nearer to their own scale.
    let margin = a.n() as i64 / 4 + 16;
    if columns_first.is_moderate && columns_first.log_determinant() > rows_first.log_determinant() + margin {
        Ok(columns_first)
    } else {
        Ok(rows_first)
    }
}

/// Whether every entry of the diagonal is a normal number, and nearly the largest of its row.
fn has_leading_diagonal<W: Wide>(a: Share<'_, W>, largest_in_rows: &[f64]) -> Result<bool, Error> {
    let least_share = libm::ldexp(1.0, -NEAR_ONE);
    let is_small = |row: usize| {
        let size = a.entry(row, row).map(|entry| entry.magnitude());
        size.is_some_and(|size| !size.is_normal() || size < least_share * largest_in_rows[row])
    };
    let mut ranks_with_small_entry = [f64::from((0..a.n()).any(is_small))];
    a.grid.all().all_reduce(&mut ranks_with_small_entry, |x, y| x + y)?;
    Ok(ranks_with_small_entry[0] == 0.0)
}

/// The scales that make the rows equally large.
fn scales_of_rows(largest_in_rows: &[f64]) -> Scales {
    // Large rows are left large by a common factor, which the columns take up. Otherwise an entry far below
    // its row's largest could underflow before its column's factor has lifted it.
    let to_one = Scales::to_one(largest_in_rows);
    let middle = (to_one.lowest() + to_one.highest()) / 2;
    let common = (-middle).clamp(0, 1023 - to_one.highest().max(0)).min(990);
    Scales::new(to_one.exponents.iter().map(|exponent| exponent + common))
}

/// Completes the scales of the `rows`, with a pass over A.
fn with_scales_of_columns<W: Wide>(
    machine: &Machine,
    a: Share<'_, W>,
    rows: Scales,
    largest_in_rows: &[f64],
) -> Result<Scaling, Error> {
    let largest_in_columns =
        RowSizes::new(machine, a.transposed(), &vec![1.0; a.n()], &rows.factors)?.largest;
    let mut columns = Scales::to_one(&largest_in_columns);
    if columns.highest() - columns.lowest() <= NEAR_ONE {
        // With one factor for all columns, the norm needs no further pass.
        columns = Scales::new(repeat_n(columns.lowest(), a.n()));
    }
    let mut scaling = Scaling::new(rows, columns);
    scaling.has_empty_line = largest_in_rows.contains(&0.0) || largest_in_columns.contains(&0.0);
    Ok(scaling)
}
