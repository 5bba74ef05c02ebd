//! What refinement needs of the factors of G, and estimates of the extreme singular values.

use halfstep_kernels::{Cpu, Wide, vector};

use crate::Error;
use crate::random::random_vector;

/// The steps of the power method. They leave a singular value wrong by a factor of ten with a chance below 10⁻⁵.
const POWER_STEPS: usize = 4;

/// Factors of G. The vectors lie one after another.
pub(super) trait GramInverse<W> {
    /// `vectors` ← G⁺·`vectors`, roughly.
    fn apply(&self, vectors: &mut [W]) -> Result<(), Error>;

    /// Removes what `vectors` have in the directions whose singular values count as zero.
    fn project(&self, _vectors: &mut [W]) {}
}

/// The largest singular value of the scaled matrix, and the smallest that counts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spectrum {
    pub(super) largest: f64,
    pub(super) smallest: f64,
}

impl Spectrum {
    /// From a function that replaces a vector of `n` entries by its product with G, and from factors of G.
    pub(super) fn estimate<W: Wide>(
        cpu: Cpu,
        n: usize,
        multiply: impl Fn(&mut [W]),
        inverse: &dyn GramInverse<W>,
    ) -> Result<Self, Error> {
        let of_gram = largest_eigenvalue(cpu, n, |vector| {
            multiply(vector);
            Ok(())
        })?;
        let of_inverse = largest_eigenvalue(cpu, n, |vector| inverse.apply(vector))?;
        let smallest = if of_inverse.is_finite() { of_inverse.recip().sqrt() } else { 0.0 };
        Ok(Self { largest: of_gram.sqrt(), smallest })
    }

    /// The reciprocal condition number in the 2-norm.
    pub(super) fn rcond(self) -> f64 {
        if self.largest > 0.0 { (self.smallest / self.largest).min(1.0) } else { 0.0 }
    }
}

/// A lower bound, by the power method.
fn largest_eigenvalue<W: Wide>(
    cpu: Cpu,
    n: usize,
    multiply: impl Fn(&mut [W]) -> Result<(), Error>,
) -> Result<f64, Error> {
    let mut iterate: Vec<W> = random_vector(n, 2);
    let mut norm = vector::norm(cpu, &iterate);
    for _ in 0..POWER_STEPS {
        if norm == 0.0 || !norm.is_finite() {
            break;
        }
        vector::divide(cpu, &mut iterate, W::from_f64(norm));
        multiply(&mut iterate)?;
        norm = vector::norm(cpu, &iterate);
    }
    Ok(norm)
}
