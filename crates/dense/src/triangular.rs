//! Solves with one triangle of a square block, by halving it until products do nearly all the work.

use halfstep_kernels::{Machine, MatMut, MatRef, Order, Scalar, copy, subtract_product, vector};

/// Rows that are solved by plain substitution.
const LEAF: usize = 8;
/// Column-major right-hand sides that one task turns into rows.
const TURNED: usize = 64;

/// Which triangle of a block is meant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Triangle {
    lower: bool,
    /// Whether the diagonal is taken as ones, whatever is stored there.
    unit: bool,
}

impl Triangle {
    pub(crate) const L: Self = Self { lower: true, unit: true };
    pub(crate) const U: Self = Self { lower: false, unit: false };
    pub(crate) const CHOLESKY: Self = Self { lower: true, unit: false };

    /// Where the same entries lie in the transposed block.
    pub(crate) fn transposed(self) -> Self {
        Self { lower: !self.lower, ..self }
    }

    /// Overwrites `b` with T⁻¹·b, where T is this triangle of `block`.
    pub(crate) fn solve<T: Scalar>(self, machine: &Machine, block: MatRef<'_, T>, b: MatMut<'_, T>) {
        let serial = machine.serial();
        if b.order() == Order::RowMajor || b.columns() <= 4 {
            return self.halve(&serial, block, b);
        }
        // Substitution vectorises across right-hand sides only where they lie side by side.
        machine.team.for_each(b.column_chunks(TURNED), |(_, b)| {
            let mut values = vec![T::ZERO; b.rows() * b.columns()];
            let mut turned = MatMut::new(&mut values, b.rows(), b.columns(), Order::RowMajor);
            copy(machine.cpu, b.view(), turned.reborrow());
            self.halve(&serial, block, turned.reborrow());
            copy(machine.cpu, turned.view(), b);
        });
    }

    fn halve<T: Scalar>(self, machine: &Machine, block: MatRef<'_, T>, b: MatMut<'_, T>) {
        let n = block.rows();
        if n <= LEAF {
            return self.substitute(machine, block, b);
        }
        let middle = (n / 2).next_multiple_of(LEAF);
        let (top, bottom) = b.split_rows(middle);
        let halves = ((0..middle, top), (middle..n, bottom));
        let ((first, mut solved), (second, mut rest)) =
            if self.lower { halves } else { (halves.1, halves.0) };
        self.halve(machine, block.part(first.clone(), first.clone()), solved.reborrow());
        subtract_product(machine, block.part(second.clone(), first), solved.view(), rest.reborrow());
        self.halve(machine, block.part(second.clone(), second), rest);
    }

    fn substitute<T: Scalar>(self, machine: &Machine, block: MatRef<'_, T>, mut b: MatMut<'_, T>) {
        let n = block.rows();
        for step in 0..n {
            let (row, known) = if self.lower { (step, 0..step) } else { (n - 1 - step, n - step..n) };
            if b.order() == Order::ColumnMajor {
                for column in 0..b.columns() {
                    let x = b.line(column);
                    let rest = known.clone().fold(x[row], |rest, k| rest - block[(row, k)] * x[k]);
                    x[row] = if self.unit { rest } else { rest.over(block[(row, row)]) };
                }
                continue;
            }
            let (above, below) = b.reborrow().split_rows(row);
            let (mut target, below) = below.split_rows(1);
            let solved = if self.lower { above } else { below };
            subtract_product(machine, block.part(row..=row, known), solved.view(), target.reborrow());
            if !self.unit {
                vector::divide(machine.cpu, target.line(0), block[(row, row)]);
            }
        }
    }
}
