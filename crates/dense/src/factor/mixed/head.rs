//! The first steps in `f64`, with their updates put off until a block column is needed.

use std::sync::Arc;

use halfstep_comm::CommError;
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::threads::recording;
use halfstep_kernels::{MatMut, MatRef, Order, Precision, Scalar, Wide, copy};

use super::{Gauge, Mixed};
use crate::api::observer::check_cancelled;
use crate::factor::driver::{Driver, Results};
use crate::factor::panel::Panel;
use crate::factor::schedule::Step;
use crate::factor::trailing::Trailing;
use crate::factor::{FactorOptions, Factors, Schedule};
use crate::matrix::{BlockColumnMut, BlockMatrix, Layout, fill_columns};
use crate::{Error, Method};

/// The `f64` copies of block columns take about so many bytes, and a thirty-second of this rank's A.
const SCRATCH_BYTES: usize = 16 << 20;
/// The rows of a block column that one task narrows.
const NARROWED_ROWS: usize = 512;

/// The finished steps.
pub(super) struct Head<'a, W: Wide> {
    mixed: Mixed<'a, W>,
    /// Their block columns, and room for more.
    matrix: BlockMatrix<W>,
    steps: Vec<(Step, Arc<Panel<W>>)>,
    pub(super) results: Results,
}

/// The head's block columns, its U₁₂ if the method is LU, and the matrix that they leave.
type NarrowComplement<W> = (Factors<W>, Option<BlockMatrix<W>>, BlockMatrix<<W as Wide>::Single>);

impl<'a, W: Wide> Head<'a, W> {
    /// Takes steps until the `gauge` ends the stage.
    pub(super) fn factor(mixed: Mixed<'a, W>, gauge: &mut Gauge) -> Result<Self, Error> {
        let Mixed { context, layout, .. } = mixed;
        let columns = layout.columns.up_to(gauge.most_head_columns());
        let matrix = BlockMatrix::zeros(Layout { columns, ..layout })?;
        let mut head = Self { mixed, matrix, steps: Vec::new(), results: Results::default() };
        // No update runs beside a panel, so each may have all threads.
        let options = FactorOptions { schedule: Schedule::Plain, ..mixed.options(Precision::F64) };
        head.results =
            Driver::new(context, options, layout, Some(gauge), Results::default())?.run(&mut head)?;
        Ok(head)
    }

    /// For a head after which nothing remains to be done.
    pub(super) fn into_factors(self) -> Factors<W> {
        self.results.into_factors(self.matrix, self.mixed.method, 0)
    }

    /// The whole matrix as the steps so far leave it.
    pub(super) fn into_wide_matrix(self) -> Result<BlockMatrix<W>, Error> {
        let Self { mixed, matrix: finished, steps, results } = self;
        let machine = mixed.context.machine;
        let mut matrix = BlockMatrix::zeros(mixed.layout)?;
        let (factored, remaining): (Vec<_>, Vec<_>) =
            matrix.block_columns_mut().partition(|column| column.columns.start < results.pivots.len());
        fill_columns(&machine.team, factored.into_iter(), &|top, left, piece| {
            copy(machine.cpu, finished.block_column(left).part(top..top + piece.rows(), ..), piece);
        });
        drop(finished);
        catch_up(mixed, &steps, remaining)?;
        Ok(matrix)
    }

    /// Applies the steps to all remaining block columns, and rounds what is left of them to `f32`.
    pub(super) fn into_narrow_complement(self) -> Result<NarrowComplement<W>, Error> {
        let Layout { rows, columns } = self.mixed.layout;
        let factored = self.results.pivots.len();
        let mut complement = BlockMatrix::zeros(self.mixed.layout)?;
        let mut upper = match self.mixed.method {
            Method::Lu => Some(BlockMatrix::zeros(Layout { rows: rows.up_to(factored), columns })?),
            Method::Cholesky => None,
        };
        let mut upper_columns = upper.iter_mut().flat_map(BlockMatrix::block_columns_mut);
        let mut targets: Vec<_> = complement
            .block_columns_mut()
            .map(|narrow| Target { narrow, upper: upper_columns.next().map(|column| column.entries) })
            .filter(|target| target.narrow.columns.start >= factored)
            .collect();

        let at_a_time = self.columns_at_a_time().min(targets.len()).max(1);
        let mut scratch = Buffer::zeros(rows.local_len() * columns.block(), at_a_time)?;
        for targets in targets.chunks_mut(at_a_time) {
            self.narrow(&mut scratch, targets)?;
        }
        drop(upper_columns);
        Ok((self.into_factors(), upper, complement))
    }

    /// One block column for each thread, where memory allows. The ranks of a process column must agree on it.
    fn columns_at_a_time(&self) -> usize {
        let Layout { rows, columns } = self.mixed.layout;
        let context = self.mixed.context;
        let column_bytes =
            rows.global_len().div_ceil(context.grid.column().size()) * columns.block() * size_of::<W>();
        let allowed = (SCRATCH_BYTES / column_bytes + columns.local_len() / columns.block() / 32).max(2);
        if context.grid.column().size() > 1 { allowed } else { allowed.min(context.machine.team.size()) }
    }

    /// Takes some block columns through the steps in `scratch`, and stores them in their `targets`.
    fn narrow(&self, mut scratch: &mut [W], targets: &mut [Target<'_, W>]) -> Result<(), Error> {
        let machine = self.mixed.context.machine;
        let rows = self.mixed.layout.rows;
        let mut copies = Vec::new();
        for Target { narrow, .. } in &*targets {
            let width = narrow.columns.len();
            let values =
                scratch.split_off_mut(..rows.local_len() * width).expect("the scratch was sized for them");
            let entries = MatMut::new(values, rows.local_len(), width, Order::RowMajor);
            copies.push(BlockColumnMut { columns: narrow.columns.clone(), home: narrow.home, entries });
        }
        catch_up(self.mixed, &self.steps, copies.iter_mut().map(BlockColumnMut::reborrow).collect())?;

        let upper_rows = rows.local(self.results.pivots.len());
        let mut pieces = Vec::new();
        for (target, updated) in targets.iter_mut().zip(&copies) {
            let updated = updated.entries.view();
            let top = match &mut target.upper {
                Some(upper) => {
                    copy(machine.cpu, updated.part(..upper_rows, ..), upper.reborrow());
                    upper_rows
                }
                None => rows.local(target.narrow.columns.start),
            };
            let below = updated.part(top.., ..);
            let chunks = target.narrow.entries.reborrow().part(top.., ..).row_chunks(NARROWED_ROWS);
            pieces.extend(chunks.map(|(rows, piece)| (below.part(rows, ..), piece)));
        }
        machine.team.for_each(pieces, |(wide, narrow)| round(self.mixed, wide, narrow));
        Ok(())
    }
}

/// Where a block column goes once the head has updated it.
struct Target<'a, W: Wide> {
    narrow: BlockColumnMut<'a, W::Single>,
    /// Its rows of U₁₂, for LU.
    upper: Option<MatMut<'a, W>>,
}

/// Loads `columns`, and applies `steps` to them. All ranks of the process column call this together.
fn catch_up<W: Wide>(
    mixed: Mixed<'_, W>,
    steps: &[(Step, Arc<Panel<W>>)],
    mut columns: Vec<BlockColumnMut<'_, W>>,
) -> Result<(), Error> {
    if steps.is_empty() {
        fill_columns(
            &mixed.context.machine.team,
            columns.iter_mut().map(BlockColumnMut::reborrow),
            mixed.fill_wide,
        );
        return Ok(());
    }
    mixed.setup(Some(mixed.fill_wide)).on_host(columns, |mut trailing| {
        for (step, panel) in steps {
            trailing.solve_row(step, panel)?;
            trailing.update(step, panel)?;
        }
        trailing.finish()
    })?;
    check_cancelled(mixed.context.observer)
}

/// Both are row-major.
fn round<W: Wide>(mixed: Mixed<'_, W>, wide: MatRef<'_, W>, mut narrow: MatMut<'_, W::Single>) {
    recording::count_traffic(wide.rows() * wide.columns() * size_of::<W>());
    mixed.context.machine.cpu.vectorized(
        #[inline(always)]
        || {
            for (row, entries) in wide.lines().enumerate() {
                for (rounded, entry) in narrow.line(row).iter_mut().zip(entries) {
                    *rounded = W::Single::from_parts(entry.parts());
                }
            }
        },
    );
}

/// The head only notes each step. A block column is loaded, and catches up with them all, when its panel is due.
impl<W: Wide> Trailing<W> for &mut Head<'_, W> {
    fn wait_for_block_column(&mut self, _: &Step) -> Result<(), Error> {
        Ok(())
    }

    fn with_block_column(
        &mut self,
        step: &Step,
        factor: impl FnOnce(MatMut<'_, W>) -> Result<(), CommError>,
    ) -> Result<(), Error> {
        let column = self.matrix.block_columns_mut().find(|column| column.columns == step.indices);
        let mut column = column.expect("the gauge ends the head before its room does");
        catch_up(self.mixed, &self.steps, vec![column.reborrow()])?;
        Ok(factor(column.entries)?)
    }

    fn solve_row(&mut self, _: &Step, _: &Arc<Panel<W>>) -> Result<(), Error> {
        Ok(())
    }

    fn update(&mut self, step: &Step, panel: &Arc<Panel<W>>) -> Result<(), Error> {
        self.steps.push((step.clone(), Arc::clone(panel)));
        Ok(())
    }

    fn make_progress(&mut self) -> bool {
        false
    }

    fn finish(self) -> Result<f64, Error> {
        Ok(0.0)
    }
}
