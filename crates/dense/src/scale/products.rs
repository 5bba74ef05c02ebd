//! Products with Â, plain and compensated. Vectors lie one after another, whole on every rank.
//!
//! A moderate scaling is applied to the vectors, so A is read where it lies. An extreme one would take the vectors out
//! of the range of `f64`, so it is applied to a copy of one tile of A at a time.

use std::ops::Range;

use halfstep_comm::CommError;
use halfstep_kernels::{
    MatMut, MatRef, Order, ProductSplit, SplitSums, Wide, add_compensated_product, subtract_product, vector,
};

use super::system::ScaledSystem;
use crate::matrix::Share;

/// The side of a tile.
const TILE: usize = 256;
/// Vectors that share one pass of a compensated product over A.
const COMPENSATED_VECTORS: usize = 16;
/// Compensated sums that stay in the second-level cache, with their bounds.
const CACHED_SUMS: usize = 8192;
/// From so many columns on, a compensated product with a column-major A is summed in so many parts.
const WIDE: usize = 4096;
const COLUMN_PARTS: usize = 8;

impl<W: Wide> ScaledSystem<'_, W> {
    /// `out` ← `out` − Â·`y`.
    pub(crate) fn subtract_plain_product(&self, y: &[W], out: &mut [W]) -> Result<(), CommError> {
        self.subtract_product_in_runs(self.n(), y, out)
    }

    /// `out` ← `out` − Â·`y`, with no more than `run` terms summed before they join `out`.
    pub(crate) fn subtract_product_in_runs(
        &self,
        run: usize,
        y: &[W],
        out: &mut [W],
    ) -> Result<(), CommError> {
        let Share { grid, rows, columns, .. } = self.a;
        let count = y.len() / self.n();
        if grid.all().size() == 1 {
            self.subtract_local_product(run, y, out, count);
            return Ok(());
        }
        let mut local = vec![W::ZERO; rows.local_len() * count];
        if rows.local_len() > 0 && columns.local_len() > 0 {
            self.subtract_local_product(run, &columns.select(y), &mut local, count);
        }
        let mut whole = rows.expand(&local, count);
        grid.all().all_reduce(&mut whole, |x, y| x + y)?;
        vector::add_multiple(self.machine.cpu, out, W::ONE, &whole);
        Ok(())
    }

    /// `y` and `out` hold `count` vectors each, with only this rank's entries.
    fn subtract_local_product(&self, run: usize, y: &[W], out: &mut [W], count: usize) {
        let team = &self.machine.team;
        let height = self.row_scales.len();
        let width = self.column_scales.len();
        if !self.equilibration.scaling.is_moderate {
            let serial = self.machine.serial();
            let y = MatRef::new(y, width, count, Order::ColumnMajor);
            let out = MatMut::new(out, height, count, Order::ColumnMajor);
            team.for_each(out.row_chunks(TILE), |(rows, mut out)| {
                self.visit_tiles(rows, run.min(TILE), |columns, tile| {
                    subtract_product(&serial, tile, y.part(columns, ..), out.reborrow());
                });
            });
            return;
        }

        let mut scaled = vec![W::ZERO; y.len()];
        let vectors = scaled.chunks_mut(width).zip(y.chunks(width)).zip(out.chunks_mut(height));
        team.for_each(vectors, |((scaled, y), out)| {
            scaled.copy_from_slice(y);
            multiply(scaled, &self.column_scales);
            for (entry, r) in out.iter_mut().zip(&self.row_scales) {
                *entry = entry.times(1.0 / r);
            }
        });
        let scaled = MatRef::new(&scaled, width, count, Order::ColumnMajor);
        for start in (0..width).step_by(run) {
            let depth = start..width.min(start + run);
            let out = MatMut::new(out, height, count, Order::ColumnMajor);
            subtract_product(self.machine, self.a.local.part(.., depth.clone()), scaled.part(depth, ..), out);
        }
        team.for_each(out.chunks_mut(height), |out| multiply(out, &self.row_scales));
    }

    /// `out` ← `out` − Â·`y`, with no rounding error to speak of but that of the result.
    pub(crate) fn subtract_compensated_product(&self, y: &[W], out: &mut [W]) -> Result<(), CommError> {
        let Share { grid, rows, columns, .. } = self.a;
        let group = COMPENSATED_VECTORS * self.n();
        for (y, out) in y.chunks(group).zip(out.chunks_mut(group)) {
            let count = y.len() / self.n();
            let bounds = rows.select(&self.bounds_on_terms(y));
            // The high parts of all ranks add up exactly, and nearly cancel `out`. The low parts follow.
            for local in self.local_compensated_product(columns.select(y), bounds, count) {
                let mut whole = rows.expand(&local, count);
                grid.all().all_reduce(&mut whole, |x, y| x + y)?;
                vector::add_multiple(self.machine.cpu, out, -W::ONE, &whole);
            }
        }
        Ok(())
    }

    /// For each entry of Â·`y`, a bound on the sum of the sizes of its terms.
    fn bounds_on_terms(&self, y: &[W]) -> Vec<f64> {
        let equilibration = self.equilibration;
        let mut bounds = Vec::with_capacity(y.len());
        for y in y.chunks(self.n()) {
            let for_all_rows = equilibration.norm * vector::largest(self.machine.cpu, y);
            let unscaled =
                y.iter().zip(&equilibration.scaling.columns.factors).map(|(y, c)| y.magnitude() * c);
            let largest_unscaled = unscaled.fold(f64::MIN_POSITIVE, f64::max);
            bounds.extend(equilibration.row_sums.iter().map(|sum| for_all_rows.min(sum * largest_unscaled)));
        }
        bounds
    }

    /// The high and the low part of this rank's part of Â·`y`. All vectors have only this rank's entries.
    fn local_compensated_product(&self, mut y: Vec<W>, mut bounds: Vec<f64>, count: usize) -> [Vec<W>; 2] {
        let team = &self.machine.team;
        let height = self.row_scales.len();
        let width = self.column_scales.len();
        if height == 0 || width == 0 {
            return [vec![W::ZERO; height * count], vec![W::ZERO; height * count]];
        }
        let reads_in_place = self.equilibration.scaling.is_moderate;
        if reads_in_place {
            y.chunks_mut(width).for_each(|y| multiply(y, &self.column_scales));
            for (bound, r) in bounds.iter_mut().zip(self.row_scales.iter().cycle()) {
                *bound /= r;
            }
        }
        let y = MatRef::new(&y, width, count, Order::ColumnMajor);
        let bounds = MatRef::new(&bounds, height, count, Order::ColumnMajor);

        // Many threads that shared out only the rows of a column-major A would each read short runs. So its columns are
        // cut too, into parts whose number depends on the sizes alone, as the order of summation must.
        let is_cut =
            reads_in_place && self.a.local.order() == Order::ColumnMajor && width >= WIDE && count <= 2;
        let parts = if is_cut { COLUMN_PARTS } else { 1 };
        let part_width = width.div_ceil(parts);
        let most_rows = if reads_in_place { CACHED_SUMS / (count * W::PARTS.pow(2)) } else { TILE / 2 };
        let split = ProductSplit::new(self.a.local, y, team.size().div_ceil(parts));
        let task_rows = split.lines_in_a_task(height, most_rows, 16);

        let len = height * count;
        let mut high = vec![W::ZERO; parts * len];
        let mut low = vec![W::ZERO; parts * len];
        let sums_of_parts = high.chunks_mut(len).zip(low.chunks_mut(len)).enumerate();
        let tasks = sums_of_parts.flat_map(|(part, (high, low))| {
            let high_pieces = MatMut::new(high, height, count, Order::ColumnMajor).row_chunks(task_rows);
            let low_pieces = MatMut::new(low, height, count, Order::ColumnMajor).row_chunks(task_rows);
            high_pieces.zip(low_pieces).map(move |((rows, high), (_, low))| (part, rows, high, low))
        });
        team.for_each(tasks.collect::<Vec<_>>(), |(part, rows, mut high, mut low)| {
            let bounds = bounds.part(rows.clone(), ..);
            let mut add = |columns: Range<usize>, a: MatRef<'_, W>| {
                let sums = SplitSums { bounds, high: high.reborrow(), low: low.reborrow() };
                add_compensated_product(self.machine.cpu, a, y.part(columns, ..), sums);
            };
            if reads_in_place {
                let columns = part * part_width..width.min((part + 1) * part_width);
                add(columns.clone(), self.a.local.part(rows, columns));
            } else {
                self.visit_tiles(rows, TILE, add);
            }
        });
        for sums in [&mut high, &mut low] {
            let (total, other_parts) = sums.split_at_mut(len);
            for part in other_parts.chunks(len) {
                vector::add_multiple(self.machine.cpu, total, W::ONE, part);
            }
            sums.truncate(len);
        }

        if reads_in_place {
            high.chunks_mut(height)
                .chain(low.chunks_mut(height))
                .for_each(|sums| multiply(sums, &self.row_scales));
        }
        [high, low]
    }

    /// The 2-norm of each row of Â. The first call takes a pass over A, on all ranks together.
    pub(crate) fn row_norms(&self) -> Result<&[W], CommError> {
        if let Some(norms) = self.row_norms.get() {
            return Ok(norms);
        }
        let mut local = vec![0.0; self.row_scales.len()];
        self.machine.team.for_each(local.chunks_mut(TILE).enumerate(), |(index, squares)| {
            let top = index * TILE;
            self.visit_tiles(top..top + squares.len(), TILE, |_, tile| {
                for (index, line) in tile.lines().enumerate() {
                    if tile.order() == Order::RowMajor {
                        squares[index] += vector::norm(self.machine.cpu, line).powi(2);
                        continue;
                    }
                    for (square, &entry) in squares.iter_mut().zip(line) {
                        *square += (entry.conjugate() * entry).to_f64();
                    }
                }
            });
        });
        let mut squares = self.a.rows.expand(&local, 1);
        self.a.grid.all().all_reduce(&mut squares, |x, y| x + y)?;
        Ok(self.row_norms.get_or_init(|| squares.iter().map(|square| W::from_f64(square.sqrt())).collect()))
    }

    /// Calls `visit` with each run of `width` local columns, and a copy of Â at those columns and the local `rows`.
    fn visit_tiles(
        &self,
        rows: Range<usize>,
        width: usize,
        mut visit: impl FnMut(Range<usize>, MatRef<'_, W>),
    ) {
        let local_columns = self.column_scales.len();
        let mut values = vec![W::ZERO; rows.len() * width.min(local_columns)];
        for left in (0..local_columns).step_by(width) {
            let columns = left..local_columns.min(left + width);
            let mut tile = MatMut::new(&mut values, rows.len(), columns.len(), self.a.local.order());
            self.load(rows.start, left, tile.reborrow());
            visit(columns, tile.view());
        }
    }
}

/// Multiplies each entry of `vector` by its scale.
fn multiply<W: Wide>(vector: &mut [W], scales: &[f64]) {
    for (entry, &scale) in vector.iter_mut().zip(scales) {
        *entry = entry.times(scale);
    }
}
