//! Systems that must not get a solution.

use std::sync::atomic::AtomicBool;

use halfstep_dense::{Error, ErrorKind, Outcome, Solver};
use halfstep_kernels::{Matrix, Order, Precision};
use proptest::prelude::*;

use crate::support::*;

/// Integers, with one row or column that depends on two others.
fn singular(n: usize, by_rows: bool, seed: u64) -> Matrix<'static> {
    let noise = uniform(n, n, seed);
    let integer = |i, j| (18.0 * noise[(i, j)]).round();
    let entry = |i, j| if i == n / 2 { integer(0, j) - 2.0 * integer(n - 1, j) } else { integer(i, j) };
    from_fn(n, n, |i, j| if by_rows { entry(i, j) } else { entry(j, i) })
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn singular_is_singular_even_when_b_is_consistent(
        n in 3..120usize,
        by_rows: bool,
        consistent: bool,
        seed: u64,
        precision in prop::sample::select(Precision::ALL),
    ) {
        let a = singular(n, by_rows, seed);
        let b = if consistent { product(&a, &from_fn(n, 1, |_, _| 1.0)) } else { uniform(n, 1, seed) };
        let solver = Solver::new().precision(precision).block(16);
        let is_singular = |error| matches!(error, Error::Singular { .. });
        prop_assert!(is_singular(solver.solve(&a, &b).unwrap_err()));
        prop_assert!(is_singular(solver.factor(a.borrowed()).unwrap_err()));
        prop_assert_eq!(solver.fallback(false).solve(&a, &b).unwrap_err().kind(), ErrorKind::Untrustworthy);
    }
}

#[test]
fn force_gives_the_best_x_and_says_so() {
    for a in [singular(50, true, 1), from_fn(3, 3, |i, j| f64::from(i == j && i > 0))] {
        let b = product(&a, &uniform(a.rows(), 1, 2));
        let solution = Solver::new().precision(Precision::I16).force(true).solve(&a, &b).unwrap();
        assert_solves(&a, &solution.x, &b);
        let report = solution.report;
        assert!(!report.verified && report.warnings[0].contains("singular"), "{report:?}");
        assert_eq!(attempts(&report).last(), Some(&(Precision::F64, Outcome::Singular)));
    }
}

#[test]
fn without_fallback_narrow_factors_do_not_answer_for_a_hard_matrix() {
    let solver = Solver::new().precision(Precision::F32).fallback(false);
    // The second is solved at once for this b, but too near to singular for these factors to know it.
    for a in [conditioned(100, 1e13), from_fn(2, 2, |i, j| 1.0 + 1e-14 * f64::from(i + j == 2))] {
        let b = product(&a, &from_fn(a.rows(), 1, |i, _| f64::from(i == 0)));
        assert!(
            matches!(solver.solve(&a, &b), Err(Error::NotConverged { attempts }) if attempts.iter().all(|own| own.precision == Precision::F32))
        );
    }
}

#[test]
fn a_solution_that_f64_cannot_hold_is_refused() {
    for (a, b) in [(1e-200, 1e200), (3e200, 1e-200), (3e20, 1e-300)] {
        let result = Solver::new().solve(&Matrix::vector(&[a]), &Matrix::vector(&[b]));
        assert!(matches!(result, Err(Error::OutOfRange)), "{result:?}");
    }
}

#[test]
fn bad_input_is_named_with_its_position() {
    let (a, b) = (needs_pivoting(70), uniform(70, 2, 3));
    let refused = |solver: Solver, a: &Matrix, b: &Matrix, message: &str| {
        let error = solver.solve(a, b).unwrap_err();
        assert!(error.kind() == ErrorKind::BadInput && error.to_string().contains(message), "{error}");
    };
    for order in [Order::RowMajor, Order::ColumnMajor] {
        for (value, row, column) in [(f64::NAN, 3, 1), (f64::NEG_INFINITY, 69, 0), (f64::INFINITY, 0, 69)] {
            let spoil = |m: &Matrix, at| {
                in_order(
                    &from_fn(70, m.columns(), |i, j| if (i, j) == at { value } else { m[(i, j)] }),
                    order,
                )
            };
            let message =
                |name, column| format!("{name} holds {value} in row {}, column {}", row + 1, column + 1);
            refused(Solver::new(), &spoil(&a, (row, column)), &b, &message("A", column));
            refused(Solver::new(), &a, &spoil(&b, (row, column % 2)), &message("b", column % 2));
        }
    }
    refused(Solver::new(), &b, &b, "70 x 2");
    refused(Solver::new(), &uniform(0, 0, 0), &uniform(0, 1, 0), "not empty");
    refused(Solver::new(), &a, &uniform(69, 1, 0), "69 x 1");
    refused(Solver::new().block(0), &a, &b, "block size");
    refused(Solver::new().threads(0), &a, &b, "threads");
}

#[test]
fn a_cancelled_solve_gives_no_result() {
    let result =
        Solver::new().solve_observed(&needs_pivoting(300), &uniform(300, 1, 4), &AtomicBool::new(true));
    assert!(matches!(result, Err(Error::Cancelled)));
}
