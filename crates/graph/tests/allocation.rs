//! A compiled step allocates nothing. This test has its own process, since it counts the allocations of all threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use halfstep_graph::{Binding, Compiler, Cpu, DType, Engine, Error, Graph, Init, Optimizer, Pooling, Rule};

struct Counting(AtomicUsize);

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promises are those of this call.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATIONS: Counting = Counting(AtomicUsize::new(0));

#[test]
fn after_its_first_run_a_training_step_allocates_nothing() -> Result<(), Error> {
    const ROWS: usize = 100_000;
    let mut graph = Graph::new();
    let table = graph.variable("table", DType::F16, &[ROWS, 64], Init::uniform(0.1, 0))?;
    let (w, v) = (
        graph.variable("w", DType::F32, &[128, 300], Init::uniform(0.1, 1))?,
        graph.variable("v", DType::F32, &[300], Init::uniform(0.1, 2))?,
    );
    let (indices, labels) =
        (graph.input("indices", DType::I64, &[1000, 12])?, graph.input("labels", DType::F32, &[1000])?);
    let weights = graph.constant(DType::F32, &[1000, 12], Init::uniform(1.0, 3))?;
    let parts = [
        graph.look_up(table, indices, None, Pooling::Mean, Some(0))?,
        graph.look_up(table, indices, Some(weights), Pooling::Sum, Some(0))?,
    ];
    let x = graph.concatenate(&parts, 1)?;
    let product = graph.matmul(x, w)?;
    let hidden = graph.tanh(product)?;
    let logits = graph.matmul(hidden, v)?;
    let loss = graph.logistic_loss(logits, labels)?;
    let loss = graph.all_reduce(loss)?;
    let sparse = graph.minimize(loss, &[table], &Optimizer::new(Rule::RowwiseAdagrad, 0.01))?;
    let step = graph
        .minimize(loss, &[w, v], &Optimizer::new(Rule::Adam, 0.01))?
        .and(sparse)
        .and(graph.read("loss", loss)?);
    graph.program("train", step)?;

    let mut engine = Engine::new(&Compiler::new().compile(&graph)?, &Cpu::new().threads(3))?;
    let (mut indices, labels, mut loss, mut after_first) = (vec![0i64; 12_000], [1f32; 1000], 0f32, 0);
    for step in 0..20 {
        // From nothing but padding to all different rows.
        indices
            .iter_mut()
            .zip(0..)
            .for_each(|(index, place)| *index = place * 7919 % (1 + step * step * 270));
        engine.run(
            "train",
            &mut [
                Binding::input("indices", &indices),
                Binding::input("labels", &labels),
                Binding::output_scalar("loss", &mut loss),
            ],
        )?;
        if step == 0 {
            std::thread::sleep(std::time::Duration::from_millis(100));
            after_first = ALLOCATIONS.0.load(Ordering::Relaxed);
        }
    }
    assert!(after_first > 0 && loss < 0.6, "{loss}");
    assert_eq!(ALLOCATIONS.0.load(Ordering::Relaxed), after_first);
    Ok(())
}
