//! How near x is to the exact solution, and what the report says of that.

use halfstep_dense::{Accuracy, Outcome, Solution, Solver};
use halfstep_kernels::Precision::{F32, F64, I16};
use halfstep_kernels::{Matrix, Order};

use crate::grids::solve_on;
use crate::support::*;

/// A system whose solution is known exactly.
struct Known {
    a: Matrix<'static>,
    x: Matrix<'static>,
    b: Matrix<'static>,
}

impl Known {
    /// Rounds `a`, whose entries are at most one, so that its product with small integers has no rounding.
    fn new(a: &Matrix, columns: usize) -> Self {
        let n = a.rows();
        let unit = 2f64.powi(-41);
        let a = from_fn(n, n, |i, j| (a[(i, j)] / unit).round() * unit);
        let noise = uniform(n, columns, 5);
        let x = from_fn(n, columns, |i, j| (16.0 * noise[(i, j)]).round());
        Self { b: product(&a, &x), a, x }
    }

    fn error(&self, solution: &Solution) -> f64 {
        distance(&solution.x, &self.x) / largest(self.x.values().iter().copied())
    }

    #[track_caller]
    fn assert_honest(&self, solution: &Solution) {
        let error = self.error(solution);
        let report = &solution.report;
        // A wide batch may have plain residuals, so its estimate allows for their rounding.
        let floor = if report.right_hand_sides > 1 { 10.0 * ROUNDOFF / report.rcond } else { 0.0 };
        let most = (3000.0 * error).max(floor).max(1e-14);
        assert!((error / 4.0..=most).contains(&report.error_estimate), "{error:e}: {report:?}");
    }
}

/// The covariance of a Gaussian process on random points of a square.
fn kernel(n: usize, jitter: f64) -> Matrix<'static> {
    let points = uniform(n, 2, 6);
    from_fn(n, n, |i, j| {
        let distance = (points[(i, 0)] - points[(j, 0)]).hypot(points[(i, 1)] - points[(j, 1)]);
        (-12.5 * distance * distance).exp() + if i == j { jitter } else { 0.0 }
    })
}

#[test]
fn narrow_factors_are_about_as_accurate_as_a_direct_solve() {
    for jitter in [1e-1, 1e-2, 1e-3] {
        let known = Known::new(&kernel(400, jitter), 1);
        // A later solve with `f64` factors is not corrected while its error is this small.
        let direct =
            Solver::new().precision(F64).factor(known.a.borrowed()).unwrap().solve(&known.b).unwrap();
        assert_eq!(direct.report.iterations, 0);
        for precision in [I16, F32] {
            let narrow =
                Solver::new().precision(precision).fallback(false).solve(&known.a, &known.b).unwrap();
            assert!(known.error(&narrow) <= 5.0 * known.error(&direct), "{precision}, {jitter}");
        }
    }
}

#[test]
fn the_estimate_is_near_the_error_with_any_factors_and_any_width() {
    let n = 200;
    for a in [kernel(n, 1e-2), kernel(n, 1e-9), conditioned(n, 1e3), conditioned(n, 1e10), uniform(n, n, 7)] {
        for columns in [1, 20, 70] {
            let known = Known::new(&a, columns);
            let transposed = Known::new(&a.borrowed().transposed(), columns);
            for precision in [I16, F32, F64] {
                let solver = Solver::new().precision(precision);
                let (factors, first) = solver.factor_and_solve(known.a.borrowed(), &known.b, &()).unwrap();
                known.assert_honest(&first);
                known.assert_honest(&factors.solve(&known.b).unwrap());
                let other_side = factors.solve_transposed(&transposed.b).unwrap();
                assert!(transposed.error(&other_side) <= 4.0 * other_side.report.error_estimate);
            }
        }
    }
}

#[test]
fn a_warning_counts_its_digits_from_the_estimate() {
    let known = Known::new(&kernel(200, 2e-11), 1);
    let solution = Solver::new().solve(&known.a, &known.b).unwrap();
    known.assert_honest(&solution);
    let report = solution.report;
    let digits = -report.error_estimate.log10().ceil();
    assert!(digits >= 6.0 && report.warnings[0].contains(&format!("about {digits} digits")), "{report:?}");
}

#[test]
fn full_accuracy_gives_the_last_bit_from_any_factors() {
    let n = 200;
    for a in [kernel(n, 1e-2), kernel(n, 1e-10), conditioned(n, 1e5), conditioned(n, 1e11), uniform(n, n, 7)]
    {
        let Known { a, x, b } = Known::new(&a, 19);
        // Thirds have no last bit.
        let known =
            Known { a: from_fn(n, n, |i, j| 3.0 * a[(i, j)]), x: from_fn(n, 19, |i, j| x[(i, j)] / 3.0), b };
        for (precision, grid) in [(I16, (1, 1)), (F32, (2, 2)), (F64, (1, 1))] {
            let solver = Solver::new().precision(precision).accuracy(Accuracy::Full);
            let solution = solve_on(grid, 32, solver, &known.a, &known.b).unwrap();
            let report = &solution.report;
            assert!(known.error(&solution) <= 2.0 * ROUNDOFF, "{:e}: {report:?}", known.error(&solution));
            assert!(report.error_estimate <= 5.0 * ROUNDOFF, "{report:?}");
            assert!(report.warnings.iter().all(|warning| !warning.contains("full accuracy")), "{report:?}");
        }
    }
}

#[test]
fn full_accuracy_holds_for_complex_systems() {
    let n = 120;
    let real = Known::new(&conditioned(n, 1e9), 1);
    let times = |m: &Matrix, [re, im]: [f64; 2]| {
        let parts: Vec<f64> = m.values().iter().flat_map(|value| [value * re, value * im]).collect();
        Matrix::from_parts(parts, true, (m.rows(), m.columns()), Order::RowMajor).unwrap()
    };
    // (1 + 2i)·(2 − i) = 4 + 3i.
    let solver = Solver::new().accuracy(Accuracy::Full);
    let x = solver.solve(&times(&real.a, [1.0, 2.0]), &times(&real.b, [4.0, 3.0])).unwrap().x;
    let exact = times(&real.x, [2.0, -1.0]);
    assert!(largest(x.values().iter().zip(exact.values()).map(|(x, exact)| x - exact)) <= 32.0 * ROUNDOFF);
}

#[test]
fn full_accuracy_that_cannot_be_reached_brings_a_warning() {
    // The solution is subnormal, with about 51 bits: enough to pass, and too few for full accuracy.
    let n = 400;
    let a = from_fn(n, n, |i, j| if i == j { 3.0 } else { 0.0 });
    let noise = uniform(n, 1, 8);
    let b = from_fn(n, 1, |i, _| (0.4 + 0.01 * noise[(i, 0)]) * f64::MIN_POSITIVE);
    let report = Solver::new().precision(F32).accuracy(Accuracy::Full).solve(&a, &b).unwrap().report;
    assert_eq!(attempts(&report), [(F32, Outcome::NotConverged), (F64, Outcome::Solved)]);
    assert!(report.verified && report.warnings[0].contains("has not reached full accuracy"), "{report:?}");
}

#[test]
fn stiff_markov_chains_are_neither_singular_nor_inaccurate() {
    const LOAD: f64 = 0.9;
    for (n, spread) in [(200, 1e2), (200, 1e3), (200, 1e6), (700, 1e8), (300, 1e14_f64)] {
        for seed in 0..4 {
            let noise = uniform(n, 1, seed);
            let rate = |state: usize| spread.powf(noise[(state, 0)] + 0.5);
            // Row i balances the flows of state i, but the last row sums the probabilities.
            let a = from_fn(n, n, |i, j| match j as isize - i as isize {
                _ if i == n - 1 => 1.0,
                -1 => LOAD * rate(j),
                0 => -(LOAD + f64::from(j > 0)) * rate(j),
                1 => rate(j),
                _ => 0.0,
            });
            let weights: Vec<f64> = (0..n).map(|state| LOAD.powi(state as i32) / rate(state)).collect();
            let total: f64 = weights.iter().sum();
            let exact = from_fn(n, 1, |state, _| weights[state] / total);
            let x = Solver::new().solve(&a, &from_fn(n, 1, |i, _| f64::from(i == n - 1))).unwrap().x;
            assert!(distance(&x, &exact) < 1e-11, "{n}, {spread:e}, {seed}: {:e}", distance(&x, &exact));
        }
    }
}
