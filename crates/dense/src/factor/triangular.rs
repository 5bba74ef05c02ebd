//! Solves with one triangle of a square block, by halving it until products do nearly all the work.

use halfstep_kernels::{Machine, MatMut, MatRef, Order, Scalar, copy, subtract_product, vector};

/// Rows that are solved by plain substitution.
const LEAF: usize = 8;
/// Column-major right-hand sides that one task transposes and solves.
const TASK_COLUMNS: usize = 64;

/// Which triangle of a block is meant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Triangle {
    lower: bool,
    /// Whether the diagonal is taken as ones, whatever is stored there.
    unit: bool,
}

impl Triangle {
    pub(super) const UNIT_LOWER: Self = Self { lower: true, unit: true };
    pub(crate) const UPPER: Self = Self { lower: false, unit: false };
    pub(crate) const LOWER: Self = Self { lower: true, unit: false };

    /// Where the same entries lie in the transposed block.
    pub(super) fn transposed(self) -> Self {
        Self { lower: !self.lower, ..self }
    }

    /// Starts to bring this triangle of a row-major `block` into the cache. A solve reads it in short pieces, each of
    /// which would wait for memory in turn.
    pub(super) fn prefetch<T>(self, block: MatRef<'_, T>) {
        for (index, row) in block.lines().enumerate() {
            vector::prefetch(if self.lower { &row[..=index] } else { &row[index..] });
        }
    }

    /// Overwrites `b` with T⁻¹·b, where T is this triangle of `block`.
    pub(crate) fn solve<T: Scalar>(self, machine: &Machine, block: MatRef<'_, T>, b: MatMut<'_, T>) {
        let serial = machine.serial();
        if b.order() == Order::RowMajor || b.columns() <= 4 {
            return self.halve(&serial, block, b);
        }
        // Substitution vectorises across right-hand sides only where they lie side by side.
        machine.team.for_each(b.column_chunks(TASK_COLUMNS), |(_, b)| {
            let mut values = vec![T::ZERO; b.rows() * b.columns()];
            let mut by_rows = MatMut::new(&mut values, b.rows(), b.columns(), Order::RowMajor);
            copy(machine.cpu, b.view(), by_rows.reborrow());
            self.halve(&serial, block, by_rows.reborrow());
            copy(machine.cpu, by_rows.view(), b);
        });
    }

    fn halve<T: Scalar>(self, machine: &Machine, block: MatRef<'_, T>, b: MatMut<'_, T>) {
        let n = block.rows();
        if n <= LEAF {
            return self.substitute(machine, block, b);
        }
        let middle = (n / 2).next_multiple_of(LEAF);
        let (top, bottom) = b.split_rows(middle);
        let (first, second) = if self.lower { (0..middle, middle..n) } else { (middle..n, 0..middle) };
        let (mut solved, mut rest) = if self.lower { (top, bottom) } else { (bottom, top) };
        self.halve(machine, block.part(first.clone(), first.clone()), solved.reborrow());
        subtract_product(machine, block.part(second.clone(), first), solved.view(), rest.reborrow());
        self.halve(machine, block.part(second.clone(), second), rest);
    }

    fn substitute<T: Scalar>(self, machine: &Machine, block: MatRef<'_, T>, mut b: MatMut<'_, T>) {
        let n = block.rows();
        for step in 0..n {
            let row = if self.lower { step } else { n - 1 - step };
            let known = if self.lower { 0..row } else { row + 1..n };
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
