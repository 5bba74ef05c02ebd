//! Prints a hash of x for many sizes, precisions and grids. Two builds that print the same give the same bits.

use std::hash::{DefaultHasher, Hash, Hasher};

use halfstep_comm::{Grid, InProcess};
use halfstep_dense::factor::Schedule;
use halfstep_dense::matrix::part_on;
use halfstep_dense::{Error, Solution, Solver};
use halfstep_hpl::{Benchmark, Kind, Sums};
use halfstep_kernels::{Machine, Matrix, Order, Precision};

/// A well-spread number within ±½ for each seed and place.
fn noise(seed: usize, row: usize, column: usize) -> f64 {
    let mut state = (seed << 40 ^ row << 20 ^ column) as u64;
    for _ in 0..2 {
        state = (state ^ state >> 29).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    (state >> 11) as f64 / (1u64 << 53) as f64 - 0.5
}

fn entry(kind: &str, n: usize, i: usize, j: usize) -> f64 {
    let identity = f64::from(i == j);
    let unit = |index| 10f64.powf(24.0 * noise(3, index, 0));
    let distance = noise(4, i, 0) - noise(4, j, 0);
    match kind {
        "uniform" | "complex" => noise(1, i, j),
        "kernel" => (-30.0 * distance * distance).exp() + identity,
        "hard kernel" => (-30.0 * distance * distance).exp() + 1e-7 * identity,
        "indefinite" => noise(1, i.min(j), i.max(j)) + identity,
        "units" => {
            unit(i) * unit(j) * [4.0, -1.0].get(i.abs_diff(j)).unwrap_or(&0.0) * (1.0 + f64::from(i > j))
        }
        "extreme rows" => noise(1, i, j) * unit(i).powi(24),
        "growth" if i == j || j == n - 1 => 1.0,
        "growth" => -f64::from(i > j),
        _ => unreachable!("there is no such matrix"),
    }
}

fn matrix(kind: &str, n: usize, order: Order) -> Matrix<'static> {
    let is_complex = kind == "complex";
    let mut values = Vec::new();
    for index in 0..n * n {
        let (row, column) = order.entry(index, n, n);
        values.push(entry(kind, n, row, column));
        if is_complex {
            values.push(noise(2, row, column));
        }
    }
    Matrix::from_parts(values, is_complex, (n, n), order).expect("made in this shape")
}

fn hash(values: &[f64]) -> u64 {
    let mut hasher = DefaultHasher::new();
    values.iter().for_each(|value| value.to_bits().hash(&mut hasher));
    hasher.finish()
}

fn describe(result: Result<Solution, Error>) -> String {
    match result {
        Ok(Solution { x, report, .. }) => {
            let attempts: Vec<String> = report.attempts.iter().map(ToString::to_string).collect();
            format!("{:016x} after {} steps: {}", hash(x.values()), report.iterations, attempts.join("; "))
        }
        Err(error) => error.to_string(),
    }
}

fn print_solves(kind: &str, n: usize, block: usize, order: Order, columns: usize) {
    let a = matrix(kind, n, order);
    let b_values: Vec<f64> = (0..n * columns).map(|index| noise(5, index, 0)).collect();
    let b = Matrix::new(b_values, n, columns, order).expect("made in this shape");
    for precision in [None].into_iter().chain(Precision::ALL.iter().copied().map(Some)) {
        let case = format!("{kind}, n = {n}, {columns} columns, {precision:?}");
        let solver = Solver::new().precision(precision).block(block);
        println!("{case}: {}", describe(solver.solve(&a, &b)));
        if n > 400 {
            continue;
        }
        let kept = solver.factor(a.borrowed());
        println!("{case}, transposed: {}", describe(kept.and_then(|kept| kept.solve_transposed(&b))));
        for (rows, columns) in [(1, 2), (2, 1), (2, 3)] {
            let mut results = InProcess::run(rows * columns, |rank| {
                let grid = Grid::new(rank, rows, columns).expect("the grid fits");
                let share = part_on(grid, n, block).of(&a).expect("memory has room");
                solver.factor_and_solve_on(grid, share, &b, &()).map(|(_, solution)| solution)
            });
            println!("{case}, {rows}x{columns}: {}", describe(results.swap_remove(0)));
        }
    }
}

fn print_benchmarks() {
    let machine = Machine::new(None, None).expect("the default machine");
    let schedules = [(Schedule::Plain, (1, 1)), (Schedule::Lookahead, (1, 2)), (Schedule::Ring(2), (2, 2))];
    for matrix in [Kind::Shifted, Kind::Dominant, Kind::Higham] {
        for lazy in [None, Some(Sums::F32), Some(Sums::F16), Some(Sums::F16Compensated)] {
            for (schedule, grid) in schedules {
                let benchmark = Benchmark { block: 16, matrix, lazy, schedule, grid, ..Benchmark::new(611) };
                let mut results =
                    InProcess::run(grid.0 * grid.1, |rank| benchmark.run(rank, &machine, None, &()));
                let (x, outcome) =
                    results.swap_remove(0).expect("it runs").expect("the first rank takes part");
                println!(
                    "hpl {matrix:?} {lazy:?} {grid:?}: {:016x} after {} steps",
                    hash(&x),
                    outcome.iterations
                );
            }
        }
    }
}

fn main() {
    for kind in
        ["uniform", "complex", "kernel", "hard kernel", "indefinite", "units", "extreme rows", "growth"]
    {
        print_solves(kind, 3, 64, Order::RowMajor, 1);
        print_solves(kind, 97, 16, Order::ColumnMajor, 30);
        print_solves(kind, 301, 40, Order::RowMajor, 2);
    }
    for kind in ["uniform", "complex", "kernel"] {
        print_solves(kind, 1700, 128, Order::ColumnMajor, 1);
    }
    print_solves("uniform", 2300, 256, Order::RowMajor, 20);
    print_benchmarks();
}
