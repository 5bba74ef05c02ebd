//! A factorization that is used many times.

use halfstep_comm::{Grid, InProcess};
use halfstep_dense::matrix::part_on;
use halfstep_dense::{Factorization, Solver};
use halfstep_kernels::{Matrix, Precision};

use crate::support::*;

/// Large enough for narrow factors.
const N: usize = 1000;

/// How many of 30 solves come before the first with `f64` factors.
fn narrow_solves(factors: &Factorization, a: &Matrix) -> usize {
    let b = uniform(N, 1, 1);
    let solutions: Vec<_> = (0..30).map(|_| factors.solve(&b).unwrap()).collect();
    assert_solves(a, &solutions[29].x, &b);
    let are_wide: Vec<bool> =
        solutions.iter().map(|solution| solution.report.precision == Precision::F64).collect();
    assert!(are_wide.is_sorted());
    are_wide.iter().filter(|&&is_wide| !is_wide).count()
}

#[test]
fn it_moves_to_f64_factors_only_if_the_choice_was_left_to_it() {
    let a = needs_pivoting(N);
    let narrow_with = |solver: Solver| narrow_solves(&solver.factor(a.borrowed()).unwrap(), &a);
    let narrow = narrow_with(Solver::new().threads(1));
    assert!((2..20).contains(&narrow), "{narrow}");
    assert_eq!(narrow_with(Solver::new().threads(3)), narrow);
    assert_eq!(narrow_with(Solver::new().precision(Precision::F32)), 30);
    assert_eq!(narrow_with(Solver::new().fallback(false)), 30);
}

#[test]
fn calls_from_many_threads_are_right_on_both_sides_of_the_move() {
    let a = needs_pivoting(N);
    let factors = Solver::new().factor(a.borrowed()).unwrap();
    let transposed = a.borrowed().transposed();
    let solve_often = |seed: u64| {
        let b = uniform(N, 1, seed);
        for _ in 0..5 {
            assert_solves(&a, &factors.solve(&b).unwrap().x, &b);
            assert_solves(&transposed, &factors.solve_transposed(&b).unwrap().x, &b);
        }
    };
    std::thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || solve_often(seed));
        }
    });
    assert_eq!(narrow_solves(&factors, &a), 0);
}

#[test]
fn all_ranks_move_in_the_same_call() {
    let a = needs_pivoting(N);
    let b = uniform(N, 1, 2);
    let solver = Solver::new().block(64).threads(1);
    let precisions = InProcess::run(4, |rank| {
        let grid = Grid::new(rank, 2, 2).unwrap();
        let share = part_on(grid, N, 64).of(&a).unwrap();
        let (factors, _) = solver.factor_and_solve_on(grid, share, &b, &()).unwrap();
        let solutions: Vec<_> = (0..20).map(|_| factors.solve_on(grid, &b, &()).unwrap()).collect();
        assert_solves(&a, &solutions[19].x, &b);
        solutions.iter().map(|solution| solution.report.precision).collect::<Vec<_>>()
    });
    assert!(precisions.iter().all(|of_rank| *of_rank == precisions[0]));
    assert!(precisions[0][0] != Precision::F64 && precisions[0][19] == Precision::F64);
}
