//! Verdicts that rounding or units could spoil, judged by residuals in twice the precision.

use halfstep_dense::{Error, Outcome, Solver};
use halfstep_kernels::{Matrix, Order, Precision};

use crate::grids::solve_on;
use crate::support::*;

/// The largest backward error of a column, by two-products and two-sums.
pub fn true_backward_error(a: &Matrix, x: &Matrix, b: &Matrix) -> f64 {
    let n = a.rows();
    let residual = |row: usize, column: usize| {
        let mut high = b[(row, column)];
        let mut low = 0.0;
        for k in 0..n {
            let term = -a[(row, k)] * x[(k, column)];
            let sum = high + term;
            let absorbed = sum - high;
            low += (high - (sum - absorbed)) + (term - absorbed);
            low += (-a[(row, k)]).mul_add(x[(k, column)], -term);
            high = sum;
        }
        high + low
    };
    let of_column = |column| {
        largest((0..n).map(|row| residual(row, column))) / largest((0..n).map(|row| x[(row, column)]))
    };
    largest((0..b.columns()).map(of_column)) / norm(a)
}

pub fn limit(n: usize) -> f64 {
    (n as f64).sqrt().max(4.0) * ROUNDOFF
}

#[test]
fn terms_of_one_sign_neither_refuse_an_easy_system_nor_pass_a_poor_x() {
    for n in (2..330).step_by(11).chain([46]) {
        let noise = uniform(n, 40, n as u64);
        let solutions = [from_fn(n, 5, |_, _| 1.0), from_fn(n, 40, |i, j| noise[(i, j)] + 0.5)];
        for (off_diagonal, order) in
            [(1.0, Order::RowMajor), (0.1, Order::ColumnMajor), (-0.85 / n as f64, Order::RowMajor)]
        {
            let a = in_order(&from_fn(n, n, |i, j| f64::from(i == j) + off_diagonal), order);
            for x in &solutions {
                let b = product(&a, x);
                let solution = Solver::new().solve(&a, &b).unwrap();
                let error = true_backward_error(&a, &solution.x, &b);
                assert!(error <= limit(n), "n = {n}, {off_diagonal}: {error:e}");
            }
        }
    }
}

#[test]
fn the_reported_backward_error_is_the_true_one_on_any_grid() {
    let n = 150;
    let a = from_fn(n, n, |i, j| f64::from(i == j) + 0.1);
    let b = from_fn(n, 20, |_, j| 1.0 + j as f64);
    for grid in [(1, 1), (2, 3)] {
        for precision in [Precision::I16, Precision::F64] {
            let solution = solve_on(grid, 16, Solver::new().precision(precision), &a, &b).unwrap();
            let ratio = solution.report.backward_error / true_backward_error(&a, &solution.x, &b);
            assert!((0.99..1.01).contains(&ratio), "{grid:?}, {precision}: {ratio}");
        }
    }
}

/// From this order on, the residual of a column-major matrix is summed in parts.
#[test]
fn the_reported_backward_error_of_a_large_matrix_is_the_true_one() {
    let n = 4099;
    let a = from_fn(n, n, |i, j| f64::from(i == j) + 0.1 / n as f64).transposed();
    let b = from_fn(n, 1, |_, _| 1.0);
    let solution = Solver::new().solve(&a, &b).unwrap();
    let ratio = solution.report.backward_error / true_backward_error(&a, &solution.x, &b);
    assert!((0.99..1.01).contains(&ratio), "{ratio}");
}

/// Some columns are decided by their plain residuals, and the others are computed again.
#[test]
fn a_wide_batch_of_mixed_columns_is_within_the_limit() {
    let n = 700;
    let a = needs_pivoting(n);
    let b = product(&a, &from_fn(n, 60, |i, j| f64::from(i == j || j % 3 == 0)));
    let x = Solver::new().precision(Precision::F64).solve(&a, &b).unwrap().x;
    assert!(true_backward_error(&a, &x, &b) <= limit(n));
}

fn tridiagonal(i: usize, j: usize) -> f64 {
    match j as isize - i as isize {
        -1 => -2.0,
        0 => 4.0,
        1 => -1.0,
        _ => 0.0,
    }
}

fn units(n: usize, seed: u64) -> Vec<f64> {
    uniform(n, 1, seed).values().iter().map(|exponent| 10f64.powf(24.0 * exponent)).collect()
}

#[test]
fn sparse_matrices_in_mixed_units_are_solved_in_every_unknown() {
    let n = 100;
    for seed in 0..40 {
        let rows = units(n, seed);
        let columns = units(n, seed / 2 * 2);
        let a = from_fn(n, n, |i, j| rows[i] * tridiagonal(i, j) * columns[j]);
        let b = product(&a, &from_fn(n, 1, |j, _| 1.0 / columns[j]));
        let grid = if seed < 4 { (2, 2) } else { (1, 1) };
        let solution = solve_on(grid, 16, Solver::new(), &a, &b).unwrap();
        let error = largest((0..n).map(|j| solution.x[(j, 0)] * columns[j] - 1.0));
        assert!(error < 1e-12 && solution.report.rcond > 1e-5, "seed {seed}: {error:e}");
        assert_eq!(solution.report.attempts[0].outcome, Outcome::BadlyScaled);
    }
}

#[test]
fn rescaled_factors_serve_later_solves_and_the_transpose() {
    let n = 100;
    let units = units(n, 3);
    let a = from_fn(n, n, |i, j| units[i] * tridiagonal(i, j) * units[j]);
    let x = from_fn(n, 1, |j, _| 1.0 / units[j]);
    let factors = Solver::new().factor(a.borrowed()).unwrap();
    let plain = factors.solve(&product(&a, &x)).unwrap();
    assert_eq!(plain.report.attempts.len(), 1);
    let transposed = factors.solve_transposed(&product(&a.borrowed().transposed(), &x)).unwrap();
    for solution in [plain, transposed] {
        let error = largest((0..n).map(|j| solution.x[(j, 0)] * units[j] - 1.0));
        assert!(error < 1e-10, "{error:e}");
    }
}

#[test]
fn no_scaling_makes_a_singular_matrix_regular() {
    for n in 3..80 {
        let exponents = uniform(n, 2, n as u64);
        let unit = |index: usize, side: usize| (80.0 * exponents[(index, side)]).round().exp2();
        // Each row of this Laplacian sums to zero.
        let laplacian = |i: usize, j: usize| match i.abs_diff(j) {
            0 => f64::from(i > 0) + 3.0 * f64::from(i < n - 1),
            1 if j > i => -3.0,
            1 => -1.0,
            _ => 0.0,
        };
        let a = from_fn(n, n, |i, j| unit(i, 0) * laplacian(i, j) * unit(j, 1));
        let b = product(&a, &uniform(n, 1, 1));
        let error = Solver::new().solve(&a, &b).unwrap_err();
        assert!(matches!(error, Error::Singular { .. }) && error.to_string().contains("force"), "{error}");
        assert!(!Solver::new().force(true).solve(&a, &b).unwrap().report.verified);
    }
}
