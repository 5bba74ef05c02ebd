//! The solver's kernels.

use bytemuck::{cast_slice, cast_slice_mut};
use halfstep_gpu::trailing::{Panel, Shape, TrailingMatrix, UpdateKernel};
use halfstep_gpu::{AdapterKind, Gpu, Restrictions};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Complex64, Cpu, MatMut, MatRef, Order, PackedProduct, Precision, Scalar, Wide, copy};

use crate::support::*;

type Complex32 = <Complex64 as Wide>::Single;

/// A row-major matrix, with the shape of its block columns.
struct Case<T> {
    rows: usize,
    columns: usize,
    block: usize,
    values: Vec<T>,
}

impl<T: Scalar> Case<T> {
    fn new(rows: usize, columns: usize, block: usize) -> Self {
        Self { rows, columns, block, values: entries(rows * columns, 1) }
    }

    fn upload(&self, gpu: &Gpu) -> TrailingMatrix {
        let Self { rows, columns, block, .. } = *self;
        let shape =
            Shape { rows, columns, block, parts: T::PARTS, first_rows: vec![0; columns.div_ceil(block)] };
        let mut matrix = TrailingMatrix::new(gpu, shape).unwrap();
        for (number, left) in (0..columns).step_by(block).enumerate() {
            let parts: Vec<_> =
                self.values.chunks(columns).map(|row| &row[left..columns.min(left + block)]).collect();
            matrix.upload(number, cast_slice(&parts.concat())).unwrap();
        }
        matrix
    }

    fn download(&self, matrix: &mut TrailingMatrix) -> Vec<T> {
        let mut values = vec![T::ZERO; self.values.len()];
        for (number, left) in (0..self.columns).step_by(self.block).enumerate() {
            let width = self.block.min(self.columns - left);
            let mut block_column = vec![T::ZERO; self.rows * width];
            let download = matrix.request(number).unwrap();
            matrix.receive(download, cast_slice_mut(&mut block_column)).unwrap();
            for (row, part) in values.chunks_mut(self.columns).zip(block_column.chunks(width)) {
                row[left..left + width].copy_from_slice(part);
            }
        }
        values
    }

    /// The portable twin's update of the last rows, from the column `left` on. Both operands are row-major.
    fn subtract(&mut self, precision: Precision, lower: &[T], upper: &[T], left: usize) {
        let height = lower.len() / self.block;
        let width = self.columns - left;
        let product = PackedProduct::<T>::new(Cpu::PORTABLE, precision, self.block);
        let mut by_columns = vec![T::ZERO; lower.len()];
        let mut a = MatMut::new(&mut by_columns, height, self.block, Order::ColumnMajor);
        copy(Cpu::PORTABLE, MatRef::new(lower, height, self.block, Order::RowMajor), a.reborrow());
        let mut packed_a = Buffer::zeros(product.a_bytes(height), 1).unwrap();
        let mut packed_b = Buffer::zeros(product.b_bytes(width), 1).unwrap();
        product.pack_a(a.view(), &mut packed_a);
        product.pack_b(MatRef::new(upper, self.block, width, Order::RowMajor), &mut packed_b);
        let whole = MatMut::new(&mut self.values, self.rows, self.columns, Order::RowMajor);
        product.subtract(&packed_a, &packed_b, whole.part(self.rows - height.., left..));
    }
}

fn entries<T: Scalar>(len: usize, seed: u64) -> Vec<T> {
    cast_slice(&noise(len * T::PARTS, seed)).to_vec()
}

/// The update of all but the first row and the first block column, in two launches.
fn check_update<T: Scalar>(gpu: &Gpu, precision: Precision, height: usize, width: usize, block: usize) {
    let mut case = Case::<T>::new(1 + height, block + width, block);
    let lower = entries::<T>(height * block, 2);
    let upper = entries::<T>(block * width, 3);
    let mut matrix = case.upload(gpu);
    let is_half = precision == Precision::F16;
    matrix.begin_step(Panel { lower: cast_slice(&lower), first_block_column: 1, is_half }).unwrap();
    matrix.set_upper(cast_slice(&upper)).unwrap();
    matrix.update(1..2).unwrap();
    matrix.update(2..case.columns.div_ceil(block)).unwrap();
    case.subtract(precision, &lower, &upper, block);
    // Far below the rounding to f16, so both must have rounded every operand alike.
    let tolerance = 4e-7 * (block * T::PARTS + 4) as f32;
    let name = (gpu.update_kernel(), precision, T::PARTS, height, width, block);
    assert_close(cast_slice(&case.download(&mut matrix)), cast_slice(&case.values), tolerance, name);
}

/// lavapipe does not list tiles of 16, but runs them.
fn kernels() -> Vec<UpdateKernel> {
    let adapter = gpu().adapter();
    let subgroup = adapter.subgroup;
    let mut kernels = vec![UpdateKernel::Tiled];
    for tile in [8, 16] {
        let is_emulated = adapter.kind == AdapterKind::Software && !adapter.matrix_tiles.is_empty();
        if adapter.matrix_tiles.contains(&tile) || is_emulated {
            kernels.extend([1, 32 / tile].map(|tiles| UpdateKernel::Cooperative { tile, tiles, subgroup }));
        }
    }
    kernels
}

#[test]
fn every_kernel_updates_as_the_twin_does_at_the_edges_of_its_tiles() {
    for kernel in kernels() {
        let gpu = restricted(Restrictions { update_kernels: Some(vec![kernel]), ..Default::default() });
        assert_eq!(gpu.update_kernel(), kernel);
        let lens = [1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129];
        for (number, &height) in lens.iter().enumerate() {
            let width = lens[(5 * number + 3) % lens.len()];
            let block = [1, 15, 16, 17, 33, 64][number % 6];
            check_update::<f32>(&gpu, Precision::F16, height, width, block);
            check_update::<Complex32>(&gpu, Precision::F16, height, width, block);
        }
    }
}

#[test]
fn the_update_in_f32_agrees_with_the_twin() {
    for (height, width, block) in [(1, 1, 1), (63, 65, 17), (64, 64, 16), (130, 200, 40)] {
        check_update::<f32>(gpu(), Precision::F32, height, width, block);
        check_update::<Complex32>(gpu(), Precision::F32, height, width, block);
    }
}

#[test]
fn a_matrix_in_several_buffers_is_updated_alike() {
    let gpu = restricted(Restrictions { binding_bytes: Some(40_000), ..Default::default() });
    for precision in [Precision::F16, Precision::F32] {
        check_update::<f32>(&gpu, precision, 150, 333, 20);
        check_update::<Complex32>(&gpu, precision, 150, 333, 20);
    }
}

#[test]
fn each_row_and_column_has_its_own_scale() {
    let scales = [1e-15, 1e-6, 1.0, 1e6, 1e15];
    let block = 8;
    let mut case = Case::<f32> { values: vec![0.0; 25], ..Case::new(5, 5, block) };
    let lower: Vec<_> =
        (0..5 * block).map(|index| scales[index / block] * (1.0 + index as f32 / 64.0)).collect();
    let upper: Vec<_> = (0..5 * block).map(|index| scales[index % 5] * (1.0 + index as f32 / 64.0)).collect();
    let mut matrix = case.upload(gpu());
    matrix.begin_step(Panel { lower: &lower, first_block_column: 0, is_half: true }).unwrap();
    matrix.set_upper(&upper).unwrap();
    matrix.update(0..1).unwrap();
    case.subtract(Precision::F32, &lower, &upper, 0);
    let ratios: Vec<_> =
        case.download(&mut matrix).iter().zip(&case.values).map(|(found, exact)| found / exact).collect();
    assert_close(&ratios, &[1.0; 25], 1e-3, "scales");
}

/// Reverses twice as many rows as a block has, and solves with the first half.
fn check_block_row<T: Scalar>(gpu: &Gpu, block: usize, width: usize) {
    let case = Case::<T>::new(2 * block + 1, width, block);
    let small = T::from_f64(1.0 / block as f64);
    let diagonal: Vec<T> = entries::<T>(block * block, 4).into_iter().map(|entry| entry * small).collect();
    let targets: Vec<_> = (1..=2 * block).collect();
    let sources: Vec<_> = targets.iter().rev().copied().collect();
    let mut matrix = case.upload(gpu);
    matrix.begin_step(Panel { lower: &[], first_block_column: 0, is_half: true }).unwrap();
    matrix.exchange_and_solve(&sources, &targets, cast_slice(&diagonal)).unwrap();

    let mut expected: Vec<Vec<T>> = case.values.chunks(width).map(<[T]>::to_vec).collect();
    expected[1..].reverse();
    for row in 0..block {
        for k in 0..row {
            let solved = expected[1 + k].clone();
            for (entry, known) in expected[1 + row].iter_mut().zip(solved) {
                *entry -= diagonal[k * block + row] * known;
            }
        }
    }
    let name = (T::PARTS, block, width);
    assert_close(cast_slice(&case.download(&mut matrix)), cast_slice(&expected.concat()), 1e-5, name);
}

#[test]
fn rows_are_exchanged_and_solved() {
    let gpu = restricted(Restrictions { binding_bytes: Some(100_000), ..Default::default() });
    for block in [1, 2, 3, 4, 5, 63, 64, 65, 70] {
        check_block_row::<f32>(&gpu, block, 200);
        check_block_row::<Complex32>(&gpu, block, 131);
    }
}

#[test]
fn the_widest_block_is_solved() {
    check_block_row::<f32>(gpu(), 2048, 3);
}
