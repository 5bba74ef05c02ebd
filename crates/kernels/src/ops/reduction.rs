//! Sums and maxima down the columns of a matrix, in an order that depends on the number of rows alone.

use serde::{Deserialize, Serialize};

use crate::{Cpu, MatRef, Order, Real, vector};

/// Terms that are summed in their own type before they join a total in `f64`.
const RUN: usize = 64;
/// Columns whose totals are held at a time.
const WIDTH: usize = 256;

/// The operation that combines many values into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    /// The largest value, or NaN if any value is NaN.
    Max,
}

impl Reduction {
    /// Sets each entry of `out` from a column of `values`, which has at least one row.
    pub fn apply<T: Real>(self, cpu: Cpu, values: MatRef<'_, T>, out: &mut [T]) {
        assert_eq!(values.columns(), out.len());
        if values.order() == Order::ColumnMajor {
            for (column, out) in values.lines().zip(out) {
                *out = self.of_all(cpu, column);
            }
            return;
        }
        for (first, out) in (0..).step_by(WIDTH).zip(out.chunks_mut(WIDTH)) {
            let values = values.part(.., first..first + out.len());
            if values.rows() <= RUN || self == Self::Max {
                self.combine_rows(cpu, values, out);
                continue;
            }
            let mut totals = [0.0; WIDTH];
            for top in (0..values.rows()).step_by(RUN) {
                let bottom = values.rows().min(top + RUN);
                self.combine_rows(cpu, values.part(top..bottom, ..), out);
                for (total, sum) in totals.iter_mut().zip(&*out) {
                    *total += sum.to_f64();
                }
            }
            for (out, total) in out.iter_mut().zip(totals) {
                *out = T::from_f64(total);
            }
        }
    }

    /// Reduces one contiguous column.
    fn of_all<T: Real>(self, cpu: Cpu, values: &[T]) -> T {
        match self {
            Self::Sum => {
                let sums = values.chunks(32 * RUN).map(|run| vector::sum(cpu, run).to_f64());
                T::from_f64(sums.sum())
            }
            Self::Max => values.iter().fold(values[0], |most, &value| most.larger(value)),
        }
    }

    /// Reduces the columns of a row-major matrix, one row after another and in the type `T` itself.
    fn combine_rows<T: Real>(self, cpu: Cpu, values: MatRef<'_, T>, out: &mut [T]) {
        /// Sums of so many columns stay in registers.
        const LANES: usize = 16;
        let stays_in_registers = self == Self::Sum && out.len() <= 4 * LANES;
        let held_columns = if stays_in_registers { out.len() / LANES * LANES } else { 0 };
        let (held, rest) = out.split_at_mut(held_columns);
        cpu.vectorized(
            #[inline(always)]
            || {
                for (group, out) in held.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                    let run = |row: usize| values.line(row).as_chunks::<LANES>().0[group];
                    let mut sums = run(0);
                    for row in 1..values.rows() {
                        sums = vector::multiply_add(sums, run(row), [T::ONE; LANES]);
                    }
                    *out = sums;
                }
                if rest.is_empty() {
                    return;
                }
                for row in 0..values.rows() {
                    let pairs = rest.iter_mut().zip(&values.line(row)[held.len()..]);
                    if row == 0 {
                        pairs.for_each(|(out, &value)| *out = value);
                        continue;
                    }
                    match self {
                        Self::Sum => pairs.for_each(|(out, &value)| *out += value),
                        Self::Max => pairs.for_each(|(out, &value)| *out = out.larger(value)),
                    }
                }
            },
        );
    }
}
