//! Small systems and stacks, which take the direct path unless they are doubtful.

use halfstep_dense::{Assume, Error, Method, OnFailure, Solver, Stack, StackOptions, StackSolution};
use halfstep_kernels::{Matrix, Order};
use proptest::prelude::*;

use crate::support::*;

/// `count` well-conditioned matrices of order `n`, row-major.
fn regular_matrices(count: usize, n: usize) -> Vec<f64> {
    let noise = uniform(count * n, n, 3);
    let heavy = 1.0 + (n as f64).sqrt();
    from_fn(count * n, n, |i, j| noise[(i, j)] + if (i + i / n) % n == j { heavy } else { 0.0 }).into_values()
}

fn stack(values: Vec<f64>, rows: usize, columns: usize) -> Stack<'static> {
    let count = values.len() / (rows * columns);
    Stack::new(values, count, rows, columns, Order::RowMajor).unwrap()
}

fn solve_with(solver: &Solver, a: &Stack, b: &Stack, on_failure: OnFailure) -> Result<StackSolution, Error> {
    solver.solve_stack_observed(a, b, StackOptions::new().on_failure(on_failure).reports(true), &())
}

proptest! {
    #![proptest_config(seeded(120))]

    /// A named block size rules the direct path out.
    #[test]
    fn the_direct_path_accepts_and_refuses_what_the_general_solver_does(
        n in 2..60usize,
        columns in 0..12usize,
        digits in prop::sample::select(&[1, 6, 10, 14, 19]),
        spread in prop::sample::select(&[0, 15, 300]),
        order in prop::sample::select(&[Order::RowMajor, Order::ColumnMajor]),
    ) {
        let plain = conditioned(n, 10f64.powi(digits));
        let scale = |row: usize| 2f64.powi(spread * (row as i32 % 3 - 1));
        let a = in_order(&from_fn(n, n, |i, j| plain[(i, j)] * scale(i)), order);
        let b = in_order(&product(&a, &uniform(n, columns, 4)), order);
        match (Solver::new().solve(&a, &b), Solver::new().block(64).solve(&a, &b)) {
            (Ok(direct), Ok(general)) => {
                assert_solves(&a, &direct.x, &b);
                prop_assert_eq!(direct.report.warnings.len(), general.report.warnings.len());
                prop_assert!((0.01..100.0).contains(&(direct.report.rcond / general.report.rcond)));
                let allowed = 10.0 * (direct.report.error_estimate + general.report.error_estimate);
                prop_assert!(distance(&direct.x, &general.x) <= allowed * largest(general.x.values().to_vec()));
                let (x, _) = Solver::new().solve_without_report(&a, &b, &()).unwrap();
                prop_assert_eq!(x.values(), direct.x.values());
            }
            (direct, general) => {
                prop_assert_eq!(direct.unwrap_err().to_string(), general.unwrap_err().to_string());
            }
        }
    }

    #[test]
    fn a_stack_gives_each_system_the_bits_that_it_has_alone(
        (n, columns) in (1..40usize, 1..4usize),
        (matrices, sharers) in (1..20usize, 1..4usize),
        threads in 1..5usize,
    ) {
        let a = stack(regular_matrices(matrices, n), n, n);
        let b = stack(uniform(matrices * sharers * n, columns, 5).into_values(), n, columns);
        let solution = solve_with(&Solver::new().threads(threads), &a, &b, OnFailure::Stop).unwrap();
        prop_assert_eq!(solution.reports.len(), b.count());
        for system in 0..b.count() {
            let alone = Solver::new().solve(&a.matrix(system / sharers), &b.matrix(system)).unwrap();
            assert_solves(&a.matrix(system / sharers), &solution.x.matrix(system), &b.matrix(system));
            prop_assert_eq!(distance(&alone.x, &solution.x.matrix(system)), 0.0);
        }
    }
}

#[test]
fn an_exactly_singular_matrix_is_refused_even_when_b_is_consistent() {
    for n in [3, 9, 16, 17, 50] {
        for seed in 0..200 {
            let left = uniform(n, n - 1, seed);
            let right = uniform(n - 1, n, seed + 1000);
            let integers = |m: &Matrix| from_fn(m.rows(), m.columns(), |i, j| (40.0 * m[(i, j)]).round());
            let a = product(&integers(&left), &integers(&right));
            let b = product(&a, &from_fn(n, 1, |_, _| 1.0));
            // Rounding can leave such a matrix just clear of the limit, and then it has a warning.
            if let Ok(solution) = Solver::new().solve(&a, &b) {
                assert!(solution.report.rcond < 1e-14 && !solution.report.warnings.is_empty());
            }
        }
    }
}

#[test]
fn a_bad_system_stops_the_stack_or_gives_nan_and_spoils_no_other() {
    for n in [3, 20, 530] {
        let mut values = regular_matrices(11, n);
        let b = stack(vec![1.0; n], n, 1);
        let sound = solve_with(&Solver::new(), &stack(values.clone(), n, n), &b, OnFailure::Stop).unwrap();
        values[4 * n * n..][..n].fill(0.0);
        values[9 * n * n + 1] = f64::NAN;
        let a = stack(values, n, n);

        let stopped = solve_with(&Solver::new(), &a, &b, OnFailure::Stop).unwrap_err();
        assert!(matches!(stopped, Error::InStack { system: 4, .. }), "{stopped}");

        let survived = solve_with(&Solver::new(), &a, &b, OnFailure::Nan).unwrap();
        let failures = survived.failures.unwrap();
        assert_eq!((failures.count, failures.first), (2, 4));
        for system in 0..11 {
            let x = survived.x.matrix(system);
            if system == 4 || system == 9 {
                assert!(x.values().iter().all(|value| value.is_nan()) && survived.reports[system].is_err());
            } else {
                assert_eq!(x.values(), sound.x.matrix(system).values());
            }
        }
    }
}

#[test]
fn lanes_choose_their_own_method_and_honour_the_assumption() {
    let definite = [4.0, 1.0, 1.0, 3.0];
    let indefinite = [1.0, 5.0, 5.0, 1.0];
    let general = [4.0, 1.0, 2.0, 3.0];
    let a = stack([definite, indefinite, general, definite].concat(), 2, 2);
    let b = stack(vec![1.0, 2.0], 2, 1);
    let solution = solve_with(&Solver::new(), &a, &b, OnFailure::Stop).unwrap();
    let methods: Vec<_> = solution.reports.iter().flatten().map(|report| report.factorization).collect();
    assert_eq!(methods, [Method::Cholesky, Method::Lu, Method::Lu, Method::Cholesky]);

    let insisting = Solver::new().assume(Assume::PositiveDefinite);
    let failures = solve_with(&insisting, &a, &b, OnFailure::Nan).unwrap().failures.unwrap();
    assert_eq!((failures.count, failures.first), (2, 1));
}

#[test]
fn stacks_that_do_not_pair_up_are_refused() {
    let a = stack(regular_matrices(2, 2), 2, 2);
    let refusal = Solver::new().solve_stack(&a, &stack(vec![1.0; 6], 2, 1)).unwrap_err();
    assert!(matches!(refusal, Error::StackCounts { matrices: 2, sides: 3 }));
}
