//! Tries the update on a known product, before any user's matrix depends on it, and measures its speed.

use std::time::Instant;

use super::{Panel, Shape, TrailingMatrix, UpdateKernel};
use crate::{Error, Gpu};

/// The known product spans several workgroups and tiles of every kernel, and fills none exactly.
const ROWS: usize = 139;
const BLOCK: usize = 37;
const BLOCK_COLUMNS: usize = 4;

/// The first of the `candidates` for the update in `f16` that gets the known product right. The update in `f32` must too.
pub(crate) fn first_correct(gpu: &Gpu, candidates: &[UpdateKernel]) -> Result<UpdateKernel, Error> {
    check(gpu, UpdateKernel::Tiled, false)?;
    let (&last, earlier) = candidates.split_last().expect("there is a kernel to try");
    for &kernel in earlier {
        match check(gpu, kernel, true) {
            Ok(()) => return Ok(kernel),
            Err(error @ (Error::Check { .. } | Error::Refused { .. })) => {
                tracing::warn!("{error}; a slower kernel takes its place");
            }
            Err(error) => return Err(error),
        }
    }
    check(gpu, last, true).map(|()| last)
}

/// The operands are integers that `f16` holds and whose sums need `f32`, so a right result is exact.
fn check(gpu: &Gpu, kernel: UpdateKernel, is_half: bool) -> Result<(), Error> {
    let lower = integers(ROWS * BLOCK, 1);
    let upper = integers(BLOCK * BLOCK * BLOCK_COLUMNS, 2);
    let before = integers(ROWS * BLOCK, 3);
    let mut matrix =
        TrailingMatrix::with_kernel(gpu, real_shape(ROWS, BLOCK_COLUMNS * BLOCK, BLOCK), kernel)?;
    for block_column in 0..BLOCK_COLUMNS {
        matrix.upload(block_column, &before)?;
    }
    matrix.begin_step(Panel { lower: &lower, first_block_column: 0, is_half })?;
    matrix.set_upper(&upper)?;
    matrix.update(0..BLOCK_COLUMNS)?;

    let mut after = vec![0.0; ROWS * BLOCK];
    for block_column in 0..BLOCK_COLUMNS {
        let download = matrix.request(block_column)?;
        matrix.receive(download, &mut after)?;
        let is_right = |index: usize| {
            let row = &lower[index / BLOCK * BLOCK..][..BLOCK];
            let column = upper[block_column * BLOCK + index % BLOCK..].iter().step_by(BLOCK * BLOCK_COLUMNS);
            let sum: f32 = row.iter().zip(column).map(|(left, right)| left * right).sum();
            after[index] == before[index] - sum
        };
        if !(0..after.len()).all(is_right) {
            return Err(Error::Check { adapter: gpu.adapter().name.clone(), kernel: kernel.to_string() });
        }
    }
    Ok(())
}

/// The flops in a second of the update in `f16`, on a matrix of order `n` with panels of `block` columns.
pub fn update_rate(gpu: &Gpu, n: usize, block: usize, repeats: usize) -> Result<f64, Error> {
    let operand = integers(n * block, 1);
    let mut matrix = TrailingMatrix::new(gpu, real_shape(n, n, block))?;
    matrix.begin_step(Panel { lower: &operand, first_block_column: 0, is_half: true })?;
    matrix.set_upper(&operand)?;
    // The first update also clears the matrix.
    matrix.update(0..n.div_ceil(block))?;
    matrix.finish()?;
    let start = Instant::now();
    for _ in 0..repeats {
        matrix.update(0..n.div_ceil(block))?;
    }
    matrix.finish()?;
    Ok(2.0 * (n as f64).powi(2) * (block * repeats) as f64 / start.elapsed().as_secs_f64())
}

fn real_shape(rows: usize, columns: usize, block: usize) -> Shape {
    Shape { rows, columns, block, parts: 1, first_rows: vec![0; columns.div_ceil(block)] }
}

/// Scattered integers from −128 to 127.
fn integers(len: usize, seed: u32) -> Vec<f32> {
    let next = |state: &u32| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    let states = std::iter::successors(Some(seed), next).skip(1).take(len);
    states.map(|state| (state.cast_signed() >> 24) as f32).collect()
}
