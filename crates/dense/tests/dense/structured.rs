//! Complex, positive-definite and transposed systems.

use halfstep_dense::{Assume, Error, Method, Outcome, Solver};
use halfstep_kernels::{Complex64, Matrix, Order, Precision};
use proptest::prelude::*;

use crate::grids::solve_on;
use crate::support::*;

/// Real unless `is_complex`, in which case `entry` gives the imaginary parts too.
fn build(
    is_complex: bool,
    (rows, columns): (usize, usize),
    order: Order,
    entry: impl Fn(usize, usize) -> Complex64,
) -> Matrix<'static> {
    let values = (0..rows * columns).map(|at| order.entry(at, rows, columns)).map(|(i, j)| entry(i, j));
    match is_complex {
        true => Matrix::complex(values.collect::<Vec<_>>(), rows, columns, order),
        false => Matrix::new(values.map(|value| value.re).collect::<Vec<_>>(), rows, columns, order),
    }
    .unwrap()
}

fn noise(is_complex: bool, shape: (usize, usize), seed: u64) -> Matrix<'static> {
    let [re, im] = [seed, seed + 100].map(|seed| uniform(shape.0, shape.1, seed));
    build(is_complex, shape, Order::RowMajor, |i, j| Complex64::new(re[(i, j)], im[(i, j)]))
}

/// Well conditioned before its rows, and with `is_definite` its columns, are scaled by up to 2^±`spread`.
fn matrix(is_complex: bool, is_definite: bool, n: usize, order: Order, spread: i32) -> Matrix<'static> {
    let (a, scale) = (noise(is_complex, (n, n), 1), |i: usize| 1.1 * 2f64.powi(spread * (i as i32 % 3 - 1)));
    let heavy = 2.0 + 2.0 * (n as f64).sqrt();
    build(is_complex, (n, n), order, |i, j| match is_definite {
        true => (a.entry(i, j) + a.entry(j, i).conj() + heavy * f64::from(i == j)) * scale(i) * scale(j),
        false => (a.entry(i, j) + heavy * f64::from((i + n / 3) % n == j)) * scale(i),
    })
}

/// Allows twice the solver's limit, since this residual is rounded too.
#[track_caller]
fn assert_solved(a: impl Fn(usize, usize) -> Complex64, x: &Matrix, b: &Matrix) {
    let (n, size) = (b.rows(), |value: Complex64| value.re.hypot(value.im));
    assert_eq!((x.rows(), x.columns()), (n, b.columns()));
    let norm = largest((0..n).map(|i| (0..n).map(|j| size(a(i, j))).sum()));
    for k in 0..b.columns() {
        let residual =
            (0..n).map(|i| size(b.entry(i, k) - (0..n).map(|j| a(i, j) * x.entry(j, k)).sum::<Complex64>()));
        let allowed =
            2.0 * (n as f64).sqrt().max(4.0) * ROUNDOFF * norm * largest((0..n).map(|i| size(x.entry(i, k))));
        assert!(largest(residual) <= allowed, "column {k} of {n} rows");
    }
}

/// A Gaussian kernel on a line, which without its `nugget` has a low rank.
fn kernel(n: usize, nugget: f64) -> Matrix<'static> {
    let points = uniform(n, 1, 3);
    from_fn(n, n, |i, j| {
        (-30.0 * (points[(i, 0)] - points[(j, 0)]).powi(2)).exp() + nugget * f64::from(i == j)
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    /// A few steps show that the factors are right. Refinement alone would solve these in some more.
    #[test]
    fn every_kind_of_system_is_solved_on_any_grid(
        (n, count, block) in (1..130usize, 1..7usize, 1..50usize),
        (a_is_complex, b_is_complex, is_definite) in any::<(bool, bool, bool)>(),
        grid in prop_oneof![Just((1, 1)), (1..4usize, 1..4usize)],
        precision in prop::sample::select(Precision::ALL),
        order in prop::sample::select(&[Order::RowMajor, Order::ColumnMajor]),
        spread in prop::sample::select(&[0, 30, 450]),
    ) {
        let (a, b) = (matrix(a_is_complex, is_definite, n, order, spread), noise(b_is_complex, (n, count), 2));
        let solution = solve_on(grid, block, Solver::new().precision(precision), &a, &b).unwrap();
        assert_solved(|i, j| a.entry(i, j), &solution.x, &b);
        prop_assert_eq!(solution.x.is_complex(), a_is_complex || b_is_complex);
        prop_assert_eq!(attempts(&solution.report), [(precision, Outcome::Solved)]);
        prop_assert!(n == 1 || (solution.report.factorization == Method::Cholesky) == is_definite);
        let most = match precision { Precision::F64 => 1, Precision::F32 => 3, Precision::Bf16 => 6, _ => 4 };
        prop_assert!(spread > 0 || solution.report.iterations <= most, "{}", solution.report.iterations);
    }

    #[test]
    fn the_same_factors_solve_the_transposed_systems(
        (n, count) in (1..130usize, 1..7usize),
        (a_is_complex, b_is_complex, is_definite) in any::<(bool, bool, bool)>(),
        precision in prop::sample::select(Precision::ALL),
        spread in prop::sample::select(&[0, 30, 450]),
    ) {
        let (a, b) = (matrix(a_is_complex, is_definite, n, Order::RowMajor, spread), noise(b_is_complex, (n, count), 2));
        let factors = Solver::new().precision(precision).block(24).factor(a.borrowed()).unwrap();
        let (transposed, adjoint) = (factors.solve_transposed(&b).unwrap(), factors.solve_adjoint(&b).unwrap());
        assert_solved(|i, j| a.entry(j, i), &transposed.x, &b);
        assert_solved(|i, j| a.entry(j, i).conj(), &adjoint.x, &b);
        prop_assert!(spread > 0 || transposed.report.iterations.max(adjoint.report.iterations) <= 6);
        assert_solved(|i, j| a.entry(i, j), &factors.solve(&b).unwrap().x, &b);
    }
}

#[test]
fn factors_that_a_transposed_solve_made_serve_the_matrix_itself() {
    let a = matrix(true, false, 700, Order::RowMajor, 5);
    let (factors, b) = (Solver::new().factor(a.borrowed()).unwrap(), noise(true, (700, 1), 2));
    assert_ne!(factors.report().precision, Precision::F64);
    assert_eq!(factors.solve_adjoint(&noise(true, (700, 300), 3)).unwrap().report.precision, Precision::F64);
    let solution = factors.solve(&b).unwrap();
    assert!(solution.report.precision == Precision::F64 && solution.report.iterations <= 1);
    assert_solved(|i, j| a.entry(i, j), &solution.x, &b);
}

#[test]
fn a_shift_repairs_what_rounding_breaks() {
    let (a, b) = (kernel(400, 1e-4), uniform(400, 1, 4));
    let solution =
        Solver::new().precision(Precision::F16).assume(Assume::PositiveDefinite).solve(&a, &b).unwrap();
    let found = attempts(&solution.report);
    assert_eq!(found[0], (Precision::F16, Outcome::NotPositiveDefinite));
    assert_eq!(found.last(), Some(&(Precision::F16, Outcome::Solved)));
    assert_solves(&a, &solution.x, &b);
}

#[test]
fn an_indefinite_matrix_goes_to_lu_or_is_refused() {
    let (definite, b) = (kernel(200, 1.0), uniform(200, 1, 4));
    // Two equal rows, but for a gap that gives one eigenvalue its sign and size.
    for gap in [-0.5, -1e-4, -1e-7, -1e-10] {
        let twin = |i: usize| if i == 150 { 7 } else { i };
        let a =
            from_fn(200, 200, |i, j| definite[(twin(i), twin(j))] + gap * f64::from((i, j) == (150, 150)));
        for &precision in Precision::ALL {
            let solver = Solver::new().precision(precision).block(32);
            assert_solves(&a, &solver.solve(&a, &b).unwrap().x, &b);
            let refusal = solver.assume(Assume::PositiveDefinite).solve(&a, &b);
            assert!(
                matches!(refusal, Err(Error::NotPositiveDefinite { .. })),
                "{gap} {precision}: {refusal:?}"
            );
        }
    }
}

#[test]
fn only_a_hermitian_matrix_gets_cholesky() {
    let (a, b) = (matrix(true, true, 60, Order::RowMajor, 0), uniform(60, 1, 4));
    let changed = |at, change: Complex64| {
        build(true, (60, 60), Order::RowMajor, |i, j| a.entry(i, j) + change * f64::from((i, j) == at))
    };
    let method =
        |a: &Matrix, assume| Solver::new().assume(assume).solve(a, &b).map(|own| own.report.factorization);
    assert_eq!(method(&changed((9, 41), 1e-13.into()), Assume::Auto).unwrap(), Method::Cholesky);
    assert_eq!(method(&a, Assume::General).unwrap(), Method::Lu);
    for (a, reason) in [
        (changed((9, 41), 1e-3.into()), "not Hermitian in row"),
        (changed((0, 41), Complex64::I), "not Hermitian in row 42"),
        (changed((5, 5), Complex64::I), "not Hermitian in row 6"),
        (changed((5, 5), (-99.0).into()), "its diagonal holds -"),
    ] {
        assert_eq!(method(&a, Assume::Auto).unwrap(), Method::Lu);
        assert!(method(&a, Assume::PositiveDefinite).unwrap_err().to_string().contains(reason), "{reason}");
    }
    let with_nan = build(true, (60, 60), Order::RowMajor, |i, j| {
        if (i, j) == (5, 8) { Complex64::new(0.0, f64::NAN) } else { a.entry(i, j) }
    });
    assert!(matches!(
        method(&with_nan, Assume::PositiveDefinite),
        Err(Error::NotFinite { row: 5, column: 8, .. })
    ));
}

#[test]
fn singular_complex_and_semidefinite_matrices_are_refused() {
    let general = noise(true, (90, 90), 1);
    let dependent = |i, j| if i == 70 { general.entry(3, j) * Complex64::I } else { general.entry(i, j) };
    for a in [build(true, (90, 90), Order::RowMajor, dependent), kernel(90, 0.0)] {
        let b = build(a.is_complex(), (90, 1), Order::RowMajor, |i, _| a.entry(i, 0));
        for &precision in Precision::ALL {
            let refusal = Solver::new().precision(precision).solve(&a, &b);
            assert!(matches!(refusal, Err(Error::Singular { .. })), "{precision}: {refusal:?}");
        }
    }
}
