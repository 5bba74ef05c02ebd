//! The Gram matrix G, from products in any precision. Only its lower blocks are computed.

use std::ops::Range;

use halfstep_kernels::memory::{self, Buffer};
use halfstep_kernels::{Machine, MatMut, Order, PackedProduct, Precision, Scalar, Wide, vector};

use super::tall::{Tall, load_scaled, runs};
use crate::api::observer::check_cancelled;
use crate::matrix::mirror_lower;
use crate::{Error, Stage};

/// The real values that one product sums. In 16 bits each column gets a scale of its own for so many.
const DEPTH: usize = 256;
/// The packed bytes of each column that are held at a time, by a slice that has all the threads.
const SHARED_BYTES: usize = 4 << 10;
/// The bands that are packed at a time by a slice that has one thread.
const SERIAL_BANDS: usize = 2;
/// A block on the diagonal is computed in steps of this many rows, each of which ends at the diagonal.
const STAIR: usize = 48;

/// The whole of G, row-major, and the same on every rank.
pub(super) fn gram<W: Wide>(tall: &Tall<'_, W>, precision: Precision) -> Result<Vec<W>, Error> {
    let mut values = if precision == Precision::F64 {
        sum_of_slices::<W, W>(tall, precision)?
    } else {
        sum_of_slices::<W, W::Single>(tall, precision)?
    };
    check_cancelled(tall.observer)?;
    tall.rows.group.all_reduce(&mut values, |x, y| x + y)?;

    let n = tall.n();
    for (index, root) in tall.scaled_ridge_roots().into_iter().enumerate() {
        let diagonal = &mut values[index * n + index];
        *diagonal = W::from_f64(diagonal.to_f64() + root * root);
    }
    mirror_lower(tall.machine, MatMut::new(&mut values, n, n, Order::RowMajor));
    Ok(values)
}

fn sum_of_slices<W: Wide, T: Scalar>(tall: &Tall<'_, W>, precision: Precision) -> Result<Vec<W>, Error> {
    let n = tall.n();
    let slices = tall.slices(4 * DEPTH, n * n * size_of::<W>());
    let depth = (DEPTH / W::PARTS).min(slices.height);
    let is_alone = slices.height >= tall.local.rows();
    let gram = Gram::<W, T> {
        tall,
        machine: &slices.machine,
        precision,
        product: PackedProduct::new(tall.machine.cpu, precision, depth),
        factors: tall.factors(),
        depth,
        bands: if is_alone { SHARED_BYTES / (DEPTH * precision.bytes()) } else { SERIAL_BANDS },
        width: PackedProduct::<T>::SPLIT.min(n),
    };
    let mut of_slices = tall.machine.team.map(slices.ranges(), |rows| gram.of_slice(rows)).into_iter();
    let mut sum = of_slices.next().expect("there is at least one slice")?;
    for values in of_slices {
        vector::add_multiple(tall.machine.cpu, &mut sum, W::ONE, &values?);
    }
    Ok(sum)
}

/// The rows of T are cut into *bands* and its columns into *pieces*. Each piece of a band is packed twice, as the left
/// and as the right operand. Both are rounded alike, so the sum is the Gram matrix of a rounded T.
struct Gram<'a, W, T> {
    tall: &'a Tall<'a, W>,
    /// The threads of one slice.
    machine: &'a Machine,
    precision: Precision,
    product: PackedProduct<T>,
    factors: Vec<f64>,
    /// The rows in a band.
    depth: usize,
    /// The bands that are packed at a time. Their products are summed as `T`, and those sums in `f64`.
    bands: usize,
    /// The columns in a piece.
    width: usize,
}

impl<W: Wide, T: Scalar> Gram<'_, W, T> {
    fn of_slice(&self, rows: Range<usize>) -> Result<Vec<W>, Error> {
        let n = self.tall.n();
        let team = &self.machine.team;
        let pieces = n.div_ceil(self.width);
        let mut values = memory::zeros(n, n)?;
        let bands = self.bands.min(rows.len().div_ceil(self.depth));
        let mut packed = Buffer::<u8>::zeros(bands * pieces, self.packed_bytes())?;
        let mut scratch = Vec::new();
        for _ in 0..team.size().min(pieces * pieces.max(bands)) {
            scratch.push(Buffer::<T>::zeros(self.depth.max(self.width), self.width)?);
        }

        for group in runs(rows.clone(), self.bands * self.depth) {
            check_cancelled(self.tall.observer)?;
            let done = group.start as f64 / self.tall.local.rows() as f64;
            self.tall.observer.progress(Stage::Factoring(self.precision), done);
            let bands = group.len().div_ceil(self.depth);
            let packed = &mut packed[..pieces * bands * self.packed_bytes()];
            let sources = runs(0..n, self.width)
                .flat_map(|columns| runs(group.clone(), self.depth).map(move |band| (band, columns.clone())));
            let tasks = sources.zip(packed.chunks_mut(self.packed_bytes()));
            team.for_each_with(&mut scratch, tasks, |scratch, ((band, columns), packed)| {
                self.pack(band, columns, scratch, packed);
            });

            let of_pieces: Vec<&[u8]> = packed.chunks(bands * self.packed_bytes()).collect();
            let block_rows = MatMut::new(&mut values, n, n, Order::RowMajor).row_chunks(self.width);
            let blocks = block_rows.flat_map(|(rows, block_row)| {
                let blocks = block_row.part(.., ..rows.end).column_chunks(self.width);
                blocks
                    .map(move |(columns, block)| (rows.start / self.width, columns.start / self.width, block))
            });
            team.for_each_with(&mut scratch, blocks, |scratch, (left, right, block)| {
                self.add_products(of_pieces[left], of_pieces[right], left == right, scratch, block);
            });
        }
        Ok(values)
    }

    /// The bytes of one piece of one band, as both operands.
    fn packed_bytes(&self) -> usize {
        self.product.a_bytes(self.width) + self.product.b_bytes(self.width)
    }

    fn pack(&self, band: Range<usize>, columns: Range<usize>, scratch: &mut [T], packed: &mut [u8]) {
        let width = columns.len();
        let values = &mut scratch[..self.depth * width];
        values[band.len() * width..].fill(T::ZERO);
        let target = MatMut::new(values, band.len(), width, Order::RowMajor);
        load_scaled(
            self.machine,
            self.tall.local.part(band, columns.clone()),
            &self.factors[columns],
            target,
        );

        let (left, right) = packed.split_at_mut(self.product.a_bytes(self.width));
        let piece = MatMut::new(values, self.depth, width, Order::RowMajor);
        self.product.pack_b(piece.view(), &mut right[..self.product.b_bytes(width)]);
        vector::conjugate(values);
        let adjoint = MatMut::new(values, width, self.depth, Order::ColumnMajor);
        self.product.pack_a(adjoint.view(), &mut left[..self.product.a_bytes(width)]);
    }

    /// Adds the products of all bands of the `left` and the `right` piece to `block`.
    fn add_products(
        &self,
        left: &[u8],
        right: &[u8],
        is_on_diagonal: bool,
        scratch: &mut [T],
        mut block: MatMut<'_, W>,
    ) {
        let product = &self.product;
        let height = block.rows();
        let width = block.columns();
        let negated_sums = &mut scratch[..height * width];
        negated_sums.fill(T::ZERO);
        let stair = if is_on_diagonal { STAIR.next_multiple_of(product.tile_rows()) } else { height };
        for (left, right) in left.chunks(self.packed_bytes()).zip(right.chunks(self.packed_bytes())) {
            let right = &right[product.a_bytes(self.width)..];
            for (rows, sums) in MatMut::new(negated_sums, height, width, Order::RowMajor).row_chunks(stair) {
                let columns = if is_on_diagonal { rows.end } else { width };
                let a = &left[product.a_bytes(rows.start)..product.a_bytes(rows.end)];
                product.subtract(a, &right[..product.b_bytes(columns)], sums.part(.., ..columns));
            }
        }
        self.machine.cpu.vectorized(
            #[inline(always)]
            || {
                for (row, sums) in negated_sums.chunks(width).enumerate() {
                    for (entry, sum) in block.line(row).iter_mut().zip(sums) {
                        *entry -= W::from_parts(sum.parts());
                    }
                }
            },
        );
    }
}
