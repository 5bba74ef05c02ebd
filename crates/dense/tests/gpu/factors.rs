//! The factors themselves, against the host's. Refinement would hide a fault in them.

use halfstep_comm::{Grid, InProcess};
use halfstep_dense::Method;
use halfstep_dense::factor::{Context, FactorOptions, Schedule, factor};
use halfstep_dense::matrix::{BlockMatrix, Layout};
use halfstep_gpu::{Gpu, Restrictions};
use halfstep_kernels::{Complex64, Machine, Precision, Scalar, Wide};

use crate::gpu;
use crate::support::uniform;

type Complex32 = <Complex64 as Wide>::Single;

#[derive(Clone, Copy, Debug)]
struct Case {
    options: FactorOptions,
    n: usize,
    block: usize,
    grid: (usize, usize),
}

/// The pivots, and the entries that matter of every rank's factors.
///
/// For LU the large entries lie off the diagonal, so that rows are exchanged and rounding cannot change a pivot.
fn factors_of<T: Scalar>(case: Case, gpu: Option<&Gpu>) -> (Vec<usize>, Vec<T>) {
    let Case { options, n, block, grid: (p, q) } = case;
    let parts = [uniform(n, n, 1), uniform(n, n, 2)];
    let random =
        |row: usize, column: usize| T::from_parts([parts[0][(row, column)], parts[1][(row, column)]]);
    let entry = |row: usize, column: usize| {
        let (is_large, small) = match options.method {
            Method::Lu => ((7 * row + 3) % n == column, random(row, column)),
            _ => (row == column, random(row, column) + random(column, row).conjugate()),
        };
        small * T::from_f64(0.1 / (n as f64).sqrt()) + T::from_f64(f64::from(is_large))
    };
    let machine = Machine::new(None, Some(1)).unwrap();
    let shares = InProcess::run(p * q, |rank| {
        let grid = Grid::new(rank, p, q).unwrap();
        let layout = Layout::square(grid, n, block);
        let mut matrix = BlockMatrix::<T>::zeros(layout).unwrap();
        matrix.fill(&machine.team, |top, left, mut piece| {
            for row in 0..piece.rows() {
                for (column, value) in (left..).zip(piece.line(row)) {
                    *value = entry(layout.rows.global(top + row), column);
                }
            }
        });
        let mut factors =
            factor(matrix, options, None, Context { grid, machine: &machine, gpu, observer: &() }).unwrap();
        assert!(factors.bad_pivots.is_empty());
        let mut values = Vec::new();
        for block in factors.matrix.block_columns_mut() {
            for (local, line) in block.entries.view().lines().enumerate() {
                let matters =
                    |column: &usize| options.method == Method::Lu || *column <= layout.rows.global(local);
                values.extend(block.columns.clone().filter(matters).zip(line).map(|(_, &value)| value));
            }
        }
        (factors.pivots, values)
    });
    (shares[0].0.clone(), shares.into_iter().flat_map(|(_, values)| values).collect())
}

fn check<T: Scalar>(gpu: &Gpu, case: Case) {
    let (pivots, found) = factors_of::<T>(case, Some(gpu));
    let (expected_pivots, expected) = factors_of::<T>(case, None);
    assert_eq!(pivots, expected_pivots, "{case:?}");
    // An operand may round to the other neighbour in f16. A whole update is a hundred times as large.
    let tolerance = if case.options.precision == Precision::F16 { 3e-6 } else { 1e-6 };
    for (position, (&found, &expected)) in found.iter().zip(&expected).enumerate() {
        let error = (found - expected).magnitude().to_f64();
        assert!(error <= tolerance, "{case:?}: {found:?} for {expected:?} at {position}");
    }
}

fn check_all_kinds(gpu: &Gpu, n: usize, block: usize, grid: (usize, usize), schedule: Schedule) {
    for method in [Method::Lu, Method::Cholesky] {
        for precision in [Precision::F16, Precision::F32] {
            let options = FactorOptions { schedule, ..FactorOptions::new(method, precision) };
            check::<f32>(gpu, Case { options, n, block, grid });
            check::<Complex32>(gpu, Case { options, n, block, grid });
        }
    }
}

#[test]
fn the_factors_are_the_hosts() {
    for (n, block) in [(1, 8), (5, 1), (16, 16), (17, 16), (96, 32), (201, 37)] {
        check_all_kinds(gpu(), n, block, (1, 1), Schedule::Lookahead);
    }
}

#[test]
fn every_grid_and_schedule_gives_the_hosts_factors() {
    let schedules = [Schedule::Lookahead, Schedule::Plain, Schedule::Ring(2)];
    for (number, grid) in [(1, 2), (2, 1), (2, 2), (3, 2), (1, 3)].into_iter().enumerate() {
        check_all_kinds(gpu(), 101, 16, grid, schedules[number % 3]);
    }
    // Some ranks hold nothing.
    check_all_kinds(gpu(), 20, 16, (3, 3), Schedule::Lookahead);
}

#[test]
fn a_matrix_in_several_buffers_gives_the_hosts_factors() {
    let gpu = Gpu::attach_restricted(0, &Restrictions { binding_bytes: Some(1 << 15), ..Default::default() })
        .unwrap();
    check_all_kinds(&gpu, 171, 16, (1, 1), Schedule::Lookahead);
    check_all_kinds(&gpu, 171, 16, (2, 1), Schedule::Lookahead);
}

#[test]
fn the_host_waits_once_for_each_block_column_and_twice_where_ranks_share_it() {
    for (grid, waits_for_each) in [((1, 1), 1), ((2, 1), 2)] {
        let gpu = gpu().metered();
        let options = FactorOptions::new(Method::Lu, Precision::F16);
        factors_of::<f32>(Case { options, n: 320, block: 16, grid }, Some(&gpu));
        let waits_of_rank = gpu.traffic().waits / grid.0 as u64;
        assert!((19..=20 * waits_for_each).contains(&waits_of_rank), "{grid:?}: {waits_of_rank}");
    }
}
