//! What the schedules gain when messages are slow, and what lazy and compensated sums gain in accuracy.

mod delayed;

use std::time::Duration;

use halfstep_comm::{Grid, InProcess};
use halfstep_dense::factor::Schedule;
use halfstep_hpl::{Benchmark, Sums};
use halfstep_kernels::{Machine, Precision};

use crate::delayed::{Delayed, Network};

const ROUNDS: usize = 5;

fn main() {
    let machine = Machine::new(None, Some(1)).expect("one thread");
    println!(
        "Seconds at n = 6144 in f16, median of {ROUNDS}\n\n| Grid | Each rank's link | plain | lookahead | ring |"
    );
    for (columns, megabytes) in [(2, 10_000.0), (2, 100.0), (4, 10_000.0), (4, 30.0)] {
        let base = Benchmark { grid: (1, columns), precision: Some(Precision::F16), ..Benchmark::new(6144) };
        let mut times =
            [Schedule::Plain, Schedule::Lookahead, Schedule::Ring(2)].map(|schedule| (schedule, Vec::new()));
        for _ in 0..ROUNDS {
            for (schedule, times) in &mut times {
                let network = Network::new(Duration::from_micros(50), megabytes * 1e6);
                let run = |rank: &InProcess| {
                    Benchmark { schedule: *schedule, ..base }.run(
                        &Delayed::new(rank, &network),
                        &machine,
                        None,
                        &(),
                    )
                };
                let (_, outcome) =
                    InProcess::run(columns, run).swap_remove(0).expect("a run").expect("the first rank");
                assert!(base.conforms(&outcome));
                times.push(outcome.seconds);
            }
        }
        let [plain, lookahead, ring] =
            times.map(|(_, mut times)| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        println!("| 1×{columns} | {megabytes} MB/s | {plain:.2} | {lookahead:.2} | {ring:.2} |");
    }

    println!(
        "\nError of the factors of higham at n = 4096, over β\n\n| Updates, block | Eager | Lazy | f16 | f16-compensated |"
    );
    for (precision, block) in [(Precision::F32, 16), (Precision::F16, 16), (Precision::F16, 256)] {
        let errors = [None, Some(Sums::F32), Some(Sums::F16), Some(Sums::F16Compensated)].map(|lazy| {
            let benchmark = Benchmark { block, lazy, precision: Some(precision), ..Benchmark::new(4096) };
            format!("{:.1e}", benchmark.error_of_higham(Grid::ALONE, &machine).expect("the factors"))
        });
        println!("| {precision}, {block} | {} |", errors.join(" | "));
    }
}
