//! The factors themselves, on one rank and on grids. Refinement would hide a fault in them.

use std::sync::atomic::AtomicBool;

use halfstep_comm::{Grid, InProcess};
use halfstep_dense::factor::{self, Context, FactorOptions, Factors};
use halfstep_dense::matrix::{BlockMatrix, Layout};
use halfstep_dense::{Error, Method};
use halfstep_kernels::{Cpu, Machine, Matrix, Order, Precision, Scalar, Team};
use proptest::prelude::*;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
struct Setup {
    cpu: Cpu,
    method: Method,
    precision: Precision,
    block: usize,
    grid: (usize, usize),
    threads: usize,
}

impl Setup {
    fn new(precision: Precision, block: usize) -> Self {
        Self {
            cpu: Cpu::select(None).unwrap(),
            method: Method::Lu,
            precision,
            block,
            grid: (1, 1),
            threads: 1,
        }
    }
}

/// The whole factors, row by row.
#[derive(Debug, PartialEq)]
struct Gathered {
    values: Vec<f64>,
    pivots: Vec<usize>,
    bad_pivots: Vec<usize>,
}

fn factor_share<T: Scalar>(a: &Matrix, setup: Setup, context: Context) -> Result<Factors<T>, Error> {
    let layout = Layout::square(context.grid, a.rows(), setup.block);
    let mut matrix = BlockMatrix::zeros(layout).unwrap();
    matrix.fill(&context.machine.team, |top, left, mut piece| {
        for row in 0..piece.rows() {
            for (column, entry) in (left..).zip(piece.line(row)) {
                *entry = T::from_f64(a[(layout.rows.global(top + row), column)]);
            }
        }
    });
    factor::factor(matrix, FactorOptions::new(setup.method, setup.precision), None, context)
}

fn factor_as<T: Scalar>(a: &Matrix, setup: Setup) -> Gathered {
    let n = a.rows();
    let (p, q) = setup.grid;
    let machine = Machine { cpu: setup.cpu, team: Team::new(Some(setup.threads)).unwrap() };
    let mut shares = InProcess::run(p * q, |rank| {
        let context =
            Context { grid: Grid::new(rank, p, q).unwrap(), machine: &machine, gpu: None, observer: &() };
        factor_share::<T>(a, setup, context).unwrap()
    });
    let mut whole = Gathered {
        values: vec![f64::NAN; n * n],
        pivots: shares[0].pivots.clone(),
        bad_pivots: shares[0].bad_pivots.clone(),
    };
    for share in &mut shares {
        assert_eq!((&share.pivots, &share.bad_pivots), (&whole.pivots, &whole.bad_pivots));
        let rows = share.matrix.rows();
        for block in share.matrix.block_columns_mut() {
            for (local, line) in block.entries.view().lines().enumerate() {
                let row = rows.global(local);
                for (column, value) in block.columns.clone().zip(line) {
                    let is_unused = setup.method == Method::Cholesky && column > row;
                    whole.values[row * n + column] = if is_unused { 0.0 } else { value.to_f64() };
                }
            }
        }
    }
    whole
}

fn factor(a: &Matrix, setup: Setup) -> Gathered {
    if setup.precision == Precision::F64 { factor_as::<f64>(a, setup) } else { factor_as::<f32>(a, setup) }
}

/// ‖P·A − L·U‖∞ / ‖A‖∞. Also checks that pivoting kept L at or below one.
fn factor_error(a: &Matrix, lu: &Gathered, block: usize) -> f64 {
    let n = a.rows();
    let (mut values, mut order): (_, Vec<_>) = (lu.values.clone(), (0..n).collect());
    for (row, &pivot) in lu.pivots.iter().enumerate() {
        order.swap(row, pivot);
        // The factorisation leaves finished block columns alone.
        (0..row / block * block).for_each(|j| values.swap(row * n + j, pivot * n + j));
    }
    let stored = Matrix::new(values, n, n, Order::RowMajor).unwrap();
    let l = from_fn(n, n, |i, j| if i > j { stored[(i, j)] } else { f64::from(i == j) });
    assert!(largest(l.values().iter().copied()) <= 1.0);
    let rebuilt = product(&l, &from_fn(n, n, |i, j| if i <= j { stored[(i, j)] } else { 0.0 }));
    norm(&from_fn(n, n, |i, j| a[(order[i], j)] - rebuilt[(i, j)])) / norm(a)
}

fn roundoff(precision: Precision) -> f64 {
    match precision {
        Precision::F64 => ROUNDOFF,
        Precision::F32 => 2f64.powi(-24),
        Precision::I16 => 2f64.powi(-14),
        Precision::F16 => 2f64.powi(-11),
        _ => 2f64.powi(-8),
    }
}

/// The lower bound proves that the update really ran in the precision asked for.
#[test]
fn the_factors_rebuild_the_matrix_to_their_own_precision() {
    let a = uniform(331, 331, 3);
    for cpu in Cpu::variants() {
        for &precision in Precision::ALL {
            let error = factor_error(&a, &factor(&a, Setup { cpu, ..Setup::new(precision, 64) }), 64);
            let units = error / roundoff(precision);
            assert!((0.5..60.0).contains(&units), "{precision} on {cpu:?}: {units}");
        }
    }
}

#[test]
fn a_two_by_two_grid_gives_the_bits_of_one_rank() {
    let a = uniform(901, 901, 4);
    for &precision in Precision::ALL {
        let alone = Setup::new(precision, 48);
        assert!(factor(&a, Setup { grid: (2, 2), threads: 2, ..alone }) == factor(&a, alone), "{precision}");
    }
}

/// The panels are tall enough for crews of several threads, and the entries are few enough for ties between slabs.
#[test]
fn sixty_four_threads_give_the_bits_of_one() {
    let n = 1700;
    let noise = uniform(n, n, 7);
    let with_ties = from_fn(n, n, |i, j| (5.0 * noise[(i, j)]).round());
    let definite = from_fn(n, n, |i, j| noise[(i, j)] + noise[(j, i)] + 60.0 * f64::from(i == j));
    for (method, a) in [(Method::Lu, &with_ties), (Method::Cholesky, &definite)] {
        for precision in [Precision::I16, Precision::F64] {
            let alone = Setup { method, ..Setup::new(precision, 256) };
            let expected = factor(a, alone);
            assert!(expected.bad_pivots.is_empty());
            for (threads, grid) in [(64, (1, 1)), (7, (1, 2)), (7, (2, 1))] {
                assert!(
                    factor(a, Setup { threads, grid, ..alone }) == expected,
                    "{method} {precision} {grid:?}"
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    /// Entries from a few integers make ties between pivots, and zero pivots, common.
    #[test]
    fn any_grid_block_and_size_give_the_same_right_factors(
        n in 1..90usize,
        block in prop_oneof![1..6usize, 1..100usize],
        grid in (1..4usize, 1..4usize),
        threads in 1..4usize,
        precision in prop::sample::select(Precision::ALL),
        has_ties: bool,
    ) {
        let noise = uniform(n, n, n as u64);
        let a = from_fn(n, n, |i, j| if has_ties { (3.0 * noise[(i, j)]).round() + f64::from(i + j == 0) * 2.0 } else { noise[(i, j)] });
        let alone = Setup::new(precision, block);
        let lu = factor(&a, Setup { grid, threads, ..alone });
        prop_assert!(factor_error(&a, &lu, block) < 30.0 * roundoff(precision));
        prop_assert!(lu == factor(&a, alone));
    }
}

#[test]
fn every_rank_learns_of_a_zero_pivot() {
    let a = uniform(40, 40, 5);
    let setup = Setup { grid: (2, 2), ..Setup::new(Precision::I16, 8) };
    assert!(factor(&a, setup).bad_pivots.is_empty());
    assert_eq!(
        factor(&from_fn(40, 40, |i, j| if j == 27 { 0.0 } else { a[(i, j)] }), setup).bad_pivots,
        [27]
    );
}

#[test]
fn a_rank_that_is_cancelled_leaves_no_other_waiting() {
    let a = uniform(64, 64, 6);
    let machine = Machine { cpu: Cpu::PORTABLE, team: Team::SERIAL };
    let results = InProcess::run(4, |rank| {
        let grid = Grid::new(rank, 2, 2).unwrap();
        let cancelled = AtomicBool::new((grid.row().member(), grid.column().member()) == (0, 0));
        let context = Context { grid, machine: &machine, gpu: None, observer: &cancelled };
        factor_share::<f32>(&a, Setup::new(Precision::F32, 8), context).unwrap_err()
    });
    assert!(matches!(results[0], Error::Cancelled));
    assert!(results[1..].iter().all(|error| matches!(error, Error::Communication(_))), "{results:?}");
}
