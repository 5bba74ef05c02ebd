//! Measures the rows of a square matrix in either order.

use halfstep_comm::CommError;
use halfstep_kernels::{Machine, MatRef, Order, Scalar, Wide};

use crate::layout::Share;

/// The largest entry and the sum of each row of |R·A·C|, from one pass over A.
pub(crate) struct RowSizes {
    pub(crate) largest: Vec<f64>,
    pub(crate) sums: Vec<f64>,
}

impl RowSizes {
    pub(crate) fn new<W: Wide>(
        machine: &Machine,
        a: Share<'_, W>,
        r: &[f64],
        c: &[f64],
    ) -> Result<Self, CommError> {
        let own = Self::of_local(machine, a.local, &a.rows.select(r), &a.columns.select(c));
        let [mut largest, mut sums] = [own.largest, own.sums].map(|local| a.rows.expand(&local, 1));
        a.grid.all().all_reduce(&mut largest, |x, y| f64::from_size(x.size().max(y.size())))?;
        a.grid.all().all_reduce(&mut sums, |x, y| x + y)?;
        Ok(Self { largest, sums })
    }

    fn of_local<W: Wide>(machine: &Machine, a: MatRef<'_, W>, r: &[f64], c: &[f64]) -> Self {
        let (n, cpu) = (a.rows(), machine.cpu);
        let (mut largest, mut sums) = (vec![0.0; n], vec![0.0; n]);
        let height = n.div_ceil(machine.team.size()).max(1).next_multiple_of(256);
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
fn scan_rows<W: Wide>(a: MatRef<'_, W>, r: &[f64], c: &[f64], largest: &mut [f64], sums: &mut [f64]) {
    const LANES: usize = 32;
    let (c, c_tail) = c.as_chunks::<LANES>();
    for (i, row) in a.lines().enumerate() {
        let (runs, tail) = row.as_chunks::<LANES>();
        let (mut lane_sizes, mut lane_sums) = ([0; LANES], [0.0; LANES]);
        for (run, c) in runs.iter().zip(c) {
            for lane in 0..LANES {
                (lane_sizes[lane], lane_sums[lane]) =
                    include((lane_sizes[lane], lane_sums[lane]), run[lane].magnitude() * r[i] * c[lane]);
            }
        }
        let of_runs = (lane_sizes.into_iter().fold(0, i64::max), lane_sums.iter().sum());
        let (size, sum) =
            tail.iter().zip(c_tail).map(|(value, c)| value.magnitude() * r[i] * c).fold(of_runs, include);
        (largest[i], sums[i]) = (f64::from_size(size), sum);
    }
}

#[inline(always)]
fn scan_columns<W: Wide>(a: MatRef<'_, W>, r: &[f64], c: &[f64], largest: &mut [f64], sums: &mut [f64]) {
    // Several columns at a time, since the totals of a tall matrix do not stay in the nearest cache.
    const COLUMNS: usize = 4;
    let rows = a.rows();
    let (r, largest, sums) = (&r[..rows], &mut largest[..rows], &mut sums[..rows]);
    for left in (0..a.columns()).step_by(COLUMNS) {
        // Columns past the end repeat this one, with weight zero.
        let column = |j: usize| c.get(j).map_or((&a.line(left)[..rows], 0.0), |&c| (&a.line(j)[..rows], c));
        let columns = [column(left), column(left + 1), column(left + 2), column(left + 3)];
        for i in 0..rows {
            let values = columns.iter().map(|(column, c)| column[i].magnitude() * r[i] * c);
            let (size, sum) = values.fold((largest[i].size(), sums[i]), include);
            (largest[i], sums[i]) = (f64::from_size(size), sum);
        }
    }
}
