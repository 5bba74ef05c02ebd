//! Determinants, inverses and Cholesky's L.

use std::sync::atomic::{AtomicUsize, Ordering};

use halfstep_dense::{Error, Observer, Outcome, Solver, Stage};
use halfstep_kernels::{Matrix, Order, Precision};
use proptest::prelude::*;

use crate::support::*;

fn identity(n: usize) -> Matrix<'static> {
    from_fn(n, n, |i, j| f64::from(i == j))
}

/// A well-conditioned lower triangle with a positive diagonal.
fn lower(n: usize, seed: u64) -> Matrix<'static> {
    let entries = uniform(n, n, seed);
    from_fn(n, n, |i, j| f64::from(i == j) + f64::from(i >= j) * entries[(i, j)] / (n as f64).sqrt())
}

fn log_of_diagonal(a: &Matrix) -> f64 {
    (0..a.rows()).map(|i| a[(i, i)].ln()).sum()
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_product_of_triangles_has_their_determinant(
        n in 1..150usize,
        block in prop::option::of(1..50usize),
        shift in 0..3usize,
        order in prop::sample::select(&[Order::RowMajor, Order::ColumnMajor]),
    ) {
        let left = lower(n, 1);
        let right = lower(n, 2);
        let unshifted = product(&left, &right.borrowed().transposed());
        let a = in_order(&from_fn(n, n, |i, j| 1e100 * unshifted[((i + shift) % n, j)]), order);
        let solver = Solver::new().block(block);
        let found = solver.slogdet(&a).unwrap().value;
        let expected = log_of_diagonal(&left) + log_of_diagonal(&right) + n as f64 * 1e100f64.ln();
        prop_assert!((found.log_abs - expected).abs() < 1e-14 * expected);
        prop_assert_eq!(found.sign.re, if shift * (n - 1) % 2 == 1 { -1.0 } else { 1.0 });
        prop_assert!(distance(&product(&a, &solver.inv(&a).unwrap().value), &identity(n)) < 1e-13);
    }

    #[test]
    fn the_root_of_a_square_is_found_again(n in 1..150usize, block in 1..50usize) {
        let root = lower(n, 1);
        let a = product(&root, &root.borrowed().transposed());
        let factors = Solver::new().block(block).precision(Precision::I16).factor(a.borrowed()).unwrap();
        prop_assert!(distance(&factors.cholesky().unwrap().value, &root) < 1e-14);
        prop_assert!(distance(&factors.whiten(&root).unwrap().value, &identity(n)) < 1e-14);
        prop_assert!(distance(&product(&a, &factors.inv().unwrap().value), &identity(n)) < 1e-13);
        prop_assert!((factors.slogdet().unwrap().value.log_abs - 2.0 * log_of_diagonal(&root)).abs() < 1e-13);
    }
}

#[test]
fn wide_factors_are_made_once() {
    struct Starts(AtomicUsize);
    impl Observer for Starts {
        fn progress(&self, stage: Stage, _: f64) {
            self.0.fetch_add(usize::from(matches!(stage, Stage::Factoring(_))), Ordering::Relaxed);
        }
    }
    let root = lower(90, 1);
    let factors = Solver::new()
        .precision(Precision::I16)
        .factor(product(&root, &root.borrowed().transposed()))
        .unwrap();
    let starts = Starts(AtomicUsize::new(0));
    factors.slogdet_observed(&starts).unwrap();
    assert!(starts.0.swap(0, Ordering::Relaxed) > 0);
    factors.inv_observed(&starts).unwrap();
    factors.cholesky_observed(&starts).unwrap();
    assert_eq!(starts.0.into_inner(), 0);
    assert_eq!(factors.solve(&root).unwrap().report.precision, Precision::I16);
}

#[test]
fn pivots_that_grow_spoil_neither_result() {
    // Wilkinson's matrix doubles its last column in every step of LU. Its determinant is 2ⁿ⁻¹.
    for n in [70, 71, 100] {
        let a = from_fn(n, n, |i, j| if i == j || j == n - 1 { 1.0 } else { -f64::from(i > j) });
        let factors = Solver::new().precision(Precision::F64).factor(a.borrowed()).unwrap();
        assert_eq!(factors.report().attempts[0].outcome, Outcome::PivotGrowth);
        let found = factors.slogdet().unwrap().value;
        assert!(found.sign.re == 1.0 && (found.log_abs - (n - 1) as f64 * 2f64.ln()).abs() < 1e-12);
        assert!(distance(&product(&a, &factors.inv().unwrap().value), &identity(n)) < 1e-13);
    }
}

#[test]
fn an_inverse_beyond_the_range_is_refused() {
    let a = from_fn(80, 80, |i, j| f64::from(i == j) * 1e-310);
    assert!(matches!(Solver::new().inv(&a), Err(Error::OutOfRange)));
    assert!((Solver::new().slogdet(&a).unwrap().value.log_abs - 80.0 * 1e-310f64.ln()).abs() < 1e-9);
}
