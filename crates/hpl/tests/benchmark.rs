//! HPL-MxP: its matrices, its factors and its runs.

use halfstep_comm::{Alone, Grid, InProcess};
use halfstep_dense::ROUNDOFF;
use halfstep_dense::factor::Schedule;
use halfstep_hpl::{Benchmark, Generator, Kind, Outcome, Sums, THRESHOLD};
use halfstep_kernels::{Machine, MatMut, Matrix, Order, Precision};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn machine() -> Machine {
    Machine::new(None, Some(1)).unwrap()
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).max_by(f64::total_cmp).unwrap()
}

fn usual(n: usize, block: usize) -> Benchmark {
    Benchmark { block, precision: Some(Precision::F16), ..Benchmark::new(n) }
}

fn run(benchmark: Benchmark, idle: usize) -> (Vec<f64>, Outcome) {
    let size = benchmark.grid.0 * benchmark.grid.1;
    let mut all = InProcess::run(size + idle, |rank| benchmark.run(rank, &machine(), None, &()).unwrap());
    assert!(all.split_off(size).iter().all(Option::is_none));
    assert!(all.iter().all(|own| own.as_ref().unwrap().0 == all[0].as_ref().unwrap().0));
    all.swap_remove(0).unwrap()
}

fn system(kind: Kind, n: usize) -> [Matrix<'static>; 2] {
    let (machine, mut values) = (machine(), vec![0.0; n * n]);
    let generator = Generator::new(kind, n, n, Grid::ALONE, &machine).unwrap();
    generator.add_entries(0, 0, MatMut::new(&mut values, n, n, Order::RowMajor));
    values.iter_mut().for_each(|value| *value /= generator.scale());
    [Matrix::new(values, n, n, Order::RowMajor).unwrap(), Matrix::vector(generator.right_hand_side())]
}

#[test]
fn the_matrices_have_their_published_values() {
    let [a, b] = system(Kind::Dominant, 1200);
    assert_eq!((a[(1, 0)], b[(0, 0)]), (0.4687651846453776, 0.4356243180118725));
    assert!((a[(0, 0)] - 298.7418300162217).abs() < 1e-11);
    let beta = Generator::new(Kind::Higham, 1200, 64, Grid::ALONE, &machine()).unwrap().beta().unwrap();
    assert!((beta / 0.0031937726641297 - 1.0).abs() < 1e-9, "{beta}");
}

fn higham_error(benchmark: Benchmark) -> f64 {
    let (benchmark, (p, q)) = (Benchmark { matrix: Kind::Higham, ..benchmark }, benchmark.grid);
    let sums = InProcess::run(p * q, |rank| {
        benchmark.error_of_higham(Grid::new(rank, p, q).unwrap(), &machine()).unwrap()
    });
    sums[0]
}

#[test]
fn the_factors_of_higham_match_their_closed_form() {
    for grid in [(1, 1), (2, 3)] {
        let error =
            |precision| higham_error(Benchmark { grid, precision: Some(precision), ..usual(601, 32) });
        let [single, half] = [Precision::F32, Precision::F16].map(error);
        assert!(single < 1e-5 && half < 1e-3 && half > 10.0 * single, "{single} {half}");
    }
}

#[test]
fn compensation_recovers_most_of_what_16_bit_sums_lose() {
    let error = |sums| higham_error(Benchmark { lazy: Some(sums), ..usual(700, 1) });
    let [plain, compensated] = [Sums::F16, Sums::F16Compensated].map(error);
    assert!(compensated < plain / 2.0, "{compensated} {plain}");
}

#[test]
fn only_a_run_that_keeps_the_rules_conforms() {
    let conforms = |benchmark: Benchmark| benchmark.conforms(&run(benchmark, 0).1);
    let base = usual(300, 32);
    assert!(conforms(base) && conforms(Benchmark { precision: None, warmup: true, ..base }));
    assert!(!conforms(Benchmark { precision: Some(Precision::I16), ..base }));
    assert!(!conforms(Benchmark { matrix: Kind::Dominant, ..base }));
    assert!(!conforms(Benchmark { threshold: 1e15, ..base }));
    let hopeless =
        Benchmark { threshold: 1e-30, ..base }.run(&Alone, &machine(), None, &()).unwrap().unwrap().1;
    assert!(hopeless.iterations == 50.0 && hopeless.scaled_residual > 1e-30);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_schedule_solves_the_system_with_the_same_bits(
        (n, block) in (1..200usize, 1..50usize),
        (grid, by_columns, idle) in ((1..4usize, 1..4usize), any::<bool>(), 0..2usize),
        matrix in prop::sample::select(&[Kind::Shifted, Kind::Dominant, Kind::Higham]),
        lazy in prop::option::of(prop::sample::select(&[Sums::F32, Sums::F16, Sums::F16Compensated])),
        buffers in 2..5usize,
    ) {
        let base = Benchmark { grid, by_columns, matrix, lazy, ..usual(n + 1, block) };
        let [(x, outcome), ahead, ring] = [Schedule::Plain, Schedule::Lookahead, Schedule::Ring(buffers)]
            .map(|schedule| run(Benchmark { schedule, ..base }, idle));
        prop_assert!(x == ahead.0 && x == ring.0);
        let [a, b] = system(matrix, base.n);
        let rows = || a.values().chunks(base.n);
        let residual = rows().zip(b.values()).map(|(row, b)| b - row.iter().zip(&x).map(|(a, x)| a * x).sum::<f64>());
        let a_norm = largest(rows().map(|row| row.iter().copied().map(f64::abs).sum()));
        let size = a_norm * largest(x.iter().copied()) + largest(b.values().iter().copied());
        let scaled = largest(residual) / (size * base.n as f64 * ROUNDOFF);
        prop_assert!(scaled < THRESHOLD && (scaled - outcome.scaled_residual).abs() < 1.0, "{scaled} {outcome:?}");
    }
}
