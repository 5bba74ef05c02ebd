//! Measures the rows of a square matrix in either order, and finds entries that are not finite.

use halfstep_comm::CommError;
use halfstep_kernels::threads::recording;
use halfstep_kernels::{Machine, MatRef, Order, Scalar, Wide, vector};

use crate::Error;
use crate::matrix::Share;

/// The largest entry and the sum of each row of |R·A·C|, from one pass over A.
pub(super) struct RowSizes {
    pub(super) largest: Vec<f64>,
    pub(super) sums: Vec<f64>,
}

impl RowSizes {
    /// `r` and `c` are the diagonals of R and C.
    pub(super) fn new<W: Wide>(
        machine: &Machine,
        a: Share<'_, W>,
        r: &[f64],
        c: &[f64],
    ) -> Result<Self, CommError> {
        let local = Self::of_local(machine, a.local, &a.rows.select(r), &a.columns.select(c));
        let mut largest = a.rows.expand(&local.largest, 1);
        let mut sums = a.rows.expand(&local.sums, 1);
        a.grid.all().all_reduce(&mut largest, |x, y| f64::from_size(x.size().max(y.size())))?;
        a.grid.all().all_reduce(&mut sums, |x, y| x + y)?;
        Ok(Self { largest, sums })
    }

    /// The sizes of A as it is.
    pub(super) fn unscaled<W: Wide>(machine: &Machine, a: Share<'_, W>) -> Result<Self, CommError> {
        let ones = vec![1.0; a.n()];
        Self::new(machine, a, &ones, &ones)
    }

    /// As [`Self::unscaled`]. If an entry is not finite, every rank gets an error that names the first.
    pub(super) fn of_finite_matrix<W: Wide>(machine: &Machine, a: Share<'_, W>) -> Result<Self, Error> {
        let sizes = Self::unscaled(machine, a)?;
        let Some(row) = sizes.largest.iter().position(|size| !size.is_finite()) else {
            return Ok(sizes);
        };
        let column_and_value =
            (0..a.n()).find_map(|column| Some([column as f64, part_not_finite(a.entry(row, column)?)?]));
        let mut first = [column_and_value.unwrap_or([f64::MAX, 0.0])];
        a.grid.all().all_reduce(&mut first, |x, y| if x[0] <= y[0] { x } else { y })?;
        let [[column, value]] = first;
        Err(Error::NotFinite { matrix: "A", row, column: column as usize, value })
    }

    fn of_local<W: Wide>(machine: &Machine, a: MatRef<'_, W>, r: &[f64], c: &[f64]) -> Self {
        let mut largest = vec![0.0; a.rows()];
        let mut sums = vec![0.0; a.rows()];
        // Cutting a column-major matrix into more bands than threads would only shorten the runs that are read.
        let tasks_for_each_thread = if a.order() == Order::RowMajor { 4 } else { 1 };
        let height =
            a.rows().div_ceil(tasks_for_each_thread * machine.team.size()).max(1).next_multiple_of(32);
        let bands = largest.chunks_mut(height).zip(sums.chunks_mut(height)).enumerate();
        machine.team.for_each(bands, |(index, (largest, sums))| {
            let rows = index * height..index * height + sums.len();
            let band = a.part(rows.clone(), ..);
            let r = &r[rows];
            recording::count_traffic(band.rows() * band.columns() * size_of::<W>());
            machine.cpu.vectorized(
                #[inline(always)]
                || match band.order() {
                    Order::RowMajor => scan_rows(band, r, c, largest, sums),
                    Order::ColumnMajor => scan_columns(band, r, c, largest, sums),
                },
            );
        });
        Self { largest, sums }
    }
}

/// Refuses right-hand sides with an entry that is not finite, and names the first.
pub(crate) fn check_right_hand_sides<W: Wide>(machine: &Machine, b: MatRef<'_, W>) -> Result<(), Error> {
    for (index, line) in b.lines().enumerate() {
        if vector::largest(machine.cpu, line).is_finite() {
            continue;
        }
        for (place, &entry) in line.iter().enumerate() {
            if let Some(value) = part_not_finite(entry) {
                let (row, column) = b.order().entry(index * line.len() + place, b.rows(), b.columns());
                return Err(Error::NotFinite { matrix: "b", row, column, value });
            }
        }
    }
    Ok(())
}

fn part_not_finite<W: Wide>(entry: W) -> Option<f64> {
    entry.parts().into_iter().find(|part| !part.is_finite())
}

/// The running largest entry and sum of a row. The first is a [`Scalar::size`], whose maximum vectorises.
#[derive(Clone, Copy)]
struct Totals {
    largest: i64,
    sum: f64,
}

impl Totals {
    #[inline(always)]
    fn include(self, value: f64) -> Self {
        Self { largest: self.largest.max(value.size()), sum: self.sum + value.abs() }
    }
}

#[inline(always)]
fn scan_rows<W: Wide>(a: MatRef<'_, W>, r: &[f64], c: &[f64], largest: &mut [f64], sums: &mut [f64]) {
    const LANES: usize = 32;
    let (c, c_tail) = c.as_chunks::<LANES>();
    for (i, row) in a.lines().enumerate() {
        let (runs, tail) = row.as_chunks::<LANES>();
        let mut lane_sizes = [0; LANES];
        let mut lane_sums = [0.0; LANES];
        for (run, c) in runs.iter().zip(c) {
            for lane in 0..LANES {
                let value = run[lane].magnitude() * r[i] * c[lane];
                lane_sizes[lane] = value.size().max(lane_sizes[lane]);
                lane_sums[lane] += value.abs();
            }
        }
        let mut totals =
            Totals { largest: lane_sizes.into_iter().fold(0, i64::max), sum: lane_sums.iter().sum() };
        for (entry, c) in tail.iter().zip(c_tail) {
            totals = totals.include(entry.magnitude() * r[i] * c);
        }
        largest[i] = f64::from_size(totals.largest);
        sums[i] = totals.sum;
    }
}

#[inline(always)]
fn scan_columns<W: Wide>(a: MatRef<'_, W>, r: &[f64], c: &[f64], largest: &mut [f64], sums: &mut [f64]) {
    // Several columns at a time, since the totals of a tall matrix do not stay in the nearest cache.
    const COLUMNS: usize = 4;
    // Slices of one known length let the compiler drop the bounds checks.
    let rows = a.rows();
    let r = &r[..rows];
    let largest = &mut largest[..rows];
    let sums = &mut sums[..rows];
    for left in (0..a.columns()).step_by(COLUMNS) {
        a.prefetch_short_lines(left + COLUMNS..left + 2 * COLUMNS);
        // Columns past the end repeat this one, with weight zero.
        let column = |j: usize| c.get(j).map_or((&a.line(left)[..rows], 0.0), |&c| (&a.line(j)[..rows], c));
        let columns = [column(left), column(left + 1), column(left + 2), column(left + 3)];
        for i in 0..rows {
            let mut totals = Totals { largest: largest[i].size(), sum: sums[i] };
            for (column, c) in &columns {
                totals = totals.include(column[i].magnitude() * r[i] * c);
            }
            largest[i] = f64::from_size(totals.largest);
            sums[i] = totals.sum;
        }
    }
}
