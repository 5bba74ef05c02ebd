//! Golub and Kahan's reduction of a square matrix to a real upper bidiagonal one, by reflections from both sides.

use halfstep_kernels::{Cpu, Machine, MatMut, MatRef, Order, Wide, subtract_product, vector};

use crate::api::observer::check_cancelled;
use crate::least_squares::householder::reflection;
use crate::{Error, Observer};

/// The entries that one task updates.
const TASK_ENTRIES: usize = 1 << 15;

/// The matrix is `left` · B · `right`ᴴ.
pub(super) struct Bidiagonal<W> {
    pub(super) diagonal: Vec<f64>,
    /// The entries of B just above its diagonal.
    pub(super) above: Vec<f64>,
    pub(super) left: Reduction<W>,
    pub(super) right: Reduction<W>,
}

impl<W: Wide> Bidiagonal<W> {
    /// Spoils the column-major `matrix`.
    pub(super) fn new(
        machine: &Machine,
        mut matrix: MatMut<'_, W>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let n = matrix.rows();
        let mut diagonal = Vec::with_capacity(n);
        let mut above = Vec::with_capacity(n);
        let mut left = Reduction { reflections: Vec::new(), phases: Vec::new() };
        let mut right = Reduction { reflections: Vec::new(), phases: vec![W::ONE] };
        for step in 0..n {
            check_cancelled(observer)?;
            let column = matrix.line(step)[step..].to_vec();
            let (on_diagonal, of_column) = Reflection::new(machine.cpu, column);
            let (size, phase) = size_and_phase(on_diagonal * right.phases[step]);
            diagonal.push(size);
            left.phases.push(phase);

            if step + 1 < n {
                let mut trailing = matrix.reborrow().part(step.., step + 1..);
                of_column.reflect_columns(machine, trailing.reborrow());
                let row = (0..trailing.columns()).map(|column| trailing[(0, column)].conjugate()).collect();
                let (conjugate_above, of_row) = Reflection::new(machine.cpu, row);
                let (size, phase) = size_and_phase(conjugate_above * phase);
                above.push(size);
                right.phases.push(phase);
                of_row.reflect_rows(machine, trailing.part(1.., ..));
                right.reflections.push(of_row);
            }
            left.reflections.push(of_column);
        }
        Ok(Self { diagonal, above, left, right })
    }
}

fn size_and_phase<W: Wide>(value: W) -> (f64, W) {
    let size = value.magnitude();
    if size < f64::MIN_POSITIVE { (0.0, W::ONE) } else { (size, value.over(W::from_f64(size))) }
}

/// The unitary matrix H₁·H₂·…·Φ. The diagonal Φ makes B real.
pub(super) struct Reduction<W> {
    reflections: Vec<Reflection<W>>,
    phases: Vec<W>,
}

impl<W: Wide> Reduction<W> {
    pub(super) fn order(&self) -> usize {
        self.phases.len()
    }

    pub(super) fn multiply(&self, cpu: Cpu, vectors: &mut [W]) {
        for (entry, &phase) in vectors.iter_mut().zip(self.phases.iter().cycle()) {
            *entry *= phase;
        }
        for reflection in self.reflections.iter().rev() {
            vectors.chunks_mut(self.order()).for_each(|vector| reflection.reflect(cpu, vector));
        }
    }

    pub(super) fn multiply_adjoint(&self, cpu: Cpu, vectors: &mut [W]) {
        for reflection in &self.reflections {
            vectors.chunks_mut(self.order()).for_each(|vector| reflection.reflect(cpu, vector));
        }
        for (entry, phase) in vectors.iter_mut().zip(self.phases.iter().cycle()) {
            *entry *= phase.conjugate();
        }
    }
}

/// I − τ·u·uᴴ, which acts on the last entries of a vector.
struct Reflection<W> {
    tau: f64,
    u: Vec<W>,
}

impl<W: Wide> Reflection<W> {
    /// The first entry of the reflected `vector`, and the reflection that makes all its others zero.
    fn new(cpu: Cpu, mut vector: Vec<W>) -> (W, Self) {
        let mut head = std::mem::replace(&mut vector[0], W::ONE);
        let tau = reflection(cpu, &mut head, &mut vector[1..]);
        (head, Self { tau, u: vector })
    }

    fn reflect(&self, cpu: Cpu, vector: &mut [W]) {
        let start = vector.len() - self.u.len();
        let weight = vector::dot(cpu, &self.u, &vector[start..]).times(-self.tau);
        vector::add_multiple(cpu, &mut vector[start..], weight, &self.u);
    }

    /// `matrix` ← H·`matrix`.
    fn reflect_columns(&self, machine: &Machine, matrix: MatMut<'_, W>) {
        for_each_column(machine, matrix, |_, column| self.reflect(machine.cpu, column));
    }

    /// `matrix` ← `matrix`·H.
    fn reflect_rows(&self, machine: &Machine, matrix: MatMut<'_, W>) {
        let mut negated_image = vec![W::ZERO; matrix.rows()];
        let u = MatRef::new(&self.u, self.u.len(), 1, Order::ColumnMajor);
        let target = MatMut::new(&mut negated_image, matrix.rows(), 1, Order::ColumnMajor);
        subtract_product(machine, matrix.view(), u, target);
        for_each_column(machine, matrix, |index, column| {
            let weight = self.u[index].conjugate().times(self.tau);
            vector::add_multiple(machine.cpu, column, weight, &negated_image);
        });
    }
}

fn for_each_column<W: Wide>(machine: &Machine, matrix: MatMut<'_, W>, work: impl Fn(usize, &mut [W]) + Sync) {
    let width = TASK_ENTRIES.div_ceil(matrix.rows());
    machine.team.for_each(matrix.column_chunks(width), |(columns, mut chunk)| {
        for (place, index) in columns.enumerate() {
            work(index, chunk.line(place));
        }
    });
}
