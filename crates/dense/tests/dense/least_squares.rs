//! Least squares, on problems whose solutions are known by construction.

use std::sync::atomic::AtomicBool;

use halfstep_comm::{Group, InProcess};
use halfstep_dense::{Accuracy, Error, FitMethod, FitOptions, LeastSquares, Outcome, Solver};
use halfstep_kernels::{Complex64, Matrix, Order, Part, Precision};
use proptest::prelude::*;

use crate::support::*;

/// A and B whose fit is `x`. Every row stands twice, with opposite residuals.
fn problem(half: &Matrix, x: &Matrix) -> (Matrix<'static>, Matrix<'static>) {
    let image = product(half, x);
    let noise = uniform(half.rows(), x.columns(), 7);
    let a = from_fn(2 * half.rows(), half.columns(), |i, j| half[(i / 2, j)]);
    let b =
        from_fn(a.rows(), x.columns(), |i, j| image[(i / 2, j)] + [1e-3, -1e-3][i % 2] * noise[(i / 2, j)]);
    (a, b)
}

/// Random columns, of which the last differs from the first by `gap`.
fn nearly_dependent(m: usize, n: usize, gap: f64) -> Matrix<'static> {
    let a = uniform(m, n, 1);
    from_fn(m, n, |i, j| if j == n - 1 { a[(i, 0)] + gap * a[(i, j)] } else { a[(i, j)] })
}

fn methods(fit: &LeastSquares) -> Vec<(Precision, FitMethod)> {
    fit.report.attempts.iter().map(|attempt| (attempt.precision, attempt.factorization)).collect()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_precision_fits_columns_in_any_units(
        (extra_rows, n, count) in (20..1500usize, 1..230usize, 0..15usize),
        precision in prop::sample::select(Precision::ALL),
        order in prop::sample::select(&[Order::RowMajor, Order::ColumnMajor]),
        most_exponent in prop::sample::select(&[0, 40, 900]),
    ) {
        let x = uniform(n, count, 2);
        let (a, b) = problem(&uniform(2 * n + extra_rows, n, 1), &x);
        let unit = |j: usize| libm::ldexp(1.0, most_exponent * (j as i32 % 3 - 1));
        let a = in_order(&from_fn(a.rows(), n, |i, j| a[(i, j)] * unit(j)), order);
        let fit = Solver::new().precision(precision).fallback(false).lstsq(&a, &b).unwrap();
        prop_assert_eq!((fit.rank, methods(&fit)), (n, vec![(precision, FitMethod::Cholesky)]));
        prop_assert!(distance(&from_fn(n, count, |i, j| fit.x[(i, j)] * unit(i)), &x) < 1e-14);
    }

    #[test]
    fn a_wide_matrix_gets_the_solution_in_its_row_space(
        (m, extra_columns, count) in (1..120usize, 20..2500usize, 1..4usize),
        precision in prop::sample::select(Precision::ALL),
        order in prop::sample::select(&[Order::RowMajor, Order::ColumnMajor]),
    ) {
        let a = in_order(&uniform(m, 2 * m + extra_columns, 1), order);
        let x = product(&a.borrowed().transposed(), &uniform(m, count, 2));
        let fit = Solver::new().precision(precision).fallback(false).lstsq(&a, &product(&a, &x)).unwrap();
        prop_assert!(fit.rank == m && distance(&fit.x, &x) < 1e-13);
    }

    #[test]
    fn copies_of_a_column_share_its_weight(n in 1..70usize, copies in 2..4usize, zeros in 0..3usize) {
        let distinct = uniform(3 * n + 5, n, 1);
        let x = uniform(n, 1, 2);
        let (_, b) = problem(&distinct, &x);
        let is_copy = |j: usize| j < n * copies;
        let a = from_fn(b.rows(), n * copies + zeros, |i, j| if is_copy(j) { distinct[(i / 2, j % n)] } else { 0.0 });
        let shared = from_fn(a.columns(), 1, |j, _| if is_copy(j) { x[(j % n, 0)] / copies as f64 } else { 0.0 });
        let fit = Solver::new().lstsq(&a, &b).unwrap();
        prop_assert!(fit.rank == n && distance(&fit.x, &shared) < 1e-13);
        let rank = format!("rank {n}");
        prop_assert!(fit.report.warnings[0].contains(&rank));
    }
}

#[test]
fn factors_widen_as_the_columns_near_dependence() {
    let x = uniform(60, 2, 2);
    for (gap, last, tolerance) in [
        (1e-1, (Precision::I16, FitMethod::Cholesky), 1e-13),
        (1e-9, (Precision::F64, FitMethod::Qr), 1e-3),
        (0.0, (Precision::F64, FitMethod::Svd), 1.0),
    ] {
        let (a, b) = problem(&nearly_dependent(1300, 60, gap), &x);
        let solver = Solver::new().precision(Precision::I16);
        let fit = solver.lstsq(&a, &b).unwrap();
        assert_eq!((methods(&fit).last(), fit.rank), (Some(&last), if gap > 0.0 { 60 } else { 59 }));
        assert!(distance(&product(&a, &fit.x), &product(&a, &x)) < 1e-9 && distance(&fit.x, &x) < tolerance);
        if gap < 1e-1 {
            assert_ne!(fit.report.attempts[0].outcome, Outcome::Solved);
            assert!(matches!(solver.fallback(false).lstsq(&a, &b), Err(Error::NotFitted { .. })));
        }
    }
}

#[test]
fn long_sums_of_one_sign_are_verified() {
    for (len, count) in [(3010, 1), (3010, 7), (50_001, 1)] {
        let row = from_fn(1, len, |_, _| 1.0);
        let wide = Solver::new().lstsq(&row, &from_fn(1, count, |_, _| 0.1)).unwrap();
        assert!(distance(&wide.x, &from_fn(len, count, |_, _| 0.1 / len as f64)) < 1e-15);
        let column = row.borrowed().transposed();
        let tall = Solver::new().lstsq(&column, &from_fn(len, count, |_, _| 0.1)).unwrap();
        assert!(distance(&tall.x, &from_fn(1, count, |_, _| 0.1)) < 1e-15);
    }
}

#[test]
fn a_wide_matrix_with_nearly_dependent_rows_is_solved() {
    for count in [1, 7] {
        let tall = nearly_dependent(900, 40, 1e-10);
        let a = tall.borrowed().transposed();
        let x = product(&tall, &uniform(40, count, 2));
        let b = product(&a, &x);
        let fit = Solver::new().lstsq(&a, &b).unwrap();
        assert_eq!(fit.rank, 40);
        assert!(distance(&product(&a, &fit.x), &b) < 3e-14 * largest(b.values().iter().copied()));
        assert!(distance(&fit.x, &x) < 1e-4);
    }
}

#[test]
fn a_complex_matrix_is_conjugated_on_every_path() {
    for gap in [1.0, 1e-8] {
        let x = uniform(40, 1, 2);
        let (a, b) = problem(&nearly_dependent(300, 40, gap), &x);
        // Turning a row changes nothing, and turning a column turns its unknown back.
        let turn = |index: usize| Complex64::cis(index as f64);
        let turned = |real: &Matrix| {
            let columns = real.columns();
            let entries =
                (0..real.rows() * columns).map(|at| real.values()[at] * turn(at / columns + at % columns));
            Matrix::complex(entries.collect::<Vec<_>>(), real.rows(), columns, Order::RowMajor).unwrap()
        };
        let fit = Solver::new().precision(Precision::I16).lstsq(&turned(&a), &turned(&b)).unwrap();
        let errors = (0..40).map(|row| (fit.x.entry(row, 0) * turn(row) - x[(row, 0)]).norm());
        assert!(largest(errors) < 1e-14 / gap + 1e-19 / (gap * gap));
    }
}

#[test]
fn threads_leave_the_bits_alone() {
    for (m, n, gap) in [(6000, 50, 1.0), (700, 530, 1.0), (6000, 50, 0.0), (700, 530, 1e-9)] {
        let (a, b) = problem(&nearly_dependent(m, n, gap), &uniform(n, 2, 2));
        let x = |threads| Solver::new().threads(threads).lstsq(&a, &b).unwrap().x.into_values();
        assert!(x(1) == x(5));
    }
}

#[test]
fn many_right_hand_sides_go_in_batches() {
    let x = uniform(20, 500, 2);
    let (a, b) = problem(&nearly_dependent(100, 20, 0.5), &x);
    let fit = Solver::new().lstsq(&a, &b).unwrap();
    assert!(distance(&fit.x, &x) < 1e-14);
    let noise = uniform(100, 500, 7);
    let expected = 1e-3 * (2.0 * (0..100).map(|row| noise[(row, 499)].powi(2)).sum::<f64>()).sqrt();
    assert!((fit.residual_norms[499] - expected).abs() < 1e-14);
}

/// Each rank gets the rows up to its entry of `ends`.
fn fit_on_ranks(
    ends: &[usize],
    a: &Matrix,
    b: &Matrix,
    options: FitOptions,
) -> Vec<Result<LeastSquares, Error>> {
    InProcess::run(ends.len(), |rank| {
        let group = Group::of(rank);
        let rows = group.member().checked_sub(1).map_or(0, |earlier| ends[earlier])..ends[group.member()];
        let own = |whole: &Matrix| {
            let part =
                Part { rows: vec![rows.clone()], columns: std::iter::once(0..whole.columns()).collect() };
            part.of(whole).unwrap()
        };
        Solver::new().threads(1).lstsq_on(group, &own(a), &own(b), options, &())
    })
}

#[test]
fn ranks_share_the_rows_and_agree() {
    for (gap, ridge) in [(1.0, 0.0), (1.0, 2.0), (0.0, 0.0), (0.0, 1e-14)] {
        let (a, b) = problem(&nearly_dependent(200, 30, gap), &uniform(30, 2, 2));
        let options = FitOptions::new().ridge(ridge);
        let alone = Solver::new().lstsq_observed(&a, &b, options, &()).unwrap();
        for ends in [&[170, 400][..], &[0, 7, 7, 300, 400]] {
            let fits: Vec<_> = fit_on_ranks(ends, &a, &b, options).into_iter().map(Result::unwrap).collect();
            assert!(fits.iter().all(|fit| fit.x.values() == fits[0].x.values()));
            assert_eq!((fits[0].m, fits[0].rank, methods(&fits[0])), (400, alone.rank, methods(&alone)));
            assert!(distance(&product(&a, &fits[0].x), &product(&a, &alone.x)) < 1e-13);
        }
    }
    let a = from_fn(40, 3, |i, j| if (i, j) == (33, 1) { f64::INFINITY } else { 1.0 });
    for fit in fit_on_ranks(&[10, 20, 40], &a, &uniform(40, 1, 1), FitOptions::new()) {
        assert!(matches!(fit, Err(Error::NotFinite { matrix: "A", row: 33, column: 1, .. })));
    }
}

#[test]
fn it_can_be_cancelled_and_refuses_full_accuracy() {
    let a = uniform(50, 5, 1);
    let cancelled = Solver::new().lstsq_observed(&a, &a, FitOptions::new(), &AtomicBool::new(true));
    assert!(matches!(cancelled, Err(Error::Cancelled)));
    assert!(matches!(Solver::new().accuracy(Accuracy::Full).lstsq(&a, &a), Err(Error::Unsupported(_))));
}
