//! Finds powers of two R and C that bring the largest entry of every row and column of R·A·C near one.
//!
//! Powers of two change no digit, so the equilibrated system has exactly the solutions of the given one.

use halfstep_kernels::{Machine, Wide, vector};

use crate::Error;
use crate::layout::Share;
use crate::scan::RowSizes;

/// Column exponents that differ by no more than this leave nothing to gain from another order of scaling.
const EVEN_COLUMNS: i32 = 8;

/// Factors for the rows, or for the columns.
#[derive(Clone, Debug)]
pub(crate) struct Scales {
    pub(crate) exponents: Vec<i32>,
    pub(crate) factors: Vec<f64>,
}

impl Scales {
    pub(crate) fn new(exponents: impl Iterator<Item = i32>) -> Self {
        let exponents: Vec<i32> = exponents.map(|exponent| exponent.clamp(-1022, 1023)).collect();
        Self { factors: exponents.iter().map(|&exponent| libm::ldexp(1.0, exponent)).collect(), exponents }
    }

    /// The factors that take each of `sizes` into [1, 2).
    fn to_one(sizes: &[f64]) -> Self {
        Self::new(sizes.iter().map(|&size| if size == 0.0 { 0 } else { -libm::ilogb(size) }))
    }

    /// The lowest exponent and the highest.
    pub(crate) fn range(&self) -> (i32, i32) {
        self.exponents.iter().fold((i32::MAX, i32::MIN), |(low, high), &e| (low.min(e), high.max(e)))
    }
}

/// R and C.
#[derive(Clone, Debug)]
pub(crate) struct Scaling {
    pub(crate) rows: Scales,
    pub(crate) columns: Scales,
    /// Whether a row or a column is all zeros.
    pub(crate) has_empty_line: bool,
}

impl Scaling {
    /// Scales the rows, of which `largest` has the largest entries, and then the columns.
    fn rows_first<W: Wide>(machine: &Machine, a: Share<'_, W>, largest: &[f64]) -> Result<Self, Error> {
        // Large rows are left large by a common factor, which the columns take up. Otherwise an entry far below
        // its row's largest could underflow before its column's factor has lifted it.
        let to_one = Scales::to_one(largest);
        let (low, high) = to_one.range();
        let common = (-(low + high) / 2).clamp(0, 1023 - high.max(0)).min(990);
        let rows = Scales::new(to_one.exponents.iter().map(|exponent| exponent + common));
        let of_columns =
            RowSizes::new(machine, a.transposed(), &vec![1.0; a.rows.n()], &rows.factors)?.largest;
        let has_empty_line = largest.contains(&0.0) || of_columns.contains(&0.0);
        Ok(Self { rows, columns: Scales::to_one(&of_columns), has_empty_line })
    }

    /// Rows first suits equations in different units, and columns first suits unknowns in different units. Both
    /// bound the entries alike, so the better one is that with the larger determinant.
    fn best<W: Wide>(machine: &Machine, a: Share<'_, W>, largest: &[f64]) -> Result<Self, Error> {
        let usual = Self::rows_first(machine, a, largest)?;
        let (low, high) = usual.columns.range();
        if high - low <= EVEN_COLUMNS {
            return Ok(usual);
        }
        let ones = vec![1.0; a.rows.n()];
        let of_columns = RowSizes::new(machine, a.transposed(), &ones, &ones)?.largest;
        let other = Self::rows_first(machine, a.transposed(), &of_columns)?.transposed();
        let gain = |scaling: &Self| -> i64 {
            scaling.rows.exponents.iter().chain(&scaling.columns.exponents).map(|&e| i64::from(e)).sum()
        };
        // In a close call the usual order stays, since it keeps the unknowns nearer to their own scale.
        let margin = a.rows.n() as i64 / 4 + 16;
        Ok(if other.is_moderate() && gain(&other) > gain(&usual) + margin { other } else { usual })
    }

    /// The same factors, for the transpose.
    pub(crate) fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    /// Whether the factors can be applied in any order, and to vectors instead of to A, without leaving the
    /// range of `f64`. Otherwise R must be applied to A first.
    pub(crate) fn is_moderate(&self) -> bool {
        let reach = |(low, high): (i32, i32)| low.abs().max(high.abs());
        reach(self.rows.range()) + reach(self.columns.range()) <= 800
    }
}

/// What the scans of A found.
#[derive(Debug)]
pub(crate) struct Equilibration {
    pub(crate) scaling: Scaling,
    /// ‖R·A·C‖∞.
    pub(crate) norm: f64,
    /// The row sums of |R·A|. Unlike those of |A|, they cannot overflow.
    pub(crate) row_sums: Vec<f64>,
}

impl Equilibration {
    /// Scans the square matrix `a`, and refuses it if an entry is not finite.
    pub(crate) fn new<W: Wide>(machine: &Machine, a: Share<'_, W>) -> Result<Self, Error> {
        let ones = vec![1.0; a.rows.n()];
        let given = RowSizes::new(machine, a, &ones, &ones)?;
        check_finite(a, &given)?;
        let scaling = Scaling::best(machine, a, &given.largest)?;
        Self::measure(machine, a, scaling, Some(&given.sums))
    }

    /// Finds the norms under `scaling`. Given the row sums of |A|, most matrices need no pass for that.
    pub(crate) fn measure<W: Wide>(
        machine: &Machine,
        a: Share<'_, W>,
        scaling: Scaling,
        given_sums: Option<&[f64]>,
    ) -> Result<Self, Error> {
        let (r, c) = (&scaling.rows.factors, &scaling.columns.factors);
        let largest = |values: &[f64]| vector::largest(machine.cpu, values);
        let row_sums = match given_sums.filter(|sums| largest(sums).is_finite()) {
            Some(sums) => sums.iter().zip(r).map(|(sum, r)| sum * r).collect(),
            None => RowSizes::new(machine, a, r, &vec![1.0; r.len()])?.sums,
        };
        let norm = match c.iter().all(|&factor| factor == c[0]) {
            true => largest(&row_sums) * c[0],
            false => largest(&RowSizes::new(machine, a, r, c)?.sums),
        };
        Ok(Self { scaling, norm, row_sums })
    }
}

/// Names the first entry that is not finite, on every rank.
pub(crate) fn check_finite<W: Wide>(a: Share<'_, W>, given: &RowSizes) -> Result<(), Error> {
    let Some(row) = given.largest.iter().position(|size| !size.is_finite()) else { return Ok(()) };
    let own = (0..a.columns.n()).find_map(|column| {
        let part = a.entry(row, column)?.parts().into_iter().find(|part| !part.is_finite())?;
        Some([column as f64, part])
    });
    let mut first = [own.unwrap_or([f64::MAX, 0.0])];
    a.grid.all().all_reduce(&mut first, |x, y| if x[0] <= y[0] { x } else { y })?;
    Err(Error::NotFinite { matrix: "A", row, column: first[0][0] as usize, value: first[0][1] })
}
