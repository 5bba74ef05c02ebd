//! Right-hand sides that are so many that `f64` factors verify them together.

use halfstep_dense::Solver;
use halfstep_kernels::{Matrix, Order, Precision};

use crate::accuracy::{limit, true_backward_error};
use crate::grids::solve_on;
use crate::support::*;

fn direct() -> Solver {
    Solver::new().precision(Precision::F64)
}

#[test]
fn every_column_is_within_the_limit_whatever_its_size_and_signs() {
    let n = 300;
    let noise = uniform(n, 90, 1);
    let x = from_fn(n, 90, |i, j| {
        let shapes = [noise[(i, j)], noise[(i, j)] + 0.5, 1.0, f64::from(i == j), 0.0];
        shapes[j % 5] * [1.0, 1e-80, 1e80][j % 3]
    });
    let one_signed = from_fn(n, n, |i, j| f64::from(i == j) + 0.1);
    for a in [needs_pivoting(n), uniform(n, n, 2), conditioned(n, 1e9), one_signed] {
        for (order, grid) in
            [(Order::RowMajor, (1, 1)), (Order::ColumnMajor, (1, 1)), (Order::RowMajor, (2, 3))]
        {
            let b = in_order(&product(&a, &x), order);
            let solution = solve_on(grid, 32, direct(), &a, &b).unwrap();
            for column in 0..b.columns() {
                let only = |m: &Matrix| from_fn(n, 1, |i, _| m[(i, column)]);
                if column % 5 == 4 {
                    assert_eq!(largest(only(&solution.x).values().iter().copied()), 0.0);
                    continue;
                }
                let error = true_backward_error(&a, &only(&solution.x), &only(&b));
                assert!(
                    error <= limit(n) && error <= 5.0 * solution.report.backward_error,
                    "{column}: {error:e}"
                );
            }
        }
    }
}

/// Near the identity, so many columns fail their first joint test and pass the second in parts.
#[test]
fn a_group_that_is_verified_in_parts_is_within_the_limit() {
    let n = 300;
    let noise = uniform(n, n, 1);
    let a = from_fn(n, n, |i, j| f64::from(i == j) + 0.1 * noise[(i, j)]);
    let unscaled = uniform(n, 3000, 2);
    let b = from_fn(n, 3000, |i, j| unscaled[(i, j)] * 10f64.powi(j as i32 % 7));
    for grid in [(1, 1), (2, 2)] {
        let solution = solve_on(grid, 32, direct(), &a, &b).unwrap();
        assert_eq!(solution.report.iterations, 0);
        assert!(true_backward_error(&a, &solution.x, &b) <= limit(n));
    }
}

/// The pivots grow in one corner of the matrix, and only one tiny column of B reaches that corner.
#[test]
fn one_poor_column_among_exact_ones_is_found_and_refined() {
    const CORNER: usize = 16;
    let n = 100;
    let noise = uniform(n, 200, 3);
    let a = from_fn(n, n, |i, j| match (i, j) {
        _ if i.max(j) >= CORNER => f64::from(i == j),
        _ if j == CORNER - 1 => 1.0 + noise[(i, 0)],
        _ => f64::from(i == j) - f64::from(i > j),
    });
    let with_poor_column = |poor: Option<usize>| {
        let size = |j| if Some(j) == poor { 1e-40 } else { 1.0 };
        from_fn(n, 200, |i, j| if (i < CORNER) == (Some(j) == poor) { size(j) * noise[(i, j)] } else { 0.0 })
    };
    assert_eq!(direct().solve(&a, &with_poor_column(None)).unwrap().report.iterations, 0);
    for poor in [0, 77, 199] {
        let b = product(&a, &with_poor_column(Some(poor)));
        let solution = direct().solve(&a, &b).unwrap();
        assert!(solution.report.iterations > 0 && true_backward_error(&a, &solution.x, &b) <= limit(n));
    }
}

#[test]
fn rows_and_columns_in_other_units_are_verified_together_too() {
    let n = 200;
    let plain = needs_pivoting(n);
    let unit = |index: usize| 2f64.powi(index as i32 % 41 - 20);
    let a = from_fn(n, n, |i, j| unit(i) * plain[(i, j)] * unit(7 * j));
    let y = uniform(n, 50, 4);
    let b = product(&a, &from_fn(n, 50, |i, j| y[(i, j)] / unit(7 * i)));
    let x = direct().solve(&a, &b).unwrap().x;
    assert!(true_backward_error(&a, &x, &b) <= limit(n));
    assert!(distance(&from_fn(n, 50, |i, j| x[(i, j)] * unit(7 * i)), &y) < 1e-13);
}

#[test]
fn more_columns_than_one_group_have_the_same_bits_on_any_threads() {
    let a = needs_pivoting(150);
    let b = uniform(150, 3300, 5);
    let x = direct().threads(1).solve(&a, &b).unwrap().x;
    assert_solves(&a, &x, &b);
    for threads in [2, 7] {
        assert!(direct().threads(threads).solve(&a, &b).unwrap().x.values() == x.values());
    }
}
