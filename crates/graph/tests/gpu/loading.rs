//! What an adapter cannot do is refused when an executable is loaded.

use halfstep_dense::Solver;
use halfstep_gpu::Restrictions;
use halfstep_graph::{Compiler, DType, Engine, Error, ErrorKind, Gpu, Graph, Init};
use halfstep_kernels::Precision;

use crate::support::*;

/// The program `double` doubles the variable `w`.
fn doubling(dtype: DType, len: usize) -> Result<Graph, Error> {
    let mut graph = Graph::new();
    let w = graph.variable("w", dtype, &[len], Init::fill(1.0))?;
    let doubled = graph.multiply(w, 2.0)?;
    let step = graph.assign(w, doubled)?;
    graph.program("double", step)?;
    Ok(graph)
}

fn load<'h>(graph: &Graph, restrictions: Restrictions) -> Result<Engine<'h>, Error> {
    Engine::new(&Compiler::new().compile(graph)?, &Gpu::new().restrictions(restrictions))
}

#[test]
fn f64_is_refused_by_name_where_there_is_none() -> Outcome {
    let without_f64 = || Restrictions { without_f64: true, ..Default::default() };
    let error = load(&doubling(DType::F64, 2)?, without_f64()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadInput);
    assert_refused::<()>(Err(error), "program \"double\" cannot be loaded: a formula needs f64");
    // A single number stays on the host.
    let mut engine = load(&doubling(DType::F64, 1)?, without_f64())?;
    engine.run("double", &mut [])?;
    let mut w = [0.0];
    engine.get("w", &mut w)?;
    assert_eq!(w, [2.0]);
    Ok(())
}

#[test]
fn what_has_no_room_is_refused_with_its_size() -> Outcome {
    let graph = doubling(DType::F32, 1 << 20)?;
    let little_memory = Restrictions { memory_bytes: Some(1 << 21), ..Default::default() };
    assert_refused(load(&graph, little_memory), "needs 4194304 bytes");
    let small_buffers = Restrictions { binding_bytes: Some(1 << 21), ..Default::default() };
    assert_refused(load(&graph, small_buffers), "the variable \"w\" takes 4194304 bytes");
    Ok(())
}

#[test]
fn factors_in_a_precision_of_the_cpu_are_refused() -> Outcome {
    let mut graph = Graph::new();
    graph.factors("a", 100, &Solver::new().precision(Precision::I16))?;
    assert_refused(load(&graph, Restrictions::default()), "the gpu device has no i16");
    Ok(())
}

#[test]
fn an_exclusive_engine_holds_its_adapter_until_it_is_dropped() -> Outcome {
    let executable = Compiler::new().compile(&doubling(DType::F32, 2)?)?;
    let exclusive = Gpu::new().adapter(0).exclusive(true);
    let first = Engine::new(&executable, &exclusive)?;
    assert!(Gpu::adapters()?[0].1);
    assert!(matches!(Engine::new(&executable, &exclusive), Err(Error::GpusBusy { .. })));
    drop(first);
    assert!(!Gpu::adapters()?[0].1);
    Engine::new(&executable, &exclusive).map(drop)
}
