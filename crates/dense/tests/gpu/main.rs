//! The solver on the first GPU. Without an adapter, every test fails.

mod factors;
mod solves;
#[allow(dead_code, reason = "the tests on the CPU use the rest")]
#[path = "../dense/support.rs"]
mod support;

use std::sync::OnceLock;

use halfstep_gpu::Gpu;

fn gpu() -> &'static Gpu {
    static GPU: OnceLock<Gpu> = OnceLock::new();
    GPU.get_or_init(|| Gpu::attach(0).unwrap())
}
