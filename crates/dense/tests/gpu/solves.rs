//! Whole solves, with their guarantees and their faults.

use halfstep_dense::{Error, ErrorKind, Method, Observer, Solver, Stack, StackOptions, Stage};
use halfstep_gpu::{Gpu, Restrictions};
use halfstep_kernels::{Matrix, Order, Precision};

use crate::gpu;
use crate::support::*;

fn solver() -> Solver {
    Solver::new().gpu(gpu().clone())
}

/// A Gaussian kernel with a little noise. Its first panels hold nearly all of its norm.
fn kernel_matrix(n: usize, noise: f64) -> Matrix<'static> {
    let points = uniform(n, 2, 5);
    from_fn(n, n, |i, j| {
        let square: f64 = (0..2).map(|axis| (points[(i, axis)] - points[(j, axis)]).powi(2)).sum();
        (-square).exp() + if i == j { noise } else { 0.0 }
    })
}

#[test]
fn a_solve_runs_in_f16_and_moves_little_more_than_its_matrix() {
    let b = uniform(400, 2, 1);
    for (a, method, most) in
        [(needs_pivoting(400), Method::Lu, 1.5), (kernel_matrix(400, 50.0), Method::Cholesky, 1.0)]
    {
        let solution = solver().solve(&a, &b).unwrap();
        assert_solves(&a, &solution.x, &b);
        let report = solution.report;
        assert_eq!(
            (report.precision, report.factorization, report.attempts.len()),
            (Precision::F16, method, 1)
        );
        assert_eq!(report.usage.adapter.as_ref(), Some(&gpu().adapter().name));
        let share = report.usage.transferred_bytes.unwrap() as f64 / size_of_val(a.values()) as f64;
        assert!((0.4..most).contains(&share), "{method}: {share}");
    }
}

#[test]
fn panels_that_need_more_than_f16_get_it() {
    let a = kernel_matrix(700, 1e-6);
    let b = uniform(700, 1, 1);
    let solution = solver().block(64).solve(&a, &b).unwrap();
    assert_solves(&a, &solution.x, &b);
    let report = solution.report;
    assert!(report.panels.f64 > 0 && report.panels.f32 + report.panels.f16 > 0, "{report:?}");
    assert!(report.attempts.len() == 1 && report.usage.transferred_bytes > Some(0), "{report:?}");
}

#[test]
fn a_hard_matrix_ends_in_the_hosts_f64_and_a_singular_one_is_refused() {
    let b = uniform(200, 1, 1);
    let hard = conditioned(200, 1e12);
    let solution = solver().precision(Precision::F16).solve(&hard, &b).unwrap();
    assert_solves(&hard, &solution.x, &b);
    assert_eq!(
        (solution.report.attempts[0].precision, solution.report.precision),
        (Precision::F16, Precision::F64)
    );

    let regular = needs_pivoting(200);
    let singular = from_fn(200, 200, |i, j| regular[(if i == 5 { 150 } else { i }, j)]);
    assert!(matches!(solver().solve(&singular, &b), Err(Error::Singular { .. })));
}

#[test]
fn kept_factors_solve_again_without_the_device() {
    let a = needs_pivoting(200);
    let factors = solver().factor(a.borrowed()).unwrap();
    assert!(factors.report().usage.transferred_bytes > Some(0));
    let b = uniform(200, 1, 2);
    let solution = factors.solve(&b).unwrap();
    assert_solves(&a, &solution.x, &b);
    assert_eq!(solution.report.usage.transferred_bytes, Some(0));
}

#[test]
fn the_threads_of_a_stack_share_the_device() {
    let a = needs_pivoting(100);
    let by_rows = in_order(&a, Order::RowMajor).values().repeat(6);
    let b = uniform(100, 1, 3);
    let matrices = Stack::new(&by_rows[..], 6, 100, 100, Order::RowMajor).unwrap();
    let options = StackOptions::new().reports(true);
    let solution = solver().threads(3).solve_stack_observed(&matrices, &Stack::of(&b), options, &()).unwrap();
    for (system, report) in solution.reports.iter().enumerate() {
        assert_solves(&a, &solution.x.matrix(system), &b);
        assert!(report.as_ref().unwrap().usage.transferred_bytes > Some(0));
    }
    assert_eq!(solution.reports.len(), 6);
}

#[test]
fn precisions_of_the_cpu_are_refused() {
    for precision in [Precision::I16, Precision::Bf16] {
        assert!(matches!(solver().precision(precision).check(), Err(Error::NotOnGpu(_))));
    }
}

#[test]
fn too_little_memory_is_bad_input_with_the_bytes_needed() {
    let gpu = Gpu::attach_restricted(0, &Restrictions { memory_bytes: Some(1 << 20), ..Default::default() })
        .unwrap();
    let error = Solver::new().gpu(gpu).solve(&needs_pivoting(600), &uniform(600, 1, 1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadInput);
    assert!(error.to_string().contains("of GPU memory, and 1048576"), "{error}");
}

/// Loses its device once the factorization is under way.
struct Saboteur(Gpu);

impl Observer for Saboteur {
    fn progress(&self, _: Stage, done: f64) {
        if done > 0.5 {
            self.0.lose();
        }
    }
}

#[test]
fn a_device_that_is_lost_on_the_way_gives_an_error_and_no_x() {
    let saboteur = Saboteur(Gpu::attach(0).unwrap());
    let solver = Solver::new().gpu(saboteur.0.clone());
    let error = solver.solve_observed(&needs_pivoting(400), &uniform(400, 1, 1), &saboteur).unwrap_err();
    assert!(
        matches!(error, Error::Gpu(halfstep_gpu::Error::Lost(_))) && error.kind() == ErrorKind::Other,
        "{error}"
    );
}
