use super::*;
use crate::{Complex64, Cpu, Order};

/// Both layouts, and strips that are partly filled, just full, and several.
const ORDERS: [usize; 9] = [1, 2, 3, 8, 16, 17, 24, 33, 70];

fn noise(len: usize, seed: u64) -> Vec<f64> {
    let mixed = |index: u64| (index * index + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    (1..=len as u64).map(|index| mixed(mixed(index) >> 40) as f64 / u64::MAX as f64 - 0.5).collect()
}

/// Matrices for every lane, and three right-hand sides.
struct Case {
    n: usize,
    parts: usize,
    order: Order,
    matrices: Vec<f64>,
    sides: Vec<f64>,
}

const SIDES: usize = 3;

impl Case {
    fn new(n: usize, parts: usize, order: Order) -> Self {
        let count = if n <= LARGEST_IN_LOCKSTEP { SIDES } else { 1 };
        Self {
            n,
            parts,
            order,
            matrices: noise(count * n * n * parts, 1),
            sides: noise(SIDES * n * parts, 2),
        }
    }

    /// X, and the size of each residual as the kernels measure it.
    fn solve(&self, cpu: Cpu) -> (Vec<f64>, Lanes) {
        let is_complex = self.parts == 2;
        let shape = Shape::new(cpu, self.n, is_complex).unwrap();
        let starts = std::array::from_fn(|lane| lane.min(SIDES - 1) * self.n * self.parts);
        let places = Places { count: SIDES, starts, step: self.parts, is_complex };
        let mut factors = Factors::new(shape).unwrap();
        factors.load(&self.matrices, self.order);
        factors.scale(0);
        factors.factor(0);

        let [mut b, mut y, mut residual] = <[Columns; 3]>::default();
        b.read(shape, &self.sides, &places);
        b.scale_right_hand_sides(&factors);
        factors.solve(&b, &mut y);
        factors.residual(&b, &y, &[1e9; LANES], &mut residual);
        y.unscale_solutions(&factors);
        let mut x = vec![f64::NAN; self.sides.len()];
        y.write(shape, &mut x, &places);
        (x, residual.norms_of_residuals(&factors).given)
    }

    fn entry(&self, values: &[f64], index: usize) -> Complex64 {
        let imaginary = if self.parts == 2 { values[2 * index + 1] } else { 0.0 };
        Complex64::new(values[self.parts * index], imaginary)
    }

    /// The largest entry of a plain residual, over the largest of x.
    fn backward_error(&self, x: &[f64], side: usize) -> f64 {
        let n = self.n;
        let matrix = if n <= LARGEST_IN_LOCKSTEP { side } else { 0 };
        let size = |value: Complex64| value.re.hypot(value.im);
        let residual = |row: usize| {
            let term = |column: usize| {
                let place = if self.order == Order::RowMajor { row * n + column } else { column * n + row };
                self.entry(&self.matrices, matrix * n * n + place) * self.entry(x, side * n + column)
            };
            size(self.entry(&self.sides, side * n + row) - (0..n).map(term).sum::<Complex64>())
        };
        let norm_of_x = (0..n).map(|row| size(self.entry(x, side * n + row))).fold(0.0, f64::max);
        (0..n).map(residual).sum::<f64>() / n as f64 / norm_of_x
    }
}

#[test]
fn every_instruction_set_solves_with_the_bits_of_the_portable_code() {
    let variants = Cpu::variants();
    for n in ORDERS {
        for (parts, order) in [1, 2].into_iter().flat_map(|p| [(p, Order::RowMajor), (p, Order::ColumnMajor)])
        {
            let case = Case::new(n, parts, order);
            let (x, residuals) = case.solve(variants[0]);
            for side in 0..SIDES {
                assert!(case.backward_error(&x, side) < 1e-14, "order {n}, {parts} parts, {order:?}");
            }
            for &cpu in &variants[1..] {
                let (own_x, own_residuals) = case.solve(cpu);
                assert!(
                    own_x == x && own_residuals[..SIDES] == residuals[..SIDES],
                    "{}, order {n}",
                    cpu.name()
                );
            }
        }
    }
}

#[test]
fn a_residual_keeps_what_a_plain_sum_would_round_away() {
    // (1 + 2⁻³⁰)·(1 − 2⁻³⁰) = 1 − 2⁻⁶⁰, which rounds to one.
    let tiny = 2f64.powi(-30);
    for cpu in Cpu::variants() {
        for n in [2, 20] {
            let shape = Shape::new(cpu, n, false).unwrap();
            let places = Places { count: 1, starts: [0; LANES], step: 1, is_complex: false };
            let diagonal: Vec<f64> =
                (0..n * n).map(|at| f64::from(at % (n + 1) == 0) * (1.0 + tiny)).collect();
            let mut factors = Factors::new(shape).unwrap();
            factors.load(&diagonal, Order::RowMajor);
            factors.scale(0);

            let [mut b, mut y, mut residual] = <[Columns; 3]>::default();
            b.read(shape, &vec![1.0; n], &places);
            y.read(shape, &vec![1.0 - tiny; n], &places);
            factors.residual(&b, &y, &[4.0; LANES], &mut residual);
            assert_eq!(residual.norms_of_residuals(&factors).scaled[0], tiny * tiny);
        }
    }
}
