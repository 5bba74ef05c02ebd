//! The benchmark's matrix, factors and test, as the solver's refinement sees them.

use halfstep_dense::factor::Factors;
use halfstep_dense::refine::{
    Column, Criterion, CyclePlan, Operator, Patience, Preconditioner, Refinement, Verdict,
};
use halfstep_dense::{Error, Observer, ROUNDOFF};
use halfstep_kernels::{Cpu, Scalar, vector};

use crate::matrix::Generator;

/// The most steps that the rules allow.
const MOST_ITERATIONS: usize = 50;

/// A solution, whether or not it passes.
pub(crate) struct Refined {
    pub(crate) x: Vec<f64>,
    pub(crate) iterations: usize,
    pub(crate) scaled_residual: f64,
}

/// Solves for `b`, until the scaled residual is below `threshold` or the steps are used up.
pub(crate) fn refine<T: Scalar>(
    generator: &Generator<'_>,
    factors: &Factors<T>,
    b: Vec<f64>,
    threshold: f64,
    observer: &dyn Observer,
) -> Result<Refined, Error> {
    let machine = generator.machine;
    let refinement = Refinement {
        machine,
        operator: generator,
        preconditioner: &Inverse { generator, factors },
        patience: Patience::up_to(MOST_ITERATIONS),
        most_vectors: 2 * MOST_ITERATIONS,
        is_best_effort: true,
        observer,
    };
    let test =
        ScaledResidual { cpu: machine.cpu, matrix_norm: generator.norm, threshold, last: f64::INFINITY };
    let mut columns = [Column::new(b, test)];
    let iterations = refinement.run(&mut columns, &|_| ())?;
    let [Column { x, criterion, .. }] = columns;
    Ok(Refined { x, iterations, scaled_residual: criterion.last })
}

impl Operator<f64> for Generator<'_> {
    fn order(&self) -> usize {
        self.n()
    }

    fn subtract_product(&self, x: &[f64], out: &mut [f64]) -> Result<(), Error> {
        for (x, out) in x.chunks(self.n()).zip(out.chunks_mut(self.n())) {
            vector::add_multiple(self.machine.cpu, out, -1.0, &self.multiply(x)?);
        }
        Ok(())
    }
}

/// The factors are those of the scaled matrix.
struct Inverse<'a, T> {
    generator: &'a Generator<'a>,
    factors: &'a Factors<T>,
}

impl<T: Scalar> Inverse<'_, T> {
    fn apply(&self, vectors: &mut [f64], transposed: bool) -> Result<(), Error> {
        let scale = self.generator.scale();
        vectors.iter_mut().for_each(|value| *value *= scale);
        Ok(self.factors.solve(self.generator.machine, self.generator.grid, vectors, transposed)?)
    }
}

impl<T: Scalar> Preconditioner<f64> for Inverse<'_, T> {
    fn solve(&self, vectors: &mut [f64]) -> Result<(), Error> {
        self.apply(vectors, false)
    }

    fn solve_transposed(&self, vectors: &mut [f64]) -> Result<(), Error> {
        self.apply(vectors, true)
    }
}

/// The benchmark's test.
struct ScaledResidual {
    cpu: Cpu,
    matrix_norm: f64,
    threshold: f64,
    /// The scaled residual of the last candidate, or infinity if that was not finite.
    last: f64,
}

impl Criterion<f64> for ScaledResidual {
    fn judge(&mut self, b: &[f64], x: &[f64], residual: &[f64]) -> Verdict {
        let largest = |values| vector::largest(self.cpu, values);
        let unit = (self.matrix_norm * largest(x) + largest(b)) * b.len() as f64 * ROUNDOFF;
        let scaled = largest(residual) / unit;
        self.last = if scaled.is_finite() { scaled } else { f64::INFINITY };
        let passes = scaled < self.threshold;
        if passes || !scaled.is_finite() {
            return Verdict { is_kept: true, passes, next_cycle: None };
        }
        // GMRES knows only the 2-norm. Its ratio to the largest entry is taken to stay about what it is.
        let aim = vector::norm(self.cpu, residual) * self.threshold / (4.0 * scaled);
        Verdict { is_kept: true, passes, next_cycle: Some(CyclePlan { aim, from_zero: false }) }
    }
}
