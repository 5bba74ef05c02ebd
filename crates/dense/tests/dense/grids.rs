//! Whole solves on a grid keep the guarantees of one machine.

use halfstep_comm::{Grid, InProcess};
use halfstep_dense::matrix::part_on;
use halfstep_dense::{Error, Outcome, Solution, Solver};
use halfstep_kernels::{Matrix, Order, Precision};
use proptest::prelude::*;

use crate::support::*;

/// The first rank's result, once all are seen to have the same.
pub fn solve_on(
    (p, q): (usize, usize),
    block: usize,
    solver: Solver,
    a: &Matrix,
    b: &Matrix,
) -> Result<Solution, Error> {
    let solver = solver.block(block).threads(1);
    let mut all = InProcess::run(p * q, |rank| {
        let grid = Grid::new(rank, p, q).unwrap();
        let share = part_on(grid, a.rows(), block).of(a).unwrap();
        solver.factor_and_solve_on(grid, share, b, &()).map(|(_, solution)| solution)
    });
    let gist = |own: &Result<Solution, Error>| {
        own.as_ref().map(|own| own.x.values().to_vec()).map_err(Error::to_string)
    };
    assert!(all.iter().all(|own| gist(own) == gist(&all[0])));
    all.swap_remove(0)
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn any_grid_solves_a_badly_scaled_system(
        (n, count, block) in (1..120usize, 1..14usize, 1..40usize),
        grid in (1..4usize, 1..4usize),
        precision in prop::sample::select(Precision::ALL),
        order in prop::sample::select(&[Order::RowMajor, Order::ColumnMajor]),
        spread in prop::sample::select(&[0, 20, 70]),
    ) {
        let (plain, scale) = (needs_pivoting(n), |index: usize| 2f64.powi(spread * (index as i32 % 13 - 6)));
        let a = in_order(&from_fn(n, n, |i, j| plain[(i, j)] * scale(i)), order);
        let exact = uniform(n, count, 7);
        let b = product(&a, &exact);
        let (solver, alone) = (Solver::new().precision(precision), Solver::new().solve(&a, &b).unwrap());
        let Solution { x, report, .. } = solve_on(grid, block, solver, &a, &b).unwrap();
        prop_assert!(distance(&x, &exact) < 1e-11 && report.precision == precision);
        prop_assert!((0.03..30.0).contains(&(report.rcond / alone.report.rcond)));
    }
}

#[test]
fn every_rank_refuses_alike() {
    let (a, b) = (uniform(70, 70, 1), uniform(70, 1, 2));
    let refusal =
        |a: Matrix| solve_on((2, 3), 8, Solver::new().precision(Precision::I16), &a, &b).unwrap_err();
    assert!(matches!(
        refusal(from_fn(70, 70, |i, j| a[(if i == 61 { 3 } else { i }, j)])),
        Error::Singular { .. }
    ));
    let with_nan = from_fn(70, 70, |i, j| if (i, j) == (29, 44) { f64::NAN } else { a[(i, j)] });
    assert!(matches!(refusal(with_nan), Error::NotFinite { row: 29, column: 44, .. }));
}

#[test]
fn growth_of_the_pivots_is_repaired_on_a_grid_too() {
    let a = from_fn(90, 90, |i, j| if i == j || j == 89 { 1.0 } else { -f64::from(i > j) });
    let b = uniform(90, 1, 3);
    let solution = solve_on((2, 2), 16, Solver::new(), &a, &b).unwrap();
    assert_eq!(solution.report.attempts[0].outcome, Outcome::PivotGrowth);
    assert_solves(&a, &solution.x, &b);
}
