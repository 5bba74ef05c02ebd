//! The one pass over a matrix that may be Hermitian. It measures the rows, and tests the symmetry.
//!
//! The test compares the products of Â and Âᴴ with a random vector. They read A in long runs and work on any grid, as
//! comparing entries would not.

use std::ops::Range;

use halfstep_comm::CommError;
use halfstep_kernels::threads::recording;
use halfstep_kernels::{Machine, MatRef, Order, Wide, vector};

use crate::matrix::Share;
use crate::random::random_vector;

/// Lines of A that are read side by side.
const STREAMS: usize = 4;
/// Independent sums along each of them.
const LANES: usize = 8;
/// A task takes a band of lines, and has its own sums across them. The bands follow from the sizes alone.
const NARROWEST_BAND: usize = 128;
const MOST_BANDS: usize = 64;

/// One value for each row, on every rank.
pub(super) struct HermitianScan<W> {
    /// The sums of |R·A|.
    pub(super) row_sums: Vec<f64>,
    /// The sums of |Â|.
    pub(super) scaled_sums: Vec<f64>,
    /// (Â − Âᴴ)·v for a random v.
    pub(super) gaps: Vec<W>,
}

impl<W: Wide> HermitianScan<W> {
    /// `scales` is the diagonal of both R and C.
    pub(super) fn new(machine: &Machine, a: Share<'_, W>, scales: &[f64]) -> Result<Self, CommError> {
        let random: Vec<f64> = random_vector(a.n(), 1);
        let rows = Side { scales: a.rows.select(scales), random: a.rows.select(&random) };
        let columns = Side { scales: a.columns.select(scales), random: a.columns.select(&random) };
        let (by_rows, by_columns) = match a.local.order() {
            Order::RowMajor => scan::<W, true>(machine, a.local, &rows, &columns),
            Order::ColumnMajor => {
                let (along, across) = scan::<W, false>(machine, a.local.transposed(), &columns, &rows);
                (across, along)
            }
        };

        let mut row_sums = a.rows.expand(&by_rows.half_scaled, 1);
        let mut scaled_sums = a.rows.expand(&by_rows.scaled, 1);
        let mut gaps = a.rows.expand(&by_rows.products, 1);
        for (gap, product) in gaps.iter_mut().zip(a.columns.expand(&by_columns.products, 1)) {
            *gap -= product.conjugate();
        }
        a.grid.all().all_reduce(&mut row_sums, |x, y| x + y)?;
        a.grid.all().all_reduce(&mut scaled_sums, |x, y| x + y)?;
        a.grid.all().all_reduce(&mut gaps, |x, y| x + y)?;
        Ok(Self { row_sums, scaled_sums, gaps })
    }
}

/// This rank's entries of two vectors, for its rows or for its columns.
struct Side {
    scales: Vec<f64>,
    random: Vec<f64>,
}

/// Sums for some rows, or some columns. Only rows need the first two.
struct Sums<W> {
    half_scaled: Vec<f64>,
    scaled: Vec<f64>,
    products: Vec<W>,
}

impl<W: Wide> Sums<W> {
    fn zeros(len: usize) -> Self {
        Self { half_scaled: vec![0.0; len], scaled: vec![0.0; len], products: vec![W::ZERO; len] }
    }
}

/// The sums along each line of the row-major `a`, and those across its lines. `IS_BY_ROWS` tells whether its lines are
/// the rows of the user's matrix.
fn scan<W: Wide, const IS_BY_ROWS: bool>(
    machine: &Machine,
    a: MatRef<'_, W>,
    lines: &Side,
    places: &Side,
) -> (Sums<W>, Sums<W>) {
    let height = a.rows().div_ceil(MOST_BANDS).max(NARROWEST_BAND);
    let bands = machine.team.map((0..a.rows()).step_by(height), |top| {
        let band = top..a.rows().min(top + height);
        recording::count_traffic(band.len() * a.columns() * size_of::<W>());
        let mut scan =
            BandScan { a, lines, places, along: Sums::zeros(band.len()), across: Sums::zeros(a.columns()) };
        machine.cpu.vectorized(
            #[inline(always)]
            || scan.run::<IS_BY_ROWS>(band),
        );
        (scan.along, scan.across)
    });

    let mut along = Sums::zeros(0);
    let mut across = Sums::zeros(a.columns());
    for (along_band, across_band) in bands {
        along.half_scaled.extend(along_band.half_scaled);
        along.scaled.extend(along_band.scaled);
        along.products.extend(along_band.products);
        vector::add_multiple(machine.cpu, &mut across.half_scaled, 1.0, &across_band.half_scaled);
        vector::add_multiple(machine.cpu, &mut across.scaled, 1.0, &across_band.scaled);
        vector::add_multiple(machine.cpu, &mut across.products, W::ONE, &across_band.products);
    }
    (along, across)
}

struct BandScan<'a, W> {
    a: MatRef<'a, W>,
    lines: &'a Side,
    places: &'a Side,
    along: Sums<W>,
    across: Sums<W>,
}

impl<W: Wide> BandScan<'_, W> {
    #[inline(always)]
    fn run<const IS_BY_ROWS: bool>(&mut self, band: Range<usize>) {
        let whole = self.a.columns() / LANES * LANES;
        // Hardware prefetchers follow a few long runs best, so the lines of a group lie far apart.
        let spacing = band.len() / STREAMS;
        for first in 0..spacing {
            let group: [usize; STREAMS] = std::array::from_fn(|stream| first + stream * spacing);
            self.add::<IS_BY_ROWS, STREAMS, LANES>(band.start, group, 0..whole);
            self.add::<IS_BY_ROWS, STREAMS, 1>(band.start, group, whole..self.a.columns());
        }
        for line in spacing * STREAMS..band.len() {
            self.add::<IS_BY_ROWS, 1, 1>(band.start, [line], 0..self.a.columns());
        }
    }

    /// Adds some `places` of a `group` of lines, which count from the band's `top`, in runs of `RUN`.
    #[inline(always)]
    fn add<const IS_BY_ROWS: bool, const GROUP: usize, const RUN: usize>(
        &mut self,
        top: usize,
        group: [usize; GROUP],
        places: Range<usize>,
    ) {
        let runs = places.len() / RUN;
        let entries = group.map(|line| &self.a.line(top + line)[places.clone()].as_chunks::<RUN>().0[..runs]);
        let line_scales = group.map(|line| self.lines.scales[top + line]);
        let line_random = group.map(|line| self.lines.random[top + line]);
        let place_scales = &self.places.scales[places.clone()].as_chunks::<RUN>().0[..runs];
        let place_random = &self.places.random[places.clone()].as_chunks::<RUN>().0[..runs];
        let across_half_scaled =
            &mut self.across.half_scaled[places.clone()].as_chunks_mut::<RUN>().0[..runs];
        let across_scaled = &mut self.across.scaled[places.clone()].as_chunks_mut::<RUN>().0[..runs];
        let across_products = &mut self.across.products[places].as_chunks_mut::<RUN>().0[..runs];

        let mut along_half_scaled = [[0.0; RUN]; GROUP];
        let mut along_scaled = [[0.0; RUN]; GROUP];
        let mut along_products = [[W::ZERO; RUN]; GROUP];
        for run in 0..runs {
            let mut half_scaled = across_half_scaled[run];
            let mut scaled = across_scaled[run];
            let mut products = across_products[run];
            for line in 0..GROUP {
                for lane in 0..RUN {
                    // R comes first, as everywhere, since extreme scales stay in range only in that order.
                    let place_scale = place_scales[run][lane];
                    let (r, c) = if IS_BY_ROWS {
                        (line_scales[line], place_scale)
                    } else {
                        (place_scale, line_scales[line])
                    };
                    let entry = entries[line][run][lane].times(r);
                    let size = entry.magnitude();
                    if IS_BY_ROWS {
                        along_half_scaled[line][lane] += size;
                        along_scaled[line][lane] += size * c;
                    } else {
                        half_scaled[lane] += size;
                        scaled[lane] += size * c;
                    }
                    along_products[line][lane] += entry.times(c).times(place_random[run][lane]);
                    products[lane] += entry.times(c).times(line_random[line]);
                }
            }
            if !IS_BY_ROWS {
                across_half_scaled[run] = half_scaled;
                across_scaled[run] = scaled;
            }
            across_products[run] = products;
        }
        for (index, line) in group.into_iter().enumerate() {
            for lane in 0..RUN {
                self.along.half_scaled[line] += along_half_scaled[index][lane];
                self.along.scaled[line] += along_scaled[index][lane];
                self.along.products[line] += along_products[index][lane];
            }
        }
    }
}
