//! The engine on the first GPU, against the CPU. Without an adapter, every test fails.

mod loading;
mod programs;
#[path = "../graph/random_graphs.rs"]
mod random_graphs;
#[allow(dead_code, reason = "the tests on the CPU use the rest")]
#[path = "../graph/support.rs"]
mod support;
mod training;
