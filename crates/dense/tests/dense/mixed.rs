//! Factors with a precision for each panel, on the kinds of matrix that real jobs produce.

use halfstep_dense::{Method, Outcome, Report, Solver};
use halfstep_kernels::{Complex64, Matrix, Order, Precision};

use crate::grids::solve_on;
use crate::support::*;

/// Large enough for every CPU to choose narrow factors, even for Cholesky.
const N: usize = 900;
const BLOCK: usize = 48;

fn scattered_points() -> Matrix<'static> {
    uniform(N, 2, 6)
}

fn points_on_a_grid() -> Matrix<'static> {
    from_fn(N, 2, |point, axis| [point / 30, point % 30][axis] as f64 / 30.0)
}

fn radial(points: &Matrix, of_distance: impl Fn(f64) -> f64, jitter: f64) -> Matrix<'static> {
    from_fn(N, N, |i, j| {
        let distance = (points[(i, 0)] - points[(j, 0)]).hypot(points[(i, 1)] - points[(j, 1)]);
        of_distance(distance) + if i == j { jitter } else { 0.0 }
    })
}

fn covariance(points: &Matrix, jitter: f64) -> Matrix<'static> {
    radial(points, |distance| (-2.0 * distance * distance).exp(), jitter)
}

/// A covariance with weighted columns, which keeps its decay and loses its symmetry.
fn unsymmetric(points: &Matrix) -> Matrix<'static> {
    let symmetric = covariance(points, 1e-7);
    from_fn(N, N, |i, j| symmetric[(i, j)] * (1.0 + 0.3 * points[(j, 0)]))
}

#[track_caller]
fn assert_has_wide_head(report: &Report, method: Method) {
    assert_eq!((report.attempts.len(), report.factorization), (1, method), "{report:?}");
    assert!((1..=5).contains(&report.panels.f64) && report.precision != Precision::F64, "{report:?}");
    assert!(report.iterations <= 8, "{report:?}");
}

#[test]
fn a_kernel_with_little_jitter_takes_one_attempt_on_any_grid() {
    let points = scattered_points();
    let b = uniform(N, 2, 1);
    for (a, method) in [(covariance(&points, 1e-8), Method::Cholesky), (unsymmetric(&points), Method::Lu)] {
        for grid in [(1, 1), (1, 3), (2, 1), (3, 2)] {
            let solution = solve_on(grid, BLOCK, Solver::new(), &a, &b).unwrap();
            assert_has_wide_head(&solution.report, method);
            assert_solves(&a, &solution.x, &b);
        }
    }
}

#[test]
fn sorted_points_are_shuffled_in_either_order_and_both_sides_can_be_solved() {
    let points = points_on_a_grid();
    let b = uniform(N, 1, 1);
    for (a, method) in [(covariance(&points, 1e-7), Method::Cholesky), (unsymmetric(&points), Method::Lu)] {
        for order in [Order::RowMajor, Order::ColumnMajor] {
            let a = in_order(&a, order);
            let (factors, solution) =
                Solver::new().block(BLOCK).factor_and_solve(a.borrowed(), &b, &()).unwrap();
            assert_has_wide_head(&solution.report, method);
            assert_solves(&a, &solution.x, &b);
            let other_side = factors.solve_transposed(&b).unwrap();
            assert_has_wide_head(&other_side.report, method);
            assert_solves(&a.borrowed().transposed(), &other_side.x, &b);
        }
    }
}

#[test]
fn complex_matrices_get_the_same_treatment() {
    let phase = |index: usize| Complex64::new((index as f64 / 99.0).cos(), (index as f64 / 99.0).sin());
    let b = uniform(N, 1, 1);
    for points in [scattered_points(), points_on_a_grid()] {
        for (real, method) in
            [(covariance(&points, 1e-7), Method::Cholesky), (unsymmetric(&points), Method::Lu)]
        {
            // A = D·real·Dᴴ for a unitary diagonal D, so Dᴴ·x solves the real system for Dᴴ·(D·b).
            let entry = |at: usize| phase(at / N) * phase(at % N).conj() * real[(at / N, at % N)];
            let a =
                Matrix::complex((0..N * N).map(entry).collect::<Vec<_>>(), N, N, Order::RowMajor).unwrap();
            let rotated: Vec<_> = (0..N).map(|row| phase(row) * b[(row, 0)]).collect();
            let rotated = Matrix::complex(rotated, N, 1, Order::RowMajor).unwrap();
            let solution = Solver::new().block(BLOCK).solve(&a, &rotated).unwrap();
            assert_has_wide_head(&solution.report, method);
            let x = from_fn(N, 1, |row, _| (phase(row).conj() * solution.x.entry(row, 0)).re);
            assert_solves(&real, &x, &b);
        }
    }
}

#[test]
fn the_threads_change_no_bit() {
    let b = uniform(N, 1, 1);
    for a in [covariance(&scattered_points(), 1e-8), unsymmetric(&points_on_a_grid())] {
        let [alone, few, many] =
            [1, 3, 17].map(|threads| Solver::new().threads(threads).solve(&a, &b).unwrap().x);
        assert!(alone.values() == few.values() && alone.values() == many.values());
    }
}

#[test]
fn an_easy_matrix_has_no_wide_panel_and_a_named_precision_has_no_other() {
    let b = uniform(N, 1, 1);
    let easy = Solver::new().block(BLOCK).solve(&needs_pivoting(N), &b).unwrap().report;
    assert_eq!(easy.panels.to_string(), format!("19 {}", easy.precision));
    assert_ne!(easy.precision, Precision::F64);

    let a = covariance(&scattered_points(), 1e-1);
    let named = Solver::new().block(BLOCK).precision(Precision::I16).solve(&a, &b).unwrap().report;
    assert_eq!(named.panels.to_string(), "19 i16");
}

#[test]
fn a_hopeless_matrix_is_given_up_before_its_factors_are_finished() {
    let a = conditioned(N, 1e12);
    let b = uniform(N, 1, 1);
    let solution = Solver::new().block(BLOCK).solve(&a, &b).unwrap();
    let outcomes: Vec<_> = solution.report.attempts.iter().map(|attempt| attempt.outcome).collect();
    assert_eq!(outcomes, [Outcome::Abandoned, Outcome::Solved]);
    assert_solves(&a, &solution.x, &b);
}

#[test]
fn only_an_indefinite_matrix_leaves_cholesky_for_lu() {
    let b = uniform(N, 1, 1);
    let points = scattered_points();
    for jitter in [1e-5, 1e-9, 1e-11] {
        let a = radial(&points, |distance| (-30.0 * distance * distance).exp(), jitter);
        let report = Solver::new().block(BLOCK).solve(&a, &b).unwrap().report;
        assert!(
            report.attempts.iter().all(|attempt| attempt.factorization == Method::Cholesky),
            "{report:?}"
        );
    }
    let multiquadric = radial(&points, |distance| (1e-3 + distance * distance).sqrt(), 0.1);
    let solution = Solver::new().block(BLOCK).solve(&multiquadric, &b).unwrap();
    assert_eq!(solution.report.factorization, Method::Lu);
    assert_solves(&multiquadric, &solution.x, &b);
}
