//! One cycle of flexible GMRES for one right-hand side. The caller applies the factors and the matrix, so that
//! many cycles can share each pass over memory.

use halfstep_kernels::vector::{add_multiple, divide, dot, norm};
use halfstep_kernels::{Cpu, Wide};

pub(crate) struct Gmres<W> {
    cpu: Cpu,
    /// Orthonormal, starting with the direction of the first residual.
    basis: Vec<Vec<W>>,
    /// What the factors made of each basis vector. They are kept because rounding makes the factors differ from
    /// one application to the next.
    directions: Vec<Vec<W>>,
    /// The columns of the Hessenberg matrix, after the rotations have made it triangular.
    triangle: Vec<Vec<W>>,
    /// Each has a cosine of any phase and a real sine.
    rotations: Vec<(W, f64)>,
    /// The first residual in the rotated basis. Its last entry is what remains of it.
    projected: Vec<W>,
}

impl<W: Wide> Gmres<W> {
    /// Starts from a residual that is finite and not zero.
    pub(crate) fn new(cpu: Cpu, residual: &[W]) -> Self {
        let (mut first, size) = (residual.to_vec(), norm(cpu, residual));
        divide(cpu, &mut first, W::from_f64(size));
        let (directions, triangle, rotations) = Default::default();
        Self { cpu, basis: vec![first], directions, triangle, rotations, projected: vec![W::from_f64(size)] }
    }

    /// The vector to which the factors are applied next, unless the cycle cannot go on.
    pub(crate) fn next(&self) -> Option<&[W]> {
        self.basis.get(self.directions.len()).map(Vec::as_slice)
    }

    /// The 2-norm that the residual would have in exact arithmetic.
    pub(crate) fn residual(&self) -> f64 {
        self.projected[self.directions.len()].magnitude()
    }

    /// Takes `direction`, the factors applied to [`Self::next`], and `lowered` = −Â·`direction`.
    pub(crate) fn step(&mut self, direction: &[W], lowered: &[W]) {
        let cpu = self.cpu;
        let mut image: Vec<W> = lowered.iter().map(|&value| -value).collect();
        let mut column = Vec::with_capacity(self.basis.len());
        for vector in &self.basis {
            let overlap = dot(cpu, vector, &image);
            add_multiple(cpu, &mut image, -overlap, vector);
            column.push(overlap);
        }
        let rest = norm(cpu, &image);

        for (i, &(cosine, sine)) in self.rotations.iter().enumerate() {
            let (upper, lower) = (column[i], column[i + 1]);
            (column[i], column[i + 1]) =
                (cosine.conjugate() * upper + lower.times(sine), cosine * lower - upper.times(sine));
        }
        let last = self.directions.len();
        let diagonal = libm::hypot(column[last].magnitude(), rest);
        if !diagonal.is_normal() {
            // The direction adds nothing, or is not finite. What was found so far still holds.
            self.basis.truncate(last);
            return;
        }
        let (cosine, sine) = (column[last].over(W::from_f64(diagonal)), rest / diagonal);
        column[last] = W::from_f64(diagonal);
        self.projected.push(self.projected[last].times(-sine));
        self.projected[last] *= cosine.conjugate();
        self.rotations.push((cosine, sine));
        self.triangle.push(column);
        self.directions.push(direction.to_vec());
        if rest > 0.0 {
            divide(cpu, &mut image, W::from_f64(rest));
            self.basis.push(image);
        }
    }

    /// Whether zᴴ·Â·z > 0 for every combination z of the directions, where Â is Hermitian.
    ///
    /// Â·Z = V·H, so this is whether Zᴴ·V·H has a Cholesky factor. The rotations are moved from H to Zᴴ·V.
    pub(crate) fn has_positive_curvature(&self) -> bool {
        let mut factor: Vec<Vec<W>> = Vec::new();
        for (i, direction) in self.directions.iter().enumerate() {
            let mut overlaps: Vec<W> =
                self.basis.iter().map(|vector| dot(self.cpu, direction, vector)).collect();
            overlaps.resize(self.directions.len() + 1, W::ZERO);
            for (k, &(cosine, sine)) in self.rotations.iter().enumerate() {
                let (left, right) = (overlaps[k], overlaps[k + 1]);
                (overlaps[k], overlaps[k + 1]) =
                    (left * cosine + right.times(sine), right * cosine.conjugate() - left.times(sine));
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

    /// Adds the best combination of the directions to `y`.
    pub(crate) fn correct(mut self, y: &mut [W]) {
        let mut correction = vec![W::ZERO; y.len()];
        for (j, column) in self.triangle.iter().enumerate().rev() {
            let weight = self.projected[j].over(column[j]);
            add_multiple(self.cpu, &mut self.projected[..j], -weight, &column[..j]);
            add_multiple(self.cpu, &mut correction, weight, &self.directions[j]);
        }
        add_multiple(self.cpu, y, W::ONE, &correction);
    }
}
