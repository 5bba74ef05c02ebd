//! Finds powers of two R and C that bring the largest entry of every row and column of R·A·C near one.
//!
//! Powers of two change no digit, so the equilibrated system has exactly the solutions of the given one.

use halfstep_kernels::{Machine, MatRef, Order, Scalar, vector};

use crate::Error;

/// Factors for the rows, or for the columns.
#[derive(Debug)]
pub(crate) struct Scales {
    pub(crate) exponents: Vec<i32>,
    pub(crate) factors: Vec<f64>,
}

impl Scales {
    fn new(exponents: impl Iterator<Item = i32>) -> Self {
        let exponents: Vec<i32> = exponents.map(|exponent| exponent.clamp(-1022, 1023)).collect();
        Self { factors: exponents.iter().map(|&exponent| libm::ldexp(1.0, exponent)).collect(), exponents }
    }

    /// The lowest exponent and the highest.
    pub(crate) fn range(&self) -> (i32, i32) {
        self.exponents.iter().fold((i32::MAX, i32::MIN), |(low, high), &e| (low.min(e), high.max(e)))
    }
}

/// What the scans of A found.
#[derive(Debug)]
pub(crate) struct Equilibration {
    pub(crate) rows: Scales,
    pub(crate) columns: Scales,
    /// ‖R·A·C‖∞.
    pub(crate) norm: f64,
    /// ‖A‖∞ as a value and a power of two, since it can exceed the range of `f64`.
    pub(crate) given_norm: (f64, i32),
    /// Whether a row or a column is all zeros.
    pub(crate) has_empty_line: bool,
}

impl Equilibration {
    /// Scans the square matrix `a`, and refuses it if an entry is not finite.
    pub(crate) fn new(machine: &Machine, a: MatRef<'_, f64>) -> Result<Self, Error> {
        let ones = vec![1.0; a.rows()];
        let given = RowSizes::new(machine, a, &ones, &ones);
        if let Some(row) = given.largest.iter().position(|size| !size.is_finite()) {
            let column = (0..a.columns()).find(|&column| !a[(row, column)].is_finite()).unwrap_or(0);
            return Err(Error::NotFinite { matrix: "A", row, column, value: a[(row, column)] });
        }

        // Large rows are left large by a common factor, which the columns take up. Otherwise an entry far below
        // its row's largest could underflow before its column's factor has lifted it.
        let to_one = Scales::new(given.largest.iter().map(|&size| exponent_to_one(size)));
        let (low, high) = to_one.range();
        let common = (-(low + high) / 2).clamp(0, 1023 - high.max(0)).min(1000);
        let rows = Scales::new(to_one.exponents.iter().map(|exponent| exponent + common));
        let of_columns = RowSizes::new(machine, a.transposed(), &ones, &rows.factors).largest;
        let columns = Scales::new(of_columns.iter().map(|&size| exponent_to_one(size)));

        let largest = |values: &[f64]| vector::largest(machine.cpu, values);
        let overflows = largest(&given.sums).is_infinite();
        let given_norm = if overflows {
            let shrunk = vec![libm::ldexp(1.0, -64); a.rows()];
            (largest(&RowSizes::new(machine, a, &shrunk, &ones).sums), 64)
        } else {
            (largest(&given.sums), 0)
        };
        let (low, high) = columns.range();
        let sums = if low == high && !overflows {
            let scaled = given.sums.iter().zip(&rows.exponents);
            scaled.map(|(&sum, exponent)| libm::ldexp(sum, exponent + low)).collect()
        } else {
            RowSizes::new(machine, a, &rows.factors, &columns.factors).sums
        };
        let has_empty_line = given.largest.contains(&0.0) || of_columns.contains(&0.0);
        Ok(Self { rows, columns, norm: largest(&sums), given_norm, has_empty_line })
    }
}

/// The power of two that takes `size` into [1, 2).
fn exponent_to_one(size: f64) -> i32 {
    if size == 0.0 { 0 } else { -libm::ilogb(size) }
}

/// The largest entry and the sum of each row of |R·A·C|, from one pass over A.
struct RowSizes {
    largest: Vec<f64>,
    sums: Vec<f64>,
}

impl RowSizes {
    fn new(machine: &Machine, a: MatRef<'_, f64>, r: &[f64], c: &[f64]) -> Self {
        let (n, cpu) = (a.rows(), machine.cpu);
        let (mut largest, mut sums) = (vec![0.0; n], vec![0.0; n]);
        let height = n.div_ceil(machine.team.size()).next_multiple_of(256);
        let tasks = (0..).step_by(height).zip(largest.chunks_mut(height).zip(sums.chunks_mut(height)));
        machine.team.for_each(tasks, |(top, (largest, sums))| {
            let (a, r) = (a.part(top..top + sums.len(), ..), &r[top..top + sums.len()]);
            cpu.vectorized(
                #[inline(always)]
                || match a.order() {
                    Order::RowMajor => scan_rows(a, r, c, largest, sums),
                    Order::ColumnMajor => scan_columns(a, r, c, largest, sums),
                },
            );
        });
        Self { largest, sums }
    }
}

/// Takes one more value into a largest size and a sum.
#[inline(always)]
fn include((largest, sum): (i64, f64), value: f64) -> (i64, f64) {
    (largest.max(value.size()), sum + value.abs())
}

#[inline(always)]
fn scan_rows(a: MatRef<'_, f64>, r: &[f64], c: &[f64], largest: &mut [f64], sums: &mut [f64]) {
    const LANES: usize = 32;
    let (c, c_tail) = c.as_chunks::<LANES>();
    for (i, row) in a.lines().enumerate() {
        let (runs, tail) = row.as_chunks::<LANES>();
        let (mut lane_sizes, mut lane_sums) = ([0; LANES], [0.0; LANES]);
        for (run, c) in runs.iter().zip(c) {
            for lane in 0..LANES {
                (lane_sizes[lane], lane_sums[lane]) =
                    include((lane_sizes[lane], lane_sums[lane]), run[lane] * r[i] * c[lane]);
            }
        }
        let of_runs = (lane_sizes.into_iter().fold(0, i64::max), lane_sums.iter().sum());
        let (size, sum) = tail.iter().zip(c_tail).map(|(value, c)| value * r[i] * c).fold(of_runs, include);
        (largest[i], sums[i]) = (f64::from_size(size), sum);
    }
}

#[inline(always)]
fn scan_columns(a: MatRef<'_, f64>, r: &[f64], c: &[f64], largest: &mut [f64], sums: &mut [f64]) {
    // Several columns at a time, since the totals of a tall matrix do not stay in the nearest cache.
    const COLUMNS: usize = 4;
    let rows = a.rows();
    let (r, largest, sums) = (&r[..rows], &mut largest[..rows], &mut sums[..rows]);
    for left in (0..a.columns()).step_by(COLUMNS) {
        // Columns past the end repeat this one, with weight zero.
        let column = |j: usize| c.get(j).map_or((&a.line(left)[..rows], 0.0), |&c| (&a.line(j)[..rows], c));
        let columns = [column(left), column(left + 1), column(left + 2), column(left + 3)];
        for i in 0..rows {
            let values = columns.iter().map(|(column, c)| column[i] * r[i] * c);
            let (size, sum) = values.fold((largest[i].size(), sums[i]), include);
            (largest[i], sums[i]) = (f64::from_size(size), sum);
        }
    }
}
