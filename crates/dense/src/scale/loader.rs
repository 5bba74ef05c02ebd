//! Copies Â into the block columns in which it is factored.

use halfstep_kernels::threads::recording;
use halfstep_kernels::{MatMut, Order, Scalar, Wide, copy};

use super::system::ScaledSystem;
use crate::matrix::Share;
use crate::{Method, Observer};

/// Rows of a block column that are loaded at a time.
const LOADED_ROWS: usize = 512;
/// Shuffled columns that are gathered into a small buffer, and then transposed.
const GATHERED_COLUMNS: usize = 16;

pub(super) struct Loader<'a, W> {
    pub(super) system: &'a ScaledSystem<'a, W>,
    /// For Cholesky, the pages above the diagonal are never touched.
    pub(super) method: Method,
    /// If given, the [lines of A](Self::gather) in this order become the columns. Cholesky takes its rows in the same
    /// order. Only for a moderate scaling on one rank.
    pub(super) order: Option<&'a [usize]>,
    /// Once it has cancelled, nothing more is loaded.
    pub(super) observer: &'a dyn Observer,
}

impl<W: Wide> Loader<'_, W> {
    /// Fills a `piece` of a block column, from the local row `top` and the global column `left` on.
    pub(super) fn fill<T: Scalar>(&self, top: usize, left: usize, piece: MatMut<'_, T>) {
        let Share { rows, columns, .. } = self.system.a;
        let first_needed = if self.method == Method::Cholesky { rows.local(left) } else { 0 };
        let skipped = first_needed.saturating_sub(top).min(piece.rows());
        let top = top + skipped;
        let needed = piece.part(skipped.., ..);
        if self.observer.is_cancelled() || needed.rows() == 0 {
            return;
        }
        if let Some(order) = self.order {
            let rows = top..top + needed.rows();
            let columns = &order[left..left + needed.columns()];
            return match self.method {
                Method::Cholesky => self.gather(columns, &order[rows], needed),
                Method::Lu => self.gather(columns, &Vec::from_iter(rows), needed),
            };
        }
        for (rows, target) in needed.row_chunks(LOADED_ROWS) {
            self.system.load(top + rows.start, columns.local(left), target);
        }
    }

    /// Fills each column of `target` with some `places` in one of the `lines` of Â, as they lie in memory. For LU, a
    /// row-major A therefore gives its transpose. Picking entries from every row would take several times as long.
    fn gather<T: Scalar>(&self, lines: &[usize], places: &[usize], target: MatMut<'_, T>) {
        let ScaledSystem { machine, a, row_scales, column_scales, .. } = self.system;
        let is_by_rows = a.local.order() == Order::RowMajor;
        let is_mirrored = is_by_rows && self.method == Method::Cholesky;
        let (line_scales, place_scales) =
            if is_by_rows { (row_scales, column_scales) } else { (column_scales, row_scales) };
        let place_scales: Vec<f64> = places.iter().map(|&place| place_scales[place]).collect();
        recording::count_traffic(lines.len() * (a.n() * size_of::<W>() + 2 * places.len() * size_of::<T>()));
        let mut values = vec![T::ZERO; places.len() * GATHERED_COLUMNS];
        for (band, target) in target.column_chunks(GATHERED_COLUMNS) {
            let mut gathered = MatMut::new(&mut values, places.len(), band.len(), Order::ColumnMajor);
            for (column, &line) in lines[band].iter().enumerate() {
                let entries = a.local.line(line);
                let line_scale = line_scales[line];
                for ((scaled, &place), &scale) in
                    gathered.line(column).iter_mut().zip(places).zip(&place_scales)
                {
                    let entry = if is_mirrored { entries[place].conjugate() } else { entries[place] };
                    *scaled = T::from_parts(entry.times(scale * line_scale).parts());
                }
            }
            copy(machine.cpu, gathered.view(), target);
        }
    }
}
