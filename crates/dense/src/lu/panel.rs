//! Factors one block column, together with the other ranks of its process column.
//!
//! Each rank works on a column-major copy: the diagonal block, which all of them hold and change alike, on top of
//! its own rows below. So the choice of each pivot is the only thing that needs a message.

use std::cmp::Reverse;
use std::ops::Range;

use bytemuck::{bytes_of, cast_slice, cast_slice_mut, pod_collect_to_vec, pod_read_unaligned};
use halfstep_comm::{CommError, Group};
use halfstep_kernels::memory::{Buffer, MemoryError};
use halfstep_kernels::{
    Machine, MatMut, MatRef, Order, PackedProduct, Scalar, copy, subtract_product, vector,
};

use super::Form;
use crate::layout::Cyclic;
use crate::triangular::Triangle;

/// Columns that are eliminated one at a time.
const LEAF: usize = 8;

/// What the other block columns need of a factored one.
pub(super) struct Panel<T> {
    /// The pivots' global rows, and then for each a 1 if it was bad.
    header: Vec<usize>,
    /// L₁₁ and U₁₁, column-major.
    diagonal: Buffer<T>,
    packed_l: Buffer<u8>,
    /// For Cholesky's factors, the conjugate transpose of each block of L₂₁.
    packed_u: Buffer<u8>,
    packed_bytes: [usize; 2],
}

impl<T: Scalar> Panel<T> {
    pub(super) fn pivots(&self) -> &[usize] {
        &self.header[..self.header.len() / 2]
    }

    /// The panel's own columns whose pivots were bad.
    pub(super) fn bad_pivots(&self) -> impl Iterator<Item = usize> {
        let width = self.pivots().len();
        (0..width).filter(move |column| self.header[width + column] == 1)
    }

    pub(super) fn diagonal(&self) -> MatRef<'_, T> {
        let width = self.pivots().len();
        MatRef::new(&self.diagonal, width, width, Order::ColumnMajor)
    }

    /// This process row's part of L₂₁.
    pub(super) fn packed_l(&self) -> &[u8] {
        &self.packed_l[..self.packed_bytes[0]]
    }

    pub(super) fn packed_u(&self) -> &[u8] {
        &self.packed_u[..self.packed_bytes[1]]
    }

    /// What travels along the process row.
    pub(super) fn parts(&mut self) -> [&mut [u8]; 4] {
        [
            cast_slice_mut(&mut self.header),
            cast_slice_mut(&mut self.diagonal),
            &mut self.packed_l[..self.packed_bytes[0]],
            &mut self.packed_u[..self.packed_bytes[1]],
        ]
    }
}

pub(super) struct PanelFactorizer<'a, T> {
    machine: &'a Machine,
    group: Group<'a>,
    rows: Cyclic,
    block: usize,
    product: PackedProduct<T>,
    form: Form,
    work: Buffer<T>,
}

impl<'a, T: Scalar> PanelFactorizer<'a, T> {
    pub(super) fn new(
        machine: &'a Machine,
        group: Group<'a>,
        rows: Cyclic,
        block: usize,
        product: PackedProduct<T>,
        form: Form,
    ) -> Result<Self, MemoryError> {
        let work = Buffer::zeros(padded::<T>(block + rows.local_len() - rows.local(block)), block)?;
        Ok(Self { machine, group, rows, block, product, form, work })
    }

    /// Room for the panel of any step.
    pub(super) fn empty_panel(&self) -> Result<Panel<T>, MemoryError> {
        let [l_bytes, u_bytes] = self.packed_bytes(self.block);
        Ok(Panel {
            header: Vec::new(),
            diagonal: Buffer::zeros(self.block, self.block)?,
            packed_l: Buffer::zeros(l_bytes, 1)?,
            packed_u: Buffer::zeros(u_bytes, 1)?,
            packed_bytes: [0; 2],
        })
    }

    /// Gives `panel` the sizes of `step`.
    pub(super) fn expect(&self, step: Range<usize>, panel: &mut Panel<T>) {
        panel.header = vec![0; 2 * step.len()];
        panel.packed_bytes = self.packed_bytes(step.end);
    }

    /// The sizes of the packed L and U of a panel whose L₂₁ starts at a global row.
    fn packed_bytes(&self, top: usize) -> [usize; 2] {
        let rows = self.rows.local_len() - self.rows.local(top);
        let blocks = if self.form == Form::Cholesky { rows.div_ceil(self.block) } else { 0 };
        [self.product.a_bytes(rows), blocks * self.product.b_bytes(self.block)]
    }

    /// Factors the block column of `step` in place, and describes it in `panel`.
    pub(super) fn factor(
        &mut self,
        step: Range<usize>,
        column: MatMut<'_, T>,
        panel: &mut Panel<T>,
    ) -> Result<(), CommError> {
        self.expect(step.clone(), panel);
        let Self { machine, group, rows, block, product, form, .. } = *self;
        let (cpu, width, task_rows) = (machine.cpu, step.len(), 2 * PackedProduct::<T>::SPLIT);
        let (above, mut below) = column.split_rows(rows.local(step.end));
        let own_diagonal = rows.holds(step.start).then(|| above.part(rows.local(step.start).., ..));
        let height = width + below.rows();
        let mut work =
            MatMut::new(&mut self.work, padded::<T>(height), width, Order::ColumnMajor).part(..height, ..);

        let diagonal = &mut panel.diagonal[..width * width];
        if let Some(own) = &own_diagonal {
            copy(cpu, own.view(), MatMut::new(diagonal, width, width, Order::ColumnMajor));
        }
        group.broadcast(rows.owner(step.start), diagonal)?;
        let mut diagonal = MatMut::new(diagonal, width, width, Order::ColumnMajor);
        let (work_top, work_below) = work.reborrow().split_rows(width);
        copy(cpu, diagonal.view(), work_top);
        let source = below.view();
        machine
            .team
            .for_each(work_below.row_chunks(task_rows), |(rows, to)| copy(cpu, source.part(rows, ..), to));

        let mut elimination =
            Elimination { machine, group, rows, form, step, work, header: &mut panel.header };
        elimination.factor(0..width)?;
        let (top, factored) = elimination.work.split_rows(width);

        copy(cpu, top.view(), diagonal.reborrow());
        if let Some(own) = own_diagonal {
            copy(cpu, diagonal.view(), own);
        }
        let (all, packed) = (factored.view(), &mut panel.packed_l[..panel.packed_bytes[0]]);
        let packed = packed.chunks_mut(product.a_bytes(task_rows));
        machine.team.for_each(below.reborrow().row_chunks(task_rows).zip(packed), |((rows, to), packed)| {
            let l = all.part(rows, ..);
            product.pack_a(l, packed);
            copy(cpu, l, to);
        });
        let packed = panel.packed_u[..panel.packed_bytes[1]].chunks_mut(product.b_bytes(block));
        machine.team.for_each(factored.row_chunks(block).zip(packed), |((rows, mut l), packed)| {
            (0..width).for_each(|column| vector::conjugate(l.line(column)));
            product.pack_b(l.view().transposed(), &mut packed[..product.b_bytes(rows.len())]);
        });
        Ok(())
    }
}

/// An odd number of cache lines, so that the entries of a row fall into different cache sets.
fn padded<T>(rows: usize) -> usize {
    let line = 64 / size_of::<T>();
    (rows.div_ceil(line) | 1) * line
}

/// The recursive elimination of one panel.
struct Elimination<'a, T> {
    machine: &'a Machine,
    group: Group<'a>,
    rows: Cyclic,
    form: Form,
    step: Range<usize>,
    work: MatMut<'a, T>,
    header: &'a mut [usize],
}

impl<T: Scalar> Elimination<'_, T> {
    /// Factors `columns`, on which all earlier columns have already acted.
    fn factor(&mut self, columns: Range<usize>) -> Result<(), CommError> {
        let Range { start, end } = columns;
        if columns.len() <= LEAF {
            for column in columns {
                self.apply(start..column, column..column + 1);
                self.eliminate(column)?;
            }
            return Ok(());
        }
        let middle = start + (columns.len() / 2).next_multiple_of(LEAF);
        self.factor(start..middle)?;
        self.apply(start..middle, middle..end);
        self.factor(middle..end)
    }

    /// Lets the `factored` columns act on `columns`, which follow them.
    fn apply(&mut self, factored: Range<usize>, columns: Range<usize>) {
        let (left, right) =
            self.work.reborrow().part(factored.start.., ..columns.end).split_columns(columns.start);
        let l = left.view().part(.., factored.clone());
        let (mut u, rest) = right.split_rows(factored.len());
        if self.form == Form::Cholesky {
            let mirror = l.part(factored.len()..factored.len() + columns.len(), ..);
            copy(self.machine.cpu, mirror.transposed(), u.reborrow());
            (0..columns.len()).for_each(|column| vector::conjugate(u.line(column)));
        } else {
            Triangle::L.solve(self.machine, l.part(..factored.len(), ..), u.reborrow());
        }
        subtract_product(self.machine, l.part(factored.len().., ..), u.view(), rest);
    }

    /// Brings the pivot of `column` to the diagonal, and divides what is below by it.
    fn eliminate(&mut self, column: usize) -> Result<(), CommError> {
        let (cpu, pivots) = (self.machine.cpu, self.form == Form::Pivoted);
        let candidates = &self.work.line(column)[column..];
        let best =
            column + pivots.then(|| vector::position_of_largest(cpu, candidates)).flatten().unwrap_or(0);
        self.header[column] = if self.group.size() == 1 || !pivots {
            self.work.swap_rows(column, best);
            self.global(best)
        } else {
            self.agree_on_pivot(column, best)?
        };
        let (above, below) = self.work.line(column).split_at_mut(column + 1);
        let (pivot, stand_in) = match self.form {
            Form::Cholesky => {
                let root = above[column].to_f64().sqrt();
                ((root > 0.0).then(|| T::from_f64(root)), T::ONE)
            }
            _ => (Some(above[column]).filter(|&pivot| pivot != T::ZERO), T::EPSILON),
        };
        self.header[self.step.len() + column] = usize::from(pivot.is_none());
        above[column] = pivot.unwrap_or(stand_in);
        vector::divide(cpu, below, above[column]);
        Ok(())
    }

    /// Every rank offers its `best` row. The largest offer, or the first of equals, is exchanged with the row on
    /// the diagonal. Returns its global row.
    fn agree_on_pivot(&mut self, column: usize, best: usize) -> Result<usize, CommError> {
        let width = self.step.len();
        let row: Vec<T> = (0..width).map(|j| self.work[(best, j)]).collect();
        let offer = [bytes_of(&self.global(best)), cast_slice(&row)].concat();
        let all = self.group.all_gather(&offer)?;
        let offers = all.chunks(offer.len()).map(|offer| {
            let (global, row) = offer.split_at(size_of::<usize>());
            (pod_read_unaligned::<usize>(global), pod_collect_to_vec::<u8, T>(row))
        });
        let (global, row) =
            offers.max_by_key(|(global, row)| (row[column].size(), Reverse(*global))).expect("our own offer");
        if global == self.global(best) {
            self.work.swap_rows(column, best);
        } else {
            (0..width).for_each(|j| self.work[(column, j)] = row[j]);
        }
        Ok(global)
    }

    /// The global row of a row of the working copy.
    fn global(&self, row: usize) -> usize {
        match row.checked_sub(self.step.len()) {
            None => self.step.start + row,
            Some(below) => self.rows.global(self.rows.local(self.step.end) + below),
        }
    }
}
