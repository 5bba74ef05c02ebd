//! The first pass over a matrix: the size of each column, and any entry that is not finite.

use halfstep_kernels::{Machine, MatMut, MatRef, Order, Wide, vector};

use super::tall::{ColumnScale, Rows, load_scaled, runs};
use crate::Error;

/// The entries that one task scans, at least.
const TASK_ENTRIES: usize = 1 << 17;
/// The most tasks, each of which has a sum for every column.
const MOST_TASKS: usize = 64;
/// A sum of squares within this and its reciprocal has lost nothing to overflow or underflow.
const SAFE_SQUARES: f64 = 1e-250;
/// Scaled by this power of two, the squares of a column whose sum was too small are in range. Its opposite serves
/// a column whose sum was too large.
const RESCUING_EXPONENT: i32 = 600;

/// A matrix whose rows may be spread over ranks.
#[derive(Clone, Copy)]
pub(super) struct Scanned<'a, W> {
    pub(super) name: &'static str,
    pub(super) local: MatRef<'a, W>,
    pub(super) rows: Rows<'a>,
}

impl<W: Wide> Scanned<'_, W> {
    /// The powers of two that bring each column, with one more entry `ridge_root`, to a norm near one.
    pub(super) fn column_scales(self, machine: &Machine, ridge_root: f64) -> Result<Vec<ColumnScale>, Error> {
        let mut exponents = vec![0; self.local.columns()];
        let mut squares = self.squares(machine, &exponents, ridge_root)?;
        for (exponent, &sum) in exponents.iter_mut().zip(&squares) {
            if sum < SAFE_SQUARES {
                *exponent = RESCUING_EXPONENT;
            } else if sum > 1.0 / SAFE_SQUARES {
                *exponent = -RESCUING_EXPONENT;
            }
        }
        if exponents.iter().any(|&exponent| exponent != 0) {
            squares = self.squares(machine, &exponents, ridge_root)?;
        }
        if squares.iter().any(|sum| !sum.is_finite()) {
            return Err(self.first_not_finite()?);
        }
        Ok(exponents.into_iter().zip(squares).map(|(exponent, sum)| scale_of(exponent, sum.sqrt())).collect())
    }

    /// The sum of squares of each column, once it is scaled by two to the power of its entry in `exponents`.
    fn squares(self, machine: &Machine, exponents: &[i32], ridge_root: f64) -> Result<Vec<f64>, Error> {
        let local = self.local;
        let factors: Vec<f64> = exponents.iter().map(|&exponent| libm::ldexp(1.0, exponent)).collect();
        let is_unscaled = exponents.iter().all(|&exponent| exponent == 0);
        let least_rows = TASK_ENTRIES.div_ceil(local.columns().max(1));
        let height = local.rows().div_ceil(MOST_TASKS).max(least_rows);
        let of_tasks = machine.team.map(runs(0..local.rows(), height), |rows| {
            let mut sums = vec![0.0; local.columns()];
            if is_unscaled {
                add_squares(machine, local.part(rows, ..), &mut sums);
                return sums;
            }
            let mut values = vec![W::ZERO; least_rows.min(rows.len()) * local.columns()];
            for band in runs(rows, least_rows) {
                let mut scaled = MatMut::new(&mut values, band.len(), local.columns(), local.order());
                load_scaled(machine, local.part(band, ..), &factors, scaled.reborrow());
                add_squares(machine, scaled.view(), &mut sums);
            }
            sums
        });

        let mut squares = vec![0.0; local.columns()];
        for sums in of_tasks {
            vector::add_multiple(machine.cpu, &mut squares, 1.0, &sums);
        }
        self.rows.group.all_reduce(&mut squares, |x, y| x + y)?;
        for (sum, factor) in squares.iter_mut().zip(factors) {
            *sum += (ridge_root * factor).powi(2);
        }
        Ok(squares)
    }

    /// The error for the first entry that is not finite, on whichever rank it is.
    fn first_not_finite(self) -> Result<Error, Error> {
        let local = self.local;
        let mut first = [[u64::MAX; 3]];
        for (index, line) in local.lines().enumerate() {
            for (place, entry) in line.iter().enumerate() {
                if let Some(value) = entry.parts().into_iter().find(|part| !part.is_finite()) {
                    let (row, column) =
                        local.order().entry(index * line.len() + place, local.rows(), local.columns());
                    first[0] = first[0].min([(self.rows.first + row) as u64, column as u64, value.to_bits()]);
                    break;
                }
            }
        }
        self.rows.group.all_reduce(&mut first, Ord::min)?;
        let [[row, column, bits]] = first;
        let value = f64::from_bits(bits);
        Ok(Error::NotFinite { matrix: self.name, row: row as usize, column: column as usize, value })
    }
}

/// The scale of a column that has this `norm` once it is multiplied by two to the power of `exponent`.
fn scale_of(exponent: i32, norm: f64) -> ColumnScale {
    if norm == 0.0 {
        return ColumnScale { exponent: 0, norm };
    }
    let to_one = (exponent - libm::ilogb(norm * std::f64::consts::SQRT_2)).clamp(-1022, 1023);
    ColumnScale { exponent: to_one, norm: libm::ldexp(norm, to_one - exponent) }
}

fn add_squares<W: Wide>(machine: &Machine, band: MatRef<'_, W>, sums: &mut [f64]) {
    if band.order() == Order::ColumnMajor {
        for (sum, column) in sums.iter_mut().zip(band.lines()) {
            let parts: &[f64] = bytemuck::cast_slice(column);
            *sum += vector::dot(machine.cpu, parts, parts);
        }
        return;
    }
    machine.cpu.vectorized(
        #[inline(always)]
        || {
            for row in band.lines() {
                for (sum, entry) in sums.iter_mut().zip(row) {
                    *sum += (entry.conjugate() * *entry).to_f64();
                }
            }
        },
    );
}
