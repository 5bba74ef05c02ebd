//! Test matrices, and checks that use nothing of the solver.

use halfstep_dense::{Outcome, Report};
use halfstep_kernels::{Matrix, Order, Precision};
use proptest::test_runner::{Config, RngSeed};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

pub const ROUNDOFF: f64 = f64::EPSILON / 2.0;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn from_fn(rows: usize, columns: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Matrix<'static> {
    let values: Vec<f64> = (0..rows * columns).map(|at| entry(at / columns, at % columns)).collect();
    Matrix::new(values, rows, columns, Order::RowMajor).unwrap()
}

pub fn in_order(a: &Matrix, order: Order) -> Matrix<'static> {
    let (rows, columns) = (a.rows(), a.columns());
    let values: Vec<f64> = (0..rows * columns).map(|at| a[order.entry(at, rows, columns)]).collect();
    Matrix::new(values, rows, columns, order).unwrap()
}

pub fn uniform(rows: usize, columns: usize, seed: u64) -> Matrix<'static> {
    let mut random = Pcg64::seed_from_u64(seed);
    from_fn(rows, columns, |_, _| random.random_range(-0.5..0.5))
}

/// Well conditioned, with its large entries away from the diagonal.
pub fn needs_pivoting(n: usize) -> Matrix<'static> {
    let a = uniform(n, n, 1);
    from_fn(n, n, |i, j| if (i + n / 3) % n == j { 0.5 + (n as f64).sqrt() / 2.0 } else { a[(i, j)] })
}

/// Singular values from 1 down to 1/`kappa`, between two dense orthogonal matrices.
pub fn conditioned(n: usize, kappa: f64) -> Matrix<'static> {
    let size = (n + 1) as f64;
    let sine = from_fn(n, n, |i, j| {
        (2.0 / size).sqrt() * (((i + 1) * (j + 1)) as f64 * std::f64::consts::PI / size).sin()
    });
    let signs = uniform(n, 1, 2);
    product(
        &from_fn(n, n, |i, j| {
            sine[(i, j)] * kappa.powf(-(j as f64) / (n - 1) as f64).copysign(signs[(j, 0)])
        }),
        &sine,
    )
}

pub fn product(a: &Matrix, b: &Matrix) -> Matrix<'static> {
    let (a, b, depth) = (in_order(a, Order::RowMajor), in_order(b, Order::ColumnMajor), a.columns());
    from_fn(a.rows(), b.columns(), |i, j| {
        a.values()[i * depth..][..depth].iter().zip(&b.values()[j * depth..]).map(|(a, b)| a * b).sum()
    })
}

pub fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().inspect(|value| assert!(!value.is_nan())).map(f64::abs).fold(0.0, f64::max)
}

pub fn distance(x: &Matrix, y: &Matrix) -> f64 {
    largest((0..x.rows()).flat_map(|i| (0..x.columns()).map(move |j| x[(i, j)] - y[(i, j)])))
}

pub fn norm(a: &Matrix) -> f64 {
    largest((0..a.rows()).map(|i| (0..a.columns()).map(|j| a[(i, j)].abs()).sum()))
}

/// Allows twice the solver's limit, since this residual is rounded too.
#[track_caller]
pub fn assert_solves(a: &Matrix, x: &Matrix, b: &Matrix) {
    assert_eq!((x.rows(), x.columns()), (b.rows(), b.columns()));
    let (n, image) = (a.rows(), product(a, x));
    let allowed = 2.0 * (n as f64).sqrt().max(4.0) * ROUNDOFF * norm(a);
    for j in 0..b.columns() {
        let residual = largest((0..n).map(|i| b[(i, j)] - image[(i, j)]));
        assert!(
            residual <= allowed * largest((0..n).map(|i| x[(i, j)])),
            "column {j} of {n} rows: {residual:e}"
        );
    }
}

pub fn attempts(report: &Report) -> Vec<(Precision, Outcome)> {
    report.attempts.iter().map(|attempt| (attempt.precision, attempt.outcome)).collect()
}
