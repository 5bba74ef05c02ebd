//! Two estimates of ‖Â⁻¹‖∞: a rough one from a single solve, and a careful one.

use std::sync::LazyLock;

use bytemuck::cast_slice_mut;
use halfstep_kernels::small::{Columns, Factors, LANES, Lanes, Places};
use halfstep_kernels::{Complex64, Wide};

use super::LARGEST_REAL;
use super::scratch::Vectors;
use crate::Error;
use crate::random::random_vector;
use crate::refine::{Estimator, Preconditioner};

/// The size of the solution for a random right-hand side, the probe. It is a lower bound, which is far too low only
/// if the probe happens to be nearly consistent.
pub(super) fn rough_inverse_norm(factors: &Factors, vectors: &mut Vectors) -> Lanes {
    static PROBE: LazyLock<Vec<f64>> = LazyLock::new(|| random_vector(LARGEST_REAL, 1));
    let shape = factors.shape();
    vectors.b.read(shape, &PROBE, &one_vector(false));
    factors.solve(&vectors.b, &mut vectors.y);
    let norms = vectors.y.norms_of_solutions(factors).scaled;
    if shape.is_lockstep() { norms } else { [norms[0]; LANES] }
}

/// The norm of the whole inverse for tiny matrices, and the general solver's estimate for others.
pub(super) fn careful_inverse_norm(factors: &Factors) -> Lanes {
    let shape = factors.shape();
    if shape.is_lockstep() {
        return factors.inverse_norm();
    }
    let estimate = if shape.is_complex() { estimate::<Complex64>(factors) } else { estimate::<f64>(factors) };
    [estimate; LANES]
}

fn estimate<W: Wide>(factors: &Factors) -> f64 {
    // The estimator caps rcond at one. No scaled matrix has so large a norm, so the cap is never reached.
    let norm = 8.0 * LARGEST_REAL as f64;
    let shape = factors.shape();
    let estimator = Estimator::<W> { cpu: shape.cpu(), n: shape.n(), norm, inverse: &Inverse(factors) };
    estimator.rcond_from_factors().map_or(f64::INFINITY, |rcond| 1.0 / (rcond * norm))
}

/// One vector without gaps. In lockstep every lane reads it.
fn one_vector(is_complex: bool) -> Places {
    Places { count: 1, starts: [0; LANES], step: 1 + usize::from(is_complex), is_complex }
}

struct Inverse<'a>(&'a Factors);

impl Inverse<'_> {
    fn apply(&self, vectors: &mut [f64], is_transposed: bool) {
        let shape = self.0.shape();
        let places = one_vector(shape.is_complex());
        let mut given = Columns::default();
        let mut solution = Columns::default();
        for vector in vectors.chunks_mut(shape.n() * shape.parts()) {
            if is_transposed {
                solution.read(shape, vector, &places);
                self.0.solve_transposed(&mut solution);
            } else {
                given.read(shape, vector, &places);
                self.0.solve(&given, &mut solution);
            }
            solution.write(shape, vector, &places);
        }
    }
}

impl<W: Wide> Preconditioner<W> for Inverse<'_> {
    fn solve(&self, vectors: &mut [W]) -> Result<(), Error> {
        self.apply(cast_slice_mut(vectors), false);
        Ok(())
    }

    fn solve_transposed(&self, vectors: &mut [W]) -> Result<(), Error> {
        self.apply(cast_slice_mut(vectors), true);
        Ok(())
    }
}
