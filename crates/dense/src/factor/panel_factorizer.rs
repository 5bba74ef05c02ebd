//! Turns a block column into a [`Panel`], together with the other ranks of its process column.
//!
//! Each rank works on a column-major copy: the diagonal block, which all of them hold and change alike, on top of
//! its own rows below. So the choice of each pivot is the only thing that needs a message. Within the rank, each
//! thread of a crew keeps one *slab* of the copy's rows, for all columns of the panel.

use std::ops::Range;
use std::sync::Arc;

use halfstep_comm::CommError;
use halfstep_kernels::memory::{Buffer, MemoryError};
use halfstep_kernels::threads::recording;
use halfstep_kernels::{Machine, MatMut, MatRef, Order, PackedProduct, Precision, Scalar, copy, vector};

use super::cholesky;
use super::elimination::Elimination;
use super::mixed::{ColumnSize, Gauge};
use super::options::{Context, FactorOptions};
use super::panel::{PackedBytes, Packing, Panel};
use super::schedule::{Step, panel_threads};
use crate::Method;
use crate::matrix::Layout;

/// Slabs have a multiple of so many rows, which fills whole vectors and cache lines.
const SLAB_GRANULE: usize = 32;

pub(super) struct PanelFactorizer<'a, T> {
    context: Context<'a>,
    options: FactorOptions,
    layout: Layout,
    /// The column-major copy.
    work: Buffer<T>,
    /// Every panel made so far. One that nothing else refers to is used again.
    panels: Vec<Arc<Panel<T>>>,
}

impl<'a, T: Scalar> PanelFactorizer<'a, T> {
    pub(super) fn new(
        context: Context<'a>,
        options: FactorOptions,
        layout: Layout,
    ) -> Result<Self, MemoryError> {
        let block = layout.rows.block();
        let height = block + layout.rows.local_len() - layout.rows.local(block);
        let work = Buffer::zeros(padded_height::<T>(height), block)?;
        Ok(Self { context, options, layout, work, panels: Vec::new() })
    }

    /// The bytes in the message of the first panel, which is the largest.
    pub(super) fn largest_message(&self) -> usize {
        let block = self.layout.rows.block();
        let PackedBytes { lower, upper } = self.most_packed_bytes(block);
        block * (size_of::<usize>() + 1) + block * block * size_of::<T>() + lower + upper
    }

    /// A panel with the sizes of `step`, to be filled by [`Self::factor`] or by a message.
    pub(super) fn empty_panel(&mut self, step: &Step, is_measured: bool) -> Result<Panel<T>, MemoryError> {
        let widest = self.product(self.options.precision);
        let unused = self.panels.iter().position(|panel| Arc::strong_count(panel) == 1);
        let mut panel = match unused.and_then(|index| Arc::into_inner(self.panels.swap_remove(index))) {
            Some(panel) => panel,
            None => {
                Panel::with_room(self.layout.rows.block(), widest, self.most_packed_bytes(step.indices.end))?
            }
        };
        panel.resize(step.indices.len(), is_measured);
        self.set_precision(step, &mut panel, self.options.precision);
        Ok(panel)
    }

    /// Readies `panel`, which has its sizes, for an update in the precision that the `gauge` chooses.
    pub(super) fn choose_precision(&self, step: &Step, panel: &mut Panel<T>, gauge: &Gauge) {
        let precision = gauge.precision_of(&panel.sizes, T::PRECISION);
        self.set_precision(step, panel, precision.unwrap_or(self.options.precision));
    }

    /// `precision` is no wider than that of the options.
    fn set_precision(&self, step: &Step, panel: &mut Panel<T>, precision: Precision) {
        panel.precision = precision;
        panel.product = self.product(precision);
        panel.used = self.packed_bytes(panel.product, step.indices.end);
    }

    fn product(&self, precision: Precision) -> PackedProduct<T> {
        PackedProduct::new(self.context.machine.cpu, precision, self.layout.rows.block())
    }

    fn packing(&self, product: PackedProduct<T>) -> Packing<T> {
        match self.context.gpu_for::<T>() {
            Some(_) => Packing::Plain { width: self.layout.rows.block() },
            None => Packing::ForProduct(product),
        }
    }

    /// Whether panels bring L₂₁ᴴ along. A GPU transposes L₂₁ for itself.
    fn packs_transpose(&self) -> bool {
        self.options.method == Method::Cholesky && self.context.gpu_for::<T>().is_none()
    }

    /// Makes a filled panel ready for tasks to share. Its memory returns here when they have all dropped it.
    pub(super) fn share(&mut self, panel: Panel<T>) -> Arc<Panel<T>> {
        let panel = Arc::new(panel);
        self.panels.push(Arc::clone(&panel));
        panel
    }

    /// Factors this rank's rows of the block column of `step` in place, and describes them in `panel`.
    /// A `gauge` chooses the precision in which they are packed.
    pub(super) fn factor(
        &mut self,
        step: &Step,
        column: MatMut<'_, T>,
        panel: &mut Panel<T>,
        gauge: Option<&Gauge>,
    ) -> Result<(), CommError> {
        let Layout { rows, columns } = self.layout;
        let machine = self.context.machine;
        let rows_below = rows.local_len() - rows.local(step.indices.end);
        let is_update_under_way =
            step.number > 0 && self.options.schedule.steps_in_flight(machine.team.size()) > 1;
        let columns_being_updated =
            if is_update_under_way { columns.local_len() - columns.local(step.indices.end) } else { 0 };
        let threads =
            panel_threads(machine.team.size(), rows_below, step.indices.len(), columns_being_updated);
        let height = step.indices.len() + rows_below;
        let slab_rows = height.div_ceil(threads).next_multiple_of(SLAB_GRANULE);
        machine.with_crew(height.div_ceil(slab_rows), |crew| {
            self.factor_on(crew, slab_rows, step, column, panel, gauge)
        })
    }

    fn factor_on(
        &mut self,
        crew: &Machine,
        slab_rows: usize,
        step: &Step,
        column: MatMut<'_, T>,
        panel: &mut Panel<T>,
        gauge: Option<&Gauge>,
    ) -> Result<(), CommError> {
        let rows = self.layout.rows;
        let width = step.indices.len();
        let (above, below) = column.split_rows(rows.local(step.indices.end));
        let stored = StoredPanel { diagonal: above.part(rows.local(step.indices.start).., ..), below };
        let height = width + stored.below.rows();
        let mut values = std::mem::take(&mut self.work);
        let mut work = MatMut::new(&mut values, padded_height::<T>(height), width, Order::ColumnMajor)
            .part(..height, ..);

        self.copy_in(crew, slab_rows, step, &stored, panel, work.reborrow())?;
        let elimination = Elimination {
            crew,
            slab_rows,
            group: self.context.grid.column(),
            rows,
            options: self.options,
            step,
            work: work.reborrow(),
            pivots: &mut panel.pivots,
            is_bad: &mut panel.is_bad,
            sizes: &mut panel.sizes,
            pending_division: None,
        };
        elimination.run()?;
        if let Some(gauge) = gauge {
            self.measure_multipliers(crew, work.view(), &mut panel.sizes)?;
            self.choose_precision(step, panel, gauge);
        }
        self.copy_out(crew, slab_rows, work, stored, panel);
        self.work = values;
        Ok(())
    }

    /// Fills `work` with the diagonal block, from whichever rank holds it, on top of this rank's rows below it.
    fn copy_in(
        &self,
        crew: &Machine,
        slab_rows: usize,
        step: &Step,
        stored: &StoredPanel<'_, T>,
        panel: &mut Panel<T>,
        work: MatMut<'_, T>,
    ) -> Result<(), CommError> {
        let cpu = crew.cpu;
        let width = step.indices.len();
        let diagonal = &mut panel.diagonal[..width * width];
        if stored.diagonal.rows() > 0 {
            copy(cpu, stored.diagonal.view(), MatMut::new(diagonal, width, width, Order::ColumnMajor));
        }
        self.context.grid.column().broadcast(self.layout.rows.owner(step.indices.start), diagonal)?;
        let diagonal = MatRef::new(diagonal, width, width, Order::ColumnMajor);
        let below = stored.below.view();
        crew.team.for_each(work.row_chunks(slab_rows), |(rows, slab)| {
            let rows_of_diagonal = rows.start.min(width)..rows.end.min(width);
            let rows_below = rows.start.saturating_sub(width)..rows.end.saturating_sub(width);
            recording::count_traffic(rows.len() * width * size_of::<T>());
            let (upper_part, lower_part) = slab.split_rows(rows_of_diagonal.len());
            copy(cpu, diagonal.part(rows_of_diagonal, ..), upper_part);
            copy(cpu, below.part(rows_below, ..), lower_part);
        });
        Ok(())
    }

    /// Completes `sizes`, which have their pivots. One thread sums each column, so the threads change no bit.
    fn measure_multipliers(
        &self,
        crew: &Machine,
        work: MatRef<'_, T>,
        sizes: &mut [ColumnSize],
    ) -> Result<(), CommError> {
        let group = self.context.grid.column();
        let width = sizes.len();
        let mut squares = vec![0.0; width];
        let task_columns = width.div_ceil(crew.team.size());
        crew.team.for_each(squares.chunks_mut(task_columns).enumerate(), |(task, squares)| {
            for (column, square) in (task * task_columns..).zip(squares) {
                // Every rank has the diagonal block, and only one may count it.
                let top = if group.member() == 0 { column + 1 } else { width };
                let parts: &[T::Real] = bytemuck::cast_slice(&work.line(column)[top..]);
                *square = vector::dot(crew.cpu, parts, parts).to_f64();
            }
        });
        group.all_reduce(&mut squares, |x, y| x + y)?;
        for (size, square) in sizes.iter_mut().zip(squares) {
            size.multipliers = match self.options.method {
                Method::Lu => square,
                Method::Cholesky => square / size.pivot,
            };
        }
        Ok(())
    }

    /// Writes the factored `work` back into the matrix, and into `panel` in packed form.
    fn copy_out(
        &self,
        crew: &Machine,
        slab_rows: usize,
        work: MatMut<'_, T>,
        stored: StoredPanel<'_, T>,
        panel: &mut Panel<T>,
    ) {
        let width = work.columns();
        let product = panel.product;
        let packing = self.packing(product);
        let (work_diagonal, factored) = work.split_rows(width);
        let mut destinations =
            vec![Destination::Diagonal(MatMut::new(&mut panel.diagonal, width, width, Order::ColumnMajor))];
        if stored.diagonal.rows() > 0 {
            destinations.push(Destination::Diagonal(stored.diagonal));
        }
        let piece_rows = slab_rows.next_multiple_of(PackedProduct::<T>::SPLIT);
        let packed_pieces = panel.lower[..panel.used.lower].chunks_mut(packing.bytes(piece_rows));
        let pieces = stored.below.row_chunks(piece_rows).zip(packed_pieces);
        destinations.extend(pieces.map(|((rows, stored), packed)| Destination::Lower {
            rows,
            stored,
            packed,
        }));
        let diagonal_factors = work_diagonal.view();
        let lower = factored.view();
        crew.team.for_each(destinations, |destination| match destination {
            Destination::Diagonal(target) => copy(crew.cpu, diagonal_factors, target),
            Destination::Lower { rows, stored, packed } => {
                store_and_pack(crew, packing, lower.part(rows, ..), stored, packed)
            }
        });
        if self.packs_transpose() {
            cholesky::pack_transpose(crew, product, factored, &mut panel.upper[..panel.used.upper]);
        }
    }

    /// Room for a panel from the global row `top` on, whichever precision it gets.
    fn most_packed_bytes(&self, top: usize) -> PackedBytes {
        let mut most = PackedBytes { lower: 0, upper: 0 };
        for product in self.product(self.options.precision).and_narrower() {
            let PackedBytes { lower, upper } = self.packed_bytes(product, top);
            most.lower = most.lower.max(lower);
            most.upper = most.upper.max(upper);
        }
        most
    }

    /// The sizes of a panel whose L₂₁ starts at the global row `top`.
    fn packed_bytes(&self, product: PackedProduct<T>, top: usize) -> PackedBytes {
        let rows = self.layout.rows;
        let height = rows.local_len() - rows.local(top);
        let upper_blocks = if self.packs_transpose() { height.div_ceil(rows.block()) } else { 0 };
        PackedBytes {
            lower: self.packing(product).bytes(height),
            upper: upper_blocks * product.b_bytes(rows.block()),
        }
    }
}

/// This rank's rows of a panel, where the matrix has them.
struct StoredPanel<'a, T> {
    /// It has no rows on the ranks that do not hold it.
    diagonal: MatMut<'a, T>,
    below: MatMut<'a, T>,
}

/// A place to which a part of the factored working copy goes.
enum Destination<'a, T> {
    Diagonal(MatMut<'a, T>),
    /// Some rows of L₂₁, in the matrix and packed.
    Lower {
        rows: Range<usize>,
        stored: MatMut<'a, T>,
        packed: &'a mut [u8],
    },
}

/// Writes a slab of L₂₁ back into the matrix and packs it, in pieces that stay in the cache between the two.
fn store_and_pack<T: Scalar>(
    machine: &Machine,
    packing: Packing<T>,
    slab: MatRef<'_, T>,
    stored: MatMut<'_, T>,
    packed: &mut [u8],
) {
    let piece_rows = 2 * PackedProduct::<T>::SPLIT;
    recording::count_traffic(slab.rows() * slab.columns() * size_of::<T>() + packed.len());
    for ((rows, stored), packed) in
        stored.row_chunks(piece_rows).zip(packed.chunks_mut(packing.bytes(piece_rows)))
    {
        let piece = slab.part(rows, ..);
        packing.pack(machine.cpu, piece, packed);
        copy(machine.cpu, piece, stored);
    }
}

/// An odd number of cache lines, so that the entries of a row fall into different cache sets.
fn padded_height<T>(rows: usize) -> usize {
    let line = 64 / size_of::<T>();
    (rows.div_ceil(line) | 1) * line
}
