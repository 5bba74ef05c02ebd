//! Seeded random graphs: compiled, run without optimisation, and run on several threads.

use halfstep_graph::Cpu;

use crate::random_graphs::random_graph;
use crate::support::{Outcome, assert_close};

fn check(seed: u64, lens: &'static [usize], axes: usize, operations: usize) -> Outcome {
    let graph = random_graph(seed, lens, axes, operations)?;
    let compiled = graph.run(true, &Cpu::new().threads(1))?;
    let interpreted = graph.run(false, &Cpu::new().threads(1))?;
    assert_close(&compiled, &interpreted, graph.tolerance / 10.0, seed);
    assert_close(&compiled, &graph.expected, graph.tolerance, seed);
    assert!(compiled == graph.run(true, &Cpu::new().threads(3))?, "threads changed the bits of graph {seed}");
    Ok(())
}

#[test]
fn small_graphs_agree() -> Outcome {
    (0..600).try_for_each(|seed| check(seed, &[1, 2, 3, 5, 7], 1 + seed as usize % 3, 5 + seed as usize % 50))
}

#[test]
fn graphs_that_need_threads_and_blocks_agree() -> Outcome {
    (0..12).try_for_each(|seed| check(seed, &[131, 270, 401], 2, 14))
}
