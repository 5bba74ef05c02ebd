//! The singular value decomposition R = U·Σ·Vᴴ of a square matrix with a norm near one.
//!
//! U and V are never formed. Each is kept as the reflections that made R bidiagonal, and the plane rotations that then
//! made it diagonal. So a product with either costs a few n² operations.

mod bidiagonal;
mod rotations;

use halfstep_kernels::{Machine, MatMut, Wide, memory};

use self::bidiagonal::{Bidiagonal, Reduction};
use self::rotations::{Diagonalization, Rotation, rotate};
use crate::{Error, Observer};

/// The vectors that one task transforms.
const TASK_VECTORS: usize = 16;
/// The memory that the reflections and the rotations may take, for each entry of R.
const BYTES_FOR_AN_ENTRY: u128 = 100;

pub(super) struct Svd<'a, W> {
    /// The diagonal of Σ, in no order. Its entries may be negative.
    pub(super) values: Vec<f64>,
    pub(super) left: Unitary<'a, W>,
    pub(super) right: Unitary<'a, W>,
}

impl<'a, W: Wide> Svd<'a, W> {
    /// Spoils the column-major `matrix`.
    pub(super) fn new(
        machine: &'a Machine,
        matrix: MatMut<'_, W>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        memory::require((matrix.rows() as u128).pow(2) * BYTES_FOR_AN_ENTRY)?;
        let Bidiagonal { diagonal, above, left, right } = Bidiagonal::new(machine, matrix, observer)?;
        let finished = Diagonalization::new(diagonal, above, observer)?;
        Ok(Self {
            values: finished.diagonal,
            left: Unitary { machine, reduction: left, rotations: finished.left },
            right: Unitary { machine, reduction: right, rotations: finished.right },
        })
    }
}

/// U or V.
pub(super) struct Unitary<'a, W> {
    machine: &'a Machine,
    reduction: Reduction<W>,
    rotations: Vec<Rotation>,
}

impl<W: Wide> Unitary<'_, W> {
    /// Multiplies `vectors`, which lie one after another.
    pub(super) fn multiply(&self, vectors: &mut [W]) {
        let Machine { cpu, team } = self.machine;
        let n = self.reduction.order();
        team.for_each(vectors.chunks_mut(TASK_VECTORS * n), |vectors| {
            rotate(*cpu, self.rotations.iter().rev().map(Rotation::inverse), n, vectors);
            self.reduction.multiply(*cpu, vectors);
        });
    }

    /// Multiplies `vectors` by the conjugate transpose.
    pub(super) fn multiply_adjoint(&self, vectors: &mut [W]) {
        let Machine { cpu, team } = self.machine;
        let n = self.reduction.order();
        team.for_each(vectors.chunks_mut(TASK_VECTORS * n), |vectors| {
            self.reduction.multiply_adjoint(*cpu, vectors);
            rotate(*cpu, self.rotations.iter().copied(), n, vectors);
        });
    }
}
