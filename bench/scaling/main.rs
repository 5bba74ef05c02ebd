//! How a whole solve scales with cores: measured on this machine, and simulated on larger ones.
//!
//! The arguments are the orders of the matrices, 8192 and 16384 by default.

mod simulator;

use std::time::Instant;

use halfstep_dense::{Settings, Solver};
use halfstep_kernels::threads::recording::{self, Cost, Event};
use halfstep_kernels::{Cpu, Machine, Matrix, Order, Team, usable_core_count};

use crate::simulator::{Hardware, replay};

/// Each time is the median of so many, taken in turn with the others.
const ROUNDS: usize = 3;
/// Beyond this order there is one round, which takes minutes.
const LARGEST_REPEATED: usize = 8192;
const SIMULATED_CORES: [usize; 4] = [1, 2, 16, 64];
/// In GB/s: about what one socket gives with eight channels of DDR4, and with twelve of DDR5.
const BANDWIDTHS: [f64; 2] = [160.0, 350.0];
const WAKE_UP: f64 = 50e-6;
const HAND_OVER: f64 = 1e-6;

/// Random and well conditioned, with its large entries away from the diagonal, so that it needs pivoting.
fn matrix(n: usize) -> Matrix<'static> {
    let mut state = 1_u64;
    let mut values = halfstep_kernels::memory::zeros::<f64>(n, n).expect("memory has room");
    for value in &mut values {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        *value = state.cast_signed() as f64 / 2f64.powi(64);
    }
    for column in 0..n {
        values[column * n + (column + n / 3) % n] = (n as f64).sqrt() / 3.0;
    }
    Matrix::new(values, n, n, Order::ColumnMajor).expect("made in this shape")
}

fn solve(a: &Matrix<'_>, team: Team) {
    let machine = Machine { cpu: Cpu::select(None).expect("the default kernels"), team };
    let b = Matrix::vector(vec![1.0; a.rows()]);
    Solver::on_device(Settings::default(), machine).solve(a, &b).expect("the matrix is easy");
}

fn measure(a: &Matrix<'_>, threads: usize) -> f64 {
    let team = Team::new(Some(threads)).expect("the threads start");
    let start = Instant::now();
    solve(a, team);
    start.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn costs(events: &mut [Event]) -> impl Iterator<Item = &mut Cost> {
    events.iter_mut().flat_map(|event| match event {
        Event::Serial(cost) | Event::Spawn { cost, .. } => std::slice::from_mut(cost),
        Event::ForEach(pieces) => pieces,
        _ => &mut [],
    })
}

/// One recording in which each piece has its median time. That keeps this machine's hiccups off the critical path.
fn median_recording(mut recordings: Vec<Vec<Event>>) -> Vec<Event> {
    let times: Vec<Vec<f64>> =
        recordings.iter_mut().map(|events| costs(events).map(|cost| cost.seconds).collect()).collect();
    assert!(times.iter().all(|other| other.len() == times[0].len()), "a solve is always cut alike");
    let mut events = recordings.swap_remove(0);
    for (index, cost) in costs(&mut events).enumerate() {
        cost.seconds = median(times.iter().map(|times| times[index]).collect());
    }
    events
}

fn report(n: usize) {
    let a = matrix(n);
    let mut thread_counts: Vec<usize> =
        [1, 2, 4, 8].into_iter().filter(|&count| count <= usable_core_count()).collect();
    thread_counts.push(16);
    let mut measured = vec![Vec::new(); thread_counts.len()];
    let mut recorded = vec![Vec::new(); SIMULATED_CORES.len()];
    measure(&a, usable_core_count());
    let rounds = if n <= LARGEST_REPEATED { ROUNDS } else { 1 };
    for _ in 0..rounds {
        for (&threads, times) in thread_counts.iter().zip(&mut measured) {
            times.push(measure(&a, threads));
        }
        for (&cores, recordings) in SIMULATED_CORES.iter().zip(&mut recorded) {
            recordings.push(recording::record(|| solve(&a, Team::recorded(cores))));
        }
    }

    let measured: Vec<f64> = measured.into_iter().map(median).collect();
    println!("n = {n}, measured on {} cores of {}\n", usable_core_count(), Cpu::core());
    println!("| Threads | Seconds | Speed-up |\n|---|---|---|");
    for (threads, seconds) in thread_counts.iter().zip(&measured) {
        println!("| {threads} | {seconds:.3} | {:.2} |", measured[0] / seconds);
    }

    let recorded: Vec<Vec<Event>> = recorded.into_iter().map(median_recording).collect();
    let simulate = |events: &[Event], cores: usize, gigabytes: f64| {
        replay(events, Hardware { cores, bandwidth: gigabytes * 1e9, wake_up: WAKE_UP, hand_over: HAND_OVER })
    };
    let on_one_core = simulate(&recorded[0], 1, BANDWIDTHS[0]);
    println!("\nn = {n}, simulated: seconds, and speed-up\n");
    println!("| Cores | {} GB/s | {} GB/s |\n|---|---|---|", BANDWIDTHS[0], BANDWIDTHS[1]);
    for (&cores, events) in SIMULATED_CORES.iter().zip(&recorded) {
        let cells = BANDWIDTHS.map(|gigabytes| {
            let seconds = simulate(events, cores, gigabytes);
            format!("{seconds:.3}, {:.1}", on_one_core / seconds)
        });
        println!("| {cores} | {} |", cells.join(" | "));
    }
    println!();
}

fn main() {
    // `cargo bench` adds flags of its own.
    let orders: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    if orders.is_empty() { vec![8192, 16_384] } else { orders }.into_iter().for_each(report);
}
