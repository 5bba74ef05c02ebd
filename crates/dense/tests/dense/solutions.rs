//! Systems that have a solution.

use std::sync::Mutex;

use halfstep_dense::generate::Cube;
use halfstep_dense::{Observer, Outcome, Solver, Stage};
use halfstep_kernels::Precision::{Bf16, F16, F32, F64, I16};
use halfstep_kernels::{Cpu, Matrix, Order, Precision, Team};
use proptest::prelude::*;

use crate::support::*;

fn only(precision: Precision) -> Solver {
    Solver::new().precision(precision).fallback(false).block(32)
}

#[test]
fn every_precision_converges_in_a_few_steps_on_every_instruction_set() {
    let (a, b) = (needs_pivoting(301), uniform(301, 3, 7));
    for isa in Cpu::variants().into_iter().map(Cpu::isa) {
        for (precision, steps) in [(I16, 2..=4), (F16, 3..=5), (Bf16, 4..=7), (F32, 1..=2), (F64, 0..=1)] {
            let solution = only(precision).isa(isa).solve(&a, &b).unwrap();
            assert_solves(&a, &solution.x, &b);
            let report = solution.report;
            assert_eq!((attempts(&report), report.isa), (vec![(precision, Outcome::Solved)], isa));
            assert!(
                steps.contains(&report.iterations) && report.verified && report.warnings.is_empty(),
                "{report:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn any_shape_order_and_block_is_solved(
        n in prop_oneof![1..12usize, 1..140usize],
        count in prop_oneof![0..7usize, 0..40usize],
        block in 1..70usize,
        precision in prop::sample::select(Precision::ALL),
        orders in prop::array::uniform2(prop::sample::select(&[Order::RowMajor, Order::ColumnMajor][..])),
    ) {
        let (a, b) = (in_order(&needs_pivoting(n), orders[0]), in_order(&uniform(n, count, 8), orders[1]));
        assert_solves(&a, &only(precision).block(block).solve(&a, &b).unwrap().x, &b);
    }
}

#[test]
fn the_bits_do_not_depend_on_the_threads() {
    for (order, count) in [(Order::RowMajor, 1), (Order::ColumnMajor, 2), (Order::ColumnMajor, 150)] {
        let (a, b) = (in_order(&uniform(1100, 1100, 9), order), uniform(1100, count, 10));
        for precision in [I16, F64] {
            let solve = |threads| only(precision).block(96).threads(threads).solve(&a, &b).unwrap();
            let one = solve(1);
            for threads in [5, 64] {
                let many = solve(threads);
                assert!(
                    one.x.values() == many.x.values() && one.report.rcond == many.report.rcond,
                    "{precision}"
                );
            }
        }
    }
}

#[test]
fn right_hand_sides_of_any_size_are_solved_across_batches() {
    let (a, noise) = (needs_pivoting(60), uniform(60, 1700, 11));
    let b = from_fn(60, 1700, |i, j| noise[(i, j)] * [1.0, 0.0, 1e-290, 1e290][j % 4]);
    for precision in [I16, F64] {
        assert_solves(&a, &only(precision).solve(&a, &b).unwrap().x, &b);
    }
}

/// The backward error of the given system would pass wrong answers here, so x itself is checked.
#[test]
fn scaled_rows_and_columns_cost_no_accuracy() {
    let n = 120;
    let (dense, exponents, y) =
        (needs_pivoting(n), uniform(n, 2, 12), from_fn(n, 1, |i, _| 1.0 + (i % 7) as f64));
    let banded = from_fn(n, n, |i, j| [4.0, -1.0].get(i.abs_diff(j)).copied().unwrap_or(0.0));
    for (a, row_digits, column_digits) in [
        (&dense, 600.0, 0.0),
        (&dense, 0.0, 600.0),
        (&dense, 200.0, 200.0),
        (&banded, 600.0, 0.0),
        (&banded, 0.0, 60.0),
    ] {
        let (r, c) = (
            |i| 10f64.powf(row_digits * exponents[(i, 0)]),
            |j| 10f64.powf(column_digits * exponents[(j, 1)]),
        );
        let (scaled, image) = (from_fn(n, n, |i, j| r(i) * a[(i, j)] * c(j)), product(a, &y));
        let b = from_fn(n, 1, |i, _| r(i) * image[(i, 0)]);
        for (precision, order) in [(I16, Order::RowMajor), (I16, Order::ColumnMajor), (F64, Order::RowMajor)]
        {
            let x = only(precision).solve(&in_order(&scaled, order), &b).unwrap().x;
            let error = distance(&from_fn(n, 1, |j, _| x[(j, 0)] * c(j)), &y);
            assert!(error < 1e-10, "{precision}, {row_digits} and {column_digits} digits: {error:e}");
        }
    }
}

#[test]
fn entries_at_the_ends_of_the_range_are_solved() {
    let x = Matrix::vector(&[0.5, 0.25, 0.25]);
    for size in [1.7e308, 1e-306, 1e-310] {
        let a = from_fn(3, 3, |i, j| if i > j { -size } else { size });
        for precision in [I16, F64] {
            let solution = only(precision).solve(&a, &product(&a, &x)).unwrap();
            assert!(distance(&solution.x, &x) < 1e-12, "{size:e}");
        }
    }
}

/// One heavy row makes ‖A‖∞ large, and a residual that is small beside it is not small beside the other rows.
#[test]
fn light_rows_are_refined_to_their_own_size() {
    let n = 1500;
    let band = |i: usize, j| [2.001, -1.0].get(i.abs_diff(j)).copied().unwrap_or(0.0);
    let a = from_fn(n, n, |i, j| if i == n - 1 { 1.0 } else { band(i, j) });
    let b = uniform(n, 6, 13);
    let x = only(Bf16).solve(&a, &b).unwrap().x;
    let light = |m: &Matrix| from_fn(n - 1, 6, |i, j| m[(i, j)] / largest((0..n).map(|k| x[(k, j)])));
    assert!(distance(&light(&product(&a, &x)), &light(&b)) < 4.0 * 8.0 * ROUNDOFF);
}

#[test]
fn hard_systems_climb_the_ladder() {
    let b = uniform(200, 1, 14);
    let a = conditioned(200, 1e13);
    let solution = only(I16).fallback(true).solve(&a, &b).unwrap();
    assert_solves(&a, &solution.x, &b);
    assert_eq!(attempts(&solution.report), [(I16, Outcome::NotConverged), (F64, Outcome::Solved)]);
    assert!(solution.report.warnings[0].contains("ill-conditioned"), "{:?}", solution.report);
}

#[test]
fn sixteen_bits_that_converge_too_slowly_are_followed_by_f32() {
    // The easy part lets the factors remove most of the residual, so they have not stalled.
    let hard = conditioned(250, 3e4);
    let a = from_fn(1500, 1500, |i, j| if i.max(j) < 250 { hard[(i, j)] } else { f64::from(i == j) });
    let b = uniform(1500, 1, 14);
    let solution = Solver::new().precision(Bf16).block(16).solve(&a, &b).unwrap();
    assert_solves(&a, &solution.x, &b);
    assert_eq!(attempts(&solution.report), [(Bf16, Outcome::NotConverged), (F32, Outcome::Solved)]);
}

#[test]
fn pivot_growth_is_met_with_shuffled_columns() {
    for n in [60, 1100] {
        let a = from_fn(n, n, |i, j| if i == j || j == n - 1 { 1.0 } else { -f64::from(i > j) });
        let x = uniform(n, 1, 15);
        let solve = |solver: Solver| {
            let solution = solver.solve(&a, &product(&a, &x)).unwrap();
            assert!(distance(&solution.x, &x) < 1e-11 && solution.report.rcond > 0.5 / n as f64);
            attempts(&solution.report)
        };
        // What `auto` tries first depends on the CPU, and may be in a random order already.
        solve(Solver::new());
        assert_eq!(
            solve(Solver::new().precision(F64)),
            [(F64, Outcome::PivotGrowth), (F64, Outcome::Solved)]
        );
    }
}

#[test]
fn the_condition_estimate_is_near_the_truth() {
    let n = 150;
    // Every row and column already has its largest entry in [1, 2), so equilibration changes nothing.
    let noise = uniform(n, n, 16);
    for shift in [0.0, 30.0] {
        let a = from_fn(n, n, |i, j| if i == j { 1.5 } else { 3.0 * noise[(i, j)] / (1.0 + shift) });
        let inverse = only(F64).solve(&a, &from_fn(n, n, |i, j| f64::from(i == j))).unwrap().x;
        for precision in [I16, F32, F64] {
            let rcond = only(precision).factor(a.borrowed()).unwrap().report().rcond;
            let ratio = rcond * norm(&a) * norm(&inverse);
            assert!((0.8..3.0).contains(&ratio), "{precision}: {ratio}");
        }
    }
}

#[test]
fn unknowns_that_barely_affect_b_bring_a_warning() {
    let a = from_fn(2, 2, |i, j| [[1.0, 1e-15], [1.0, -2e-15]][i][j]);
    let warnings =
        |x: [f64; 2]| Solver::new().solve(&a, &product(&a, &Matrix::vector(&x))).unwrap().report.warnings;
    assert!(warnings([1.0, 1.0])[0].contains("barely affect b"));
    assert!(warnings([1.0, 1e15]).is_empty());
}

#[test]
fn kept_factors_serve_many_threads_and_are_widened_for_a_wide_b() {
    let a = needs_pivoting(800);
    let factors = Solver::new().factor(a.borrowed()).unwrap();
    let solve = |count| {
        let b = uniform(800, count, count as u64);
        let solution = factors.solve(&b).unwrap();
        assert_solves(&a, &solution.x, &b);
        solution.report.precision
    };
    // Which narrow precision `auto` takes depends on the CPU.
    let narrow = factors.report().precision;
    assert_ne!(narrow, F64);
    std::thread::scope(|scope| {
        for count in 1..4 {
            scope.spawn(move || assert_eq!(solve(count), narrow));
        }
    });
    assert_eq!([solve(200), solve(1)], [F64, F64]);
}

#[test]
fn progress_runs_through_each_stage() {
    struct Log(Mutex<Vec<(Stage, f64)>>);
    impl Observer for Log {
        fn progress(&self, stage: Stage, done: f64) {
            self.0.lock().unwrap().push((stage, done));
        }
    }
    let log = Log(Mutex::default());
    only(I16).solve_observed(&needs_pivoting(200), &uniform(200, 1, 17), &log).unwrap();
    let log = log.0.into_inner().unwrap();
    for stage in [Stage::Factoring(I16), Stage::Refining(I16)] {
        let shares: Vec<f64> = log.iter().filter(|entry| entry.0 == stage).map(|entry| entry.1).collect();
        assert!(
            shares.len() > 3 && shares.is_sorted() && (shares[0], shares[shares.len() - 1]) == (0.0, 1.0)
        );
    }
}

/// The expected values are from the same formula, built and solved with NumPy.
#[test]
fn the_capacitance_of_the_cube_agrees_with_numpy() {
    for (panels, expected) in [(4, 0.650_912_051_063_772_5), (12, 0.659_251_005_284_816_5)] {
        let cube = Cube { panels };
        let a = cube.matrix(&Team::SERIAL, None).unwrap();
        let x = only(I16).solve(&a, &Matrix::vector(vec![1.0; a.rows()])).unwrap().x;
        assert!((cube.capacitance(x.values()) - expected).abs() < 1e-13);
    }
}
