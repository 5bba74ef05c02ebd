//! Golub and Reinsch's shifted QR iteration, which makes a bidiagonal matrix diagonal by plane rotations.

use bytemuck::cast_slice_mut;
use halfstep_kernels::{Cpu, MatMut, Order, Wide, copy, vector};

use crate::api::observer::check_cancelled;
use crate::{Error, Observer, ROUNDOFF};

/// The iteration takes about two sweeps for each singular value. This many mean that it has failed.
const MOST_SWEEPS_FOR_A_VALUE: usize = 30;

/// Turns the entries (x, y) at two places into (c·x + s·y, c·y − s·x).
#[derive(Clone, Copy, Debug)]
pub(super) struct Rotation {
    first: u32,
    second: u32,
    cosine: f64,
    sine: f64,
}

impl Rotation {
    /// The rotation that turns (`kept`, `removed`) into (r, 0), and that r.
    fn new(first: usize, second: usize, kept: f64, removed: f64) -> (Self, f64) {
        let length = kept.hypot(removed);
        let (cosine, sine) =
            if length < f64::MIN_POSITIVE { (1.0, 0.0) } else { (kept / length, removed / length) };
        (Self { first: first as u32, second: second as u32, cosine, sine }, length)
    }

    pub(super) fn inverse(&self) -> Self {
        Self { sine: -self.sine, ..*self }
    }

    #[inline(always)]
    fn turn(self, x: f64, y: f64) -> (f64, f64) {
        (self.cosine * x + self.sine * y, self.cosine * y - self.sine * x)
    }
}

/// Applies `rotations` to `vectors` of `n` entries. They are copied side by side, so that each rotation turns them all.
pub(super) fn rotate<W: Wide>(
    cpu: Cpu,
    rotations: impl Iterator<Item = Rotation>,
    n: usize,
    vectors: &mut [W],
) {
    let count = vectors.len() / n;
    let mut by_columns = MatMut::new(vectors, n, count, Order::ColumnMajor);
    let mut values = vec![W::ZERO; n * count];
    copy(cpu, by_columns.view(), MatMut::new(&mut values, n, count, Order::RowMajor));
    let width = count * W::PARTS;
    let parts: &mut [f64] = cast_slice_mut(&mut values);
    cpu.vectorized(
        #[inline(always)]
        || {
            for rotation in rotations {
                let rows = [rotation.first, rotation.second]
                    .map(|row| row as usize * width..(row as usize + 1) * width);
                let [first, second] = parts.get_disjoint_mut(rows).expect("a rotation has two rows");
                for (x, y) in first.iter_mut().zip(second) {
                    (*x, *y) = rotation.turn(*x, *y);
                }
            }
        },
    );
    copy(cpu, MatMut::new(&mut values, n, count, Order::RowMajor).view(), by_columns.reborrow());
}

/// An upper bidiagonal matrix, with the rotations of its rows and of its columns so far.
pub(super) struct Diagonalization {
    pub(super) diagonal: Vec<f64>,
    above: Vec<f64>,
    pub(super) left: Vec<Rotation>,
    pub(super) right: Vec<Rotation>,
}

impl Diagonalization {
    /// Rotates until nothing is left `above` the `diagonal`.
    pub(super) fn new(diagonal: Vec<f64>, above: Vec<f64>, observer: &dyn Observer) -> Result<Self, Error> {
        let n = diagonal.len();
        let largest = vector::largest(Cpu::PORTABLE, &diagonal).max(vector::largest(Cpu::PORTABLE, &above));
        let is_negligible = |entry: f64| entry.abs() <= ROUNDOFF * largest;
        let mut matrix = Self { diagonal, above, left: Vec::new(), right: Vec::new() };
        for _ in 0..=MOST_SWEEPS_FOR_A_VALUE * n {
            check_cancelled(observer)?;
            let Some(end) = matrix.above.iter().rposition(|&entry| !is_negligible(entry)) else {
                return Ok(matrix);
            };
            let last = end + 1;
            let first =
                matrix.above[..end].iter().rposition(|&entry| is_negligible(entry)).map_or(0, |gap| gap + 1);
            match (first..=last).find(|&index| is_negligible(matrix.diagonal[index])) {
                Some(zero) if zero == last => matrix.clear_column(first, last),
                Some(zero) => matrix.clear_row(zero, last),
                None => matrix.sweep(first, last),
            }
        }
        Err(Error::NotFitted { attempts: "the singular values did not converge".to_owned() })
    }

    /// Empties the `row`, whose entry on the diagonal is negligible, into the rows up to `last`.
    fn clear_row(&mut self, row: usize, last: usize) {
        self.diagonal[row] = 0.0;
        let mut stray = std::mem::take(&mut self.above[row]);
        for index in row + 1..=last {
            let (rotation, length) = Rotation::new(index, row, self.diagonal[index], stray);
            self.diagonal[index] = length;
            if index < last {
                (self.above[index], stray) = rotation.turn(self.above[index], 0.0);
            }
            self.left.push(rotation);
        }
    }

    /// Empties the `column`, whose entry on the diagonal is negligible, into the columns back to `first`.
    fn clear_column(&mut self, first: usize, column: usize) {
        self.diagonal[column] = 0.0;
        let mut stray = std::mem::take(&mut self.above[column - 1]);
        for index in (first..column).rev() {
            let (rotation, length) = Rotation::new(index, column, self.diagonal[index], stray);
            self.diagonal[index] = length;
            if index > first {
                (self.above[index - 1], stray) = rotation.turn(self.above[index - 1], 0.0);
            }
            self.right.push(rotation);
        }
    }

    /// One QR step on the rows from `first` to `last`. The first rotation makes a bulge, which the others chase out.
    fn sweep(&mut self, first: usize, last: usize) {
        let shift = self.wilkinson_shift(first, last);
        let Self { diagonal, above, left, right } = self;
        let mut kept = diagonal[first] * diagonal[first] - shift;
        let mut bulge = diagonal[first] * above[first];
        for index in first..last {
            let next = index + 1;
            let (of_columns, length) = Rotation::new(index, next, kept, bulge);
            if index > first {
                above[index - 1] = length;
            }
            (diagonal[index], above[index]) = of_columns.turn(diagonal[index], above[index]);
            (bulge, diagonal[next]) = of_columns.turn(0.0, diagonal[next]);
            right.push(of_columns);

            let (of_rows, length) = Rotation::new(index, next, diagonal[index], bulge);
            diagonal[index] = length;
            (above[index], diagonal[next]) = of_rows.turn(above[index], diagonal[next]);
            if next < last {
                (bulge, above[next]) = of_rows.turn(0.0, above[next]);
            }
            kept = above[index];
            left.push(of_rows);
        }
    }

    /// The eigenvalue of the last 2×2 block of BᵀB that is nearer to its last entry.
    fn wilkinson_shift(&self, first: usize, last: usize) -> f64 {
        let Self { diagonal, above, .. } = self;
        let earlier = if last > first + 1 { above[last - 2] } else { 0.0 };
        let top = diagonal[last - 1].powi(2) + earlier.powi(2);
        let bottom = diagonal[last].powi(2) + above[last - 1].powi(2);
        let corner = diagonal[last - 1] * above[last - 1];
        let half_gap = (top - bottom) / 2.0;
        bottom - corner * corner / (half_gap + half_gap.hypot(corner).copysign(half_gap))
    }
}
