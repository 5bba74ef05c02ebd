//! One cycle of flexible GMRES for one right-hand side. The caller applies the factors and the matrix, so that
//! many cycles can share each pass over memory.

use halfstep_kernels::Cpu;
use halfstep_kernels::vector::{add_multiple, divide, dot, norm};

pub(crate) struct Gmres {
    cpu: Cpu,
    /// Orthonormal, starting with the direction of the first residual.
    basis: Vec<Vec<f64>>,
    /// What the factors made of each basis vector. They are kept because rounding makes the factors differ from
    /// one application to the next.
    directions: Vec<Vec<f64>>,
    /// The columns of the Hessenberg matrix, after the rotations have made it triangular.
    triangle: Vec<Vec<f64>>,
    rotations: Vec<(f64, f64)>,
    /// The first residual in the rotated basis. Its last entry is what remains of it.
    projected: Vec<f64>,
}

impl Gmres {
    /// Starts from a residual that is finite and not zero.
    pub(crate) fn new(cpu: Cpu, residual: &[f64]) -> Self {
        let (mut first, size) = (residual.to_vec(), norm(cpu, residual));
        divide(cpu, &mut first, size);
        let (directions, triangle, rotations) = Default::default();
        Self { cpu, basis: vec![first], directions, triangle, rotations, projected: vec![size] }
    }

    /// The vector to which the factors are applied next, unless the cycle cannot go on.
    pub(crate) fn next(&self) -> Option<&[f64]> {
        self.basis.get(self.directions.len()).map(Vec::as_slice)
    }

    /// The 2-norm that the residual would have in exact arithmetic.
    pub(crate) fn residual(&self) -> f64 {
        self.projected[self.directions.len()].abs()
    }

    /// Takes `direction`, the factors applied to [`Self::next`], and `lowered` = −Â·`direction`.
    pub(crate) fn step(&mut self, direction: &[f64], lowered: &[f64]) {
        let cpu = self.cpu;
        let mut image: Vec<f64> = lowered.iter().map(|value| -value).collect();
        let mut column = Vec::with_capacity(self.basis.len());
        for vector in &self.basis {
            let overlap = dot(cpu, vector, &image);
            add_multiple(cpu, &mut image, -overlap, vector);
            column.push(overlap);
        }
        let rest = norm(cpu, &image);

        for (i, &(cosine, sine)) in self.rotations.iter().enumerate() {
            let (upper, lower) = (column[i], column[i + 1]);
            (column[i], column[i + 1]) = (cosine * upper + sine * lower, cosine * lower - sine * upper);
        }
        let last = self.directions.len();
        let diagonal = libm::hypot(column[last], rest);
        if !diagonal.is_normal() {
            // The direction adds nothing, or is not finite. What was found so far still holds.
            self.basis.truncate(last);
            return;
        }
        let (cosine, sine) = (column[last] / diagonal, rest / diagonal);
        column[last] = diagonal;
        self.projected.push(-sine * self.projected[last]);
        self.projected[last] *= cosine;
        self.rotations.push((cosine, sine));
        self.triangle.push(column);
        self.directions.push(direction.to_vec());
        if rest > 0.0 {
            divide(cpu, &mut image, rest);
            self.basis.push(image);
        }
    }

    /// Adds the best combination of the directions to `y`.
    pub(crate) fn correct(mut self, y: &mut [f64]) {
        let mut correction = vec![0.0; y.len()];
        for (j, column) in self.triangle.iter().enumerate().rev() {
            let weight = self.projected[j] / column[j];
            add_multiple(self.cpu, &mut self.projected[..j], -weight, &column[..j]);
            add_multiple(self.cpu, &mut correction, weight, &self.directions[j]);
        }
        add_multiple(self.cpu, y, 1.0, &correction);
    }
}
