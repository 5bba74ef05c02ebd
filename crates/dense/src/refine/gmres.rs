//! One cycle of flexible GMRES for one right-hand side. The caller applies the factors and the matrix, so that
//! many cycles can share each pass over memory.

use halfstep_kernels::vector::{add_multiple, divide, dot, norm};
use halfstep_kernels::{Cpu, Wide};

/// The Krylov space of one cycle, and the least-squares problem within it.
pub struct Gmres<W> {
    cpu: Cpu,
    /// The length of a vector.
    order: usize,
    /// Orthonormal, starting with the direction of the first residual.
    basis: Vec<Vec<W>>,
    /// What the factors made of each basis vector. They are kept because rounding makes the factors differ from
    /// one application to the next.
    directions: Vec<Vec<W>>,
    /// The columns of the Hessenberg matrix, after the rotations have made it triangular.
    triangle: Vec<Vec<W>>,
    rotations: Vec<Rotation<W>>,
    /// The first residual in the rotated basis. Its last entry is what remains of it.
    projected: Vec<W>,
    first_residual: f64,
    /// The 2-norm of each direction.
    lengths: Vec<f64>,
    /// The largest ‖A·z − v‖₂ / ‖z‖₂ so far, where the factors made the direction z of the basis vector v.
    mismatch: f64,
    /// Whether the last direction was [taken on trust](Self::last_step).
    is_last_step_trusted: bool,
}

/// What a cycle has found.
pub struct Correction<W> {
    /// The best combination of the directions.
    pub(super) vector: Vec<W>,
    /// The 2-norm of the residual that it corrects.
    pub(super) first_residual: f64,
    /// The 2-norm of the residual that it leaves, before any rounding.
    pub(super) last_residual: f64,
    /// Whether `last_residual` is only a forecast, because the last step had no product with A.
    pub(super) is_forecast: bool,
    /// The sum of the 2-norms of its terms. The rounding of the products with A is in proportion to it.
    pub(super) sum_of_terms: f64,
    /// A⁻¹ times the unit vector that the last step removed from the residual.
    pub(super) last_response: Vec<W>,
}

/// A Givens rotation, with a cosine of any phase and a real sine.
#[derive(Clone, Copy)]
struct Rotation<W> {
    cosine: W,
    sine: f64,
}

impl<W: Wide> Rotation<W> {
    /// Rotates the entries `index` and `index + 1` of a column.
    fn apply_to_column(self, column: &mut [W], index: usize) {
        let upper = column[index];
        let lower = column[index + 1];
        column[index] = self.cosine.conjugate() * upper + lower.times(self.sine);
        column[index + 1] = self.cosine * lower - upper.times(self.sine);
    }

    /// Applies the inverse to a row from the right, which keeps the row's product with a rotated column.
    fn apply_to_row(self, row: &mut [W], index: usize) {
        Self { cosine: self.cosine.conjugate(), ..self }.apply_to_column(row, index);
    }
}

impl<W: Wide> Gmres<W> {
    /// Starts from a residual that is finite and not zero.
    pub(super) fn new(cpu: Cpu, residual: &[W]) -> Self {
        let size = W::from_f64(norm(cpu, residual));
        let mut first = residual.to_vec();
        divide(cpu, &mut first, size);
        Self {
            cpu,
            order: residual.len(),
            basis: vec![first],
            directions: Vec::new(),
            triangle: Vec::new(),
            rotations: Vec::new(),
            projected: vec![size],
            first_residual: size.to_f64(),
            lengths: Vec::new(),
            mismatch: 0.0,
            is_last_step_trusted: false,
        }
    }

    /// The vector to which the factors are applied next, unless the cycle cannot go on.
    pub(super) fn next_vector(&self) -> Option<&[W]> {
        self.basis.get(self.directions.len()).map(Vec::as_slice)
    }

    /// The 2-norm that the residual would have in exact arithmetic.
    pub(super) fn residual(&self) -> f64 {
        self.projected[self.directions.len()].magnitude()
    }

    /// Takes `direction`, the factors applied to [`Self::next_vector`], and `negated_image` = −Â·`direction`.
    pub(super) fn step(&mut self, direction: &[W], negated_image: &[W]) {
        let cpu = self.cpu;
        let mut image: Vec<W> = negated_image.iter().map(|&value| -value).collect();
        let mut column = Vec::with_capacity(self.basis.len());
        for vector in &self.basis {
            let overlap = dot(cpu, vector, &image);
            add_multiple(cpu, &mut image, -overlap, vector);
            column.push(overlap);
        }
        let rest = norm(cpu, &image);
        let last = self.directions.len();
        let length = norm(cpu, direction);
        let along_last = (column[last] - W::ONE).magnitude();
        let missed = libm::hypot(libm::hypot(norm(cpu, &column[..last]), along_last), rest);

        for (index, rotation) in self.rotations.iter().enumerate() {
            rotation.apply_to_column(&mut column, index);
        }
        let diagonal = libm::hypot(column[last].magnitude(), rest);
        if !diagonal.is_normal() {
            // The direction adds nothing, or is not finite. What was found so far still holds.
            self.basis.truncate(last);
            return;
        }
        let cosine = column[last].over(W::from_f64(diagonal));
        let sine = rest / diagonal;
        column[last] = W::from_f64(diagonal);
        self.projected.push(self.projected[last].times(-sine));
        self.projected[last] *= cosine.conjugate();
        self.rotations.push(Rotation { cosine, sine });
        self.triangle.push(column);
        self.directions.push(direction.to_vec());
        self.lengths.push(length);
        self.mismatch = self.mismatch.max(missed / length);
        if rest > 0.0 {
            divide(cpu, &mut image, W::from_f64(rest));
            self.basis.push(image);
        }
    }

    /// The residual that [`Self::last_step`] would leave, if the factors miss A by no more than they have so far, or
    /// than `mismatch`.
    pub(super) fn forecast(&self, direction: &[W], mismatch: f64) -> f64 {
        self.residual() * norm(self.cpu, direction) * self.mismatch.max(mismatch)
    }

    /// Ends the cycle with a step that trusts the factors: A·`direction` is taken to be [`Self::next_vector`].
    pub(super) fn last_step(&mut self, direction: &[W], mismatch: f64) {
        let steps = self.directions.len();
        let negated_image: Vec<W> = self.basis[steps].iter().map(|&value| -value).collect();
        self.step(direction, &negated_image);
        self.mismatch = self.mismatch.max(mismatch);
        self.is_last_step_trusted = self.directions.len() > steps;
        self.basis.truncate(self.directions.len());
    }

    /// Whether zᴴ·Â·z > 0 for every combination z of the directions, where Â is Hermitian.
    ///
    /// Â·Z = V·H, so this is whether Zᴴ·V·H has a Cholesky factor. The rotations are moved from H to Zᴴ·V.
    pub(super) fn has_positive_curvature(&self) -> bool {
        let mut factor: Vec<Vec<W>> = Vec::new();
        for (i, direction) in self.directions.iter().enumerate() {
            let mut overlaps: Vec<W> =
                self.basis.iter().map(|vector| dot(self.cpu, direction, vector)).collect();
            overlaps.resize(self.directions.len() + 1, W::ZERO);
            for (index, rotation) in self.rotations.iter().enumerate() {
                rotation.apply_to_row(&mut overlaps, index);
            }
            let entry =
                |j: usize| overlaps.iter().zip(&self.triangle[j]).fold(W::ZERO, |sum, (&x, &y)| sum + x * y);
            let mut row = Vec::with_capacity(i + 1);
            for (j, above) in factor.iter().enumerate() {
                row.push((entry(j) - dot(self.cpu, &above[..j], &row)).over(above[j]));
            }
            let pivot = (entry(i) - dot(self.cpu, &row, &row)).to_f64();
            if pivot.is_nan() || pivot <= 0.0 {
                return false;
            }
            row.push(W::from_f64(pivot.sqrt()));
            factor.push(row);
        }
        true
    }

    /// The best combination of the directions.
    pub(super) fn correction(&self) -> Correction<W> {
        let steps = self.directions.len();
        let weights = self.weights(self.projected[..steps].to_vec());
        let terms: Vec<f64> =
            weights.iter().zip(&self.lengths).map(|(weight, length)| weight.magnitude() * length).collect();
        let untested = if self.is_last_step_trusted { self.mismatch * terms[steps - 1] } else { 0.0 };
        let last_unit = (1..=steps).map(|step| if step == steps { W::ONE } else { W::ZERO }).collect();
        Correction {
            vector: self.combination(&weights),
            first_residual: self.first_residual,
            last_residual: self.residual() + untested,
            is_forecast: self.is_last_step_trusted,
            sum_of_terms: terms.iter().sum(),
            last_response: self.combination(&self.weights(last_unit)),
        }
    }

    /// The weights of the directions whose image is `image` in the rotated basis.
    fn weights(&self, mut image: Vec<W>) -> Vec<W> {
        for (j, column) in self.triangle.iter().enumerate().rev() {
            let weight = image[j].over(column[j]);
            image[j] = weight;
            add_multiple(self.cpu, &mut image[..j], -weight, &column[..j]);
        }
        image
    }

    fn combination(&self, weights: &[W]) -> Vec<W> {
        let mut sum = vec![W::ZERO; self.order];
        for (&weight, direction) in weights.iter().zip(&self.directions).rev() {
            add_multiple(self.cpu, &mut sum, weight, direction);
        }
        sum
    }
}
