//! Small matrices with their scales and factors.

use super::columns::Columns;
use super::scaling::{self, Scaling};
use super::vector::dispatch;
use super::{LANES, Lanes, Mask, Shape, lockstep, residual, strips};
use crate::memory::{Buffer, MemoryError};
use crate::{Complex64, Order};

/// Two rows that pivoting has exchanged.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exchange {
    pub(super) upper: usize,
    pub(super) lower: usize,
    /// In lockstep, the matrices in which it did.
    pub(super) lanes: Mask,
}

/// What elimination has met.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pivots {
    /// The matrices in which the real part of every pivot was positive.
    pub are_positive: Mask,
    /// The largest |re| + |im| in U.
    pub growth: Lanes,
}

/// Eight matrices in lockstep, or one in strips. The steps are [`load`](Self::load), [`scale`](Self::scale) and
/// [`factor`](Self::factor), and then any number of solves. Each load reuses the storage.
#[derive(Debug)]
pub struct Factors {
    pub(super) shape: Shape,
    /// A, and once it is scaled Â = R·A·C.
    pub(super) matrix: Buffer<f64>,
    /// L below the diagonal, with a unit diagonal of its own, and U. For Cholesky, U = D·Lᴴ.
    pub(super) triangles: Buffer<f64>,
    /// The reciprocals of the pivots, as a vector.
    pub(super) reciprocals: Buffer<f64>,
    /// For strips: each square on the diagonal as its strict lower triangle, and as its strict upper triangle with
    /// the columns divided by their pivots.
    pub(super) squares: Buffer<f64>,
    /// For strips: the eight columns that are being factored.
    pub(super) panel: Buffer<f64>,
    /// The diagonals of R, R⁻¹ and C, as real vectors.
    pub(super) row_scales: Buffer<f64>,
    pub(super) row_sizes: Buffer<f64>,
    pub(super) column_scales: Buffer<f64>,
    pub(super) exchanges: Vec<Exchange>,
}

impl Factors {
    /// Room for matrices of this `shape`.
    pub fn new(shape: Shape) -> Result<Self, MemoryError> {
        let mut factors = Self {
            shape,
            matrix: Buffer::default(),
            triangles: Buffer::default(),
            reciprocals: Buffer::default(),
            squares: Buffer::default(),
            panel: Buffer::default(),
            row_scales: Buffer::default(),
            row_sizes: Buffer::default(),
            column_scales: Buffer::default(),
            exchanges: Vec::new(),
        };
        factors.reshape(shape)?;
        Ok(factors)
    }

    /// Makes room for matrices of another `shape`. The storage only grows.
    pub fn reshape(&mut self, shape: Shape) -> Result<(), MemoryError> {
        let real_vector = shape.lines() * LANES;
        let vector = real_vector * shape.parts();
        self.matrix.reserve(vector * shape.line_len())?;
        self.triangles.reserve(vector * shape.line_len())?;
        self.reciprocals.reserve(vector)?;
        if !shape.is_lockstep() {
            self.squares.reserve(2 * LANES * vector)?;
            self.panel.reserve(LANES * vector)?;
        }
        self.row_scales.reserve(real_vector)?;
        self.row_sizes.reserve(real_vector)?;
        self.column_scales.reserve(real_vector)?;
        self.shape = shape;
        Ok(())
    }

    /// The shape of the matrices.
    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Copies the matrices that lie one after another in `values`: one, or in lockstep up to eight. The last of them
    /// also fills the spare lanes.
    pub fn load(&mut self, values: &[f64], order: Order) {
        if self.shape.is_lockstep() {
            dispatch!(self.shape, lockstep::load[self, values, order]);
        } else {
            dispatch!(self.shape, strips::load[self, values, order]);
        }
    }

    /// The loaded matrices that have a positive diagonal and a gap of less than `tolerance`, with that gap: the largest
    /// |aᵢⱼ − āⱼᵢ| / √(aᵢᵢ·aⱼⱼ). Only a matrix of moderate entries is judged rightly.
    pub fn hermitian(&mut self, tolerance: f64) -> (Mask, Lanes) {
        dispatch!(self.shape, scaling::hermitian[self, tolerance])
    }

    /// Scales the rows and then the columns by powers of two, to largest entries near one. The `hermitian` matrices
    /// are scaled alike on both sides instead, to a diagonal near one.
    pub fn scale(&mut self, hermitian: Mask) -> Scaling {
        dispatch!(self.shape, scaling::scale[self, hermitian])
    }

    /// Factors the scaled matrices: the `hermitian` ones without pivoting, and the others with partial pivoting.
    pub fn factor(&mut self, hermitian: Mask) -> Pivots {
        self.exchanges.clear();
        if self.shape.is_lockstep() {
            dispatch!(self.shape, lockstep::factor[self, hermitian])
        } else {
            dispatch!(self.shape, strips::factor[self, hermitian != 0])
        }
    }

    /// `solution` ← Â⁻¹·`given`.
    pub fn solve(&self, given: &Columns, solution: &mut Columns) {
        solution.copy_from(self.shape, given);
        let width = self.shape.width(solution.count());
        let values = solution.values_mut(self.shape);
        if self.shape.is_lockstep() {
            dispatch!(self.shape, lockstep::solve[self, values]);
        } else {
            dispatch!(self.shape, strips::solve[self, values, width]);
        }
    }

    /// `vector` ← Â⁻ᵀ·`vector`, for a matrix in strips and one vector.
    pub fn solve_transposed(&self, vector: &mut Columns) {
        assert!(!self.shape.is_lockstep() && vector.count() == 1);
        let values = vector.values_mut(self.shape);
        dispatch!(self.shape, strips::solve_transposed[self, values]);
    }

    /// Numbers whose product is 1 / det A, for the matrix in this `lane`: the sign of the exchanges, and for each row
    /// its scales over its pivot.
    pub fn reciprocal_determinant(&self, lane: usize) -> impl Iterator<Item = Complex64> {
        let shape = self.shape;
        let exchanges = self.exchanges.iter().filter(|exchange| exchange.lanes >> lane & 1 == 1).count();
        let sign = Complex64::from(if exchanges % 2 == 1 { -1.0 } else { 1.0 });
        let of_rows = (0..shape.n()).map(move |row| {
            let (line, lane) = if shape.is_lockstep() { (row, lane) } else { (row / LANES, row % LANES) };
            let parts = &self.reciprocals[line * shape.parts() * LANES + lane..];
            let reciprocal = Complex64::new(parts[0], if shape.is_complex() { parts[LANES] } else { 0.0 });
            reciprocal * (self.row_scales[line * LANES + lane] * self.column_scales[line * LANES + lane])
        });
        std::iter::once(sign).chain(of_rows)
    }

    /// ‖Â⁻¹‖∞ for matrices in lockstep, from the whole inverse.
    pub fn inverse_norm(&self) -> Lanes {
        assert!(self.shape.is_lockstep());
        dispatch!(self.shape, lockstep::inverse_norm[self])
    }

    /// `residual` ← `b` − Â·`y`, with an error of at most about 5·n²·2⁻¹⁰⁶·`bounds` before its last rounding.
    /// Each of the `bounds` must be at least ‖b‖∞ + ‖Â‖∞‖y‖∞.
    pub fn residual(&self, b: &Columns, y: &Columns, bounds: &Lanes, residual: &mut Columns) {
        assert_eq!(b.count(), y.count());
        residual.copy_from(self.shape, b);
        let width = self.shape.width(y.count());
        let y = y.values(self.shape);
        let values = residual.values_mut(self.shape);
        if self.shape.is_lockstep() {
            dispatch!(self.shape, residual::in_lockstep[self, y, bounds, values]);
        } else {
            dispatch!(self.shape, residual::in_strips[self, y, bounds, values, width]);
        }
    }
}
