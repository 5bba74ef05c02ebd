//! A large allocation that fails is an error. This test has its own process, since it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering};

use halfstep_graph::{Binding, Compiler, DType, Engine, Error, Executable, Graph, Init, Model, Pooling};

const LARGE: usize = 1 << 20;

/// Refuses one large allocation, after it has granted as many as its count says.
struct Failing(AtomicIsize);

// SAFETY: an allocation is either refused with a null pointer, or passed on to the system's allocator.
unsafe impl GlobalAlloc for Failing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE && self.0.fetch_sub(1, Ordering::Relaxed) == 0 {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller vouches for the layout.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: every pointer came from the system's allocator.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Failing = Failing(AtomicIsize::new(-1));

/// Takes large values through every stage, from their declaration to a run on two replicas.
fn work(values: &[f32], path: &std::path::Path) -> Result<(), Error> {
    let mut graph = Graph::new();
    let sets = graph.constant(DType::F32, &[1, 2, values.len() / 2], Init::values(values))?;
    let products = graph.pair_products(sets)?;
    let logits = graph.reshape(sets, &[values.len()])?;
    let class = graph.constant(DType::I32, &[], Init::ZEROS)?;
    let loss = graph.cross_entropy(logits, class)?;
    let table = graph.variable("table", DType::F32, &[4, 1], Init::fill(1.0))?;
    graph.shard(table)?;
    // Large at the 8 bytes that the exchange of rows takes for each index, but not at the 4 of a checked batch.
    let indices = graph.constant(DType::I32, &[LARGE / 8], Init::ZEROS)?;
    let pooled = graph.look_up(table, indices, None, Pooling::Mean, None)?;
    let step =
        graph.read("products", products)?.and(graph.read("loss", loss)?).and(graph.read("pooled", pooled)?);
    graph.program("all", step)?;

    Compiler::new().compile(&graph)?.save(path)?;
    let mut engine = Engine::new(&Executable::load(path)?, &Model::new(2).threads(1))?;
    let mut mean = 0f32;
    engine.run("all", &mut [Binding::output_scalar("pooled", &mut mean)])?;
    assert_eq!(mean, 1.0);
    Ok(())
}

#[test]
fn each_large_allocation_may_fail() {
    let values = vec![0.5; LARGE / size_of::<f32>()];
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    for granted in 0.. {
        ALLOCATOR.0.store(granted, Ordering::Relaxed);
        let result = work(&values, &file);
        let has_refused = ALLOCATOR.0.swap(-1, Ordering::Relaxed) < 0;
        match result {
            Err(error) => assert!(has_refused && error.to_string().contains("of memory"), "{error}"),
            Ok(()) => return assert!(!has_refused && granted > 10, "{granted}"),
        }
    }
}
