//! Programs of any kind.

use halfstep_dense::Solver;
use halfstep_graph::{
    Binding, Compiler, Cpu, DType, Device, Engine, Error, Gpu, Graph, Init, Pooling, Program,
};
use halfstep_kernels::Precision;

use crate::random_graphs::random_graph;
use crate::support::*;

fn on<'h>(device: &dyn Device, graph: &Graph) -> Result<Engine<'h>, Error> {
    Engine::new(&Compiler::new().compile(graph)?, device)
}

fn check(seed: u64, lens: &'static [usize], axes: usize, operations: usize) -> Outcome {
    let graph = random_graph(seed, lens, axes, operations)?;
    let found = graph.run(!seed.is_multiple_of(5), &Gpu::new())?;
    assert_close(&found, &graph.run(true, &Cpu::new())?, graph.tolerance, seed);
    assert_close(&found, &graph.expected, graph.tolerance, seed);
    Ok(())
}

#[test]
fn small_random_graphs_agree_with_the_cpu() -> Outcome {
    (0..40).try_for_each(|seed| check(seed, &[1, 2, 3, 5, 7], 1 + seed as usize % 3, 5 + seed as usize % 30))
}

#[test]
fn random_graphs_of_many_workgroups_agree_with_the_cpu() -> Outcome {
    (0..4).try_for_each(|seed| check(seed, &[131, 270, 401], 2, 14))
}

#[test]
fn each_step_of_a_repeat_gets_its_own_input_and_output() -> Outcome {
    let mut graph = Graph::new();
    let x = graph.input("x", DType::F32, &[3])?;
    let total = graph.variable("total", DType::F32, &[3], Init::ZEROS)?;
    let next = graph.add(total, x)?;
    let step = graph.assign(total, next)?.and(graph.read("before", total)?);
    graph.program("add", Program::repeat(200, step))?;

    let mut engine = on(&Gpu::new(), &graph)?;
    let steps: Vec<f32> = (0..600).map(|index| (index / 3) as f32).collect();
    let mut before = vec![f32::NAN; 600];
    engine.run("add", &mut [Binding::input("x", &steps), Binding::output("before", &mut before)])?;
    let sums: Vec<f32> = steps.iter().map(|step| step * (step - 1.0) / 2.0).collect();
    assert_eq!(before, sums);

    // One value serves all steps, and is sent once. The host may change it in place between two runs.
    let mut same = [1f32, 2.0, 3.0];
    engine.set("total", &[0f32; 3])?;
    let transferred_before = engine.usage().transferred_bytes.unwrap();
    engine.run("add", &mut [Binding::input("x", &same)])?;
    same.fill(1.0);
    engine.run("add", &mut [Binding::input("x", &same)])?;
    assert_eq!(engine.usage().transferred_bytes.unwrap() - transferred_before, 2 * 12);
    engine.get("total", &mut same)?;
    assert_eq!(same, [400.0, 600.0, 800.0]);
    Ok(())
}

#[test]
fn the_solver_takes_a_matrix_that_the_device_has_computed_and_gives_back_x() -> Outcome {
    const N: usize = 150;
    let mut graph = Graph::new();
    let mut values = noise(N * N, 1);
    values.iter_mut().step_by(N + 1).for_each(|value| *value += 20.0);
    let half = graph.variable("half", DType::F64, &[N, N], Init::values(&values))?;
    let b = graph.variable("b", DType::F64, &[N], Init::uniform(1.0, 2))?;
    let a = graph.multiply(half, 2.0)?;
    let factors = graph.factors("a", N, &Solver::new().precision(Precision::F16).fallback(false))?;
    let factor = graph.factor(factors, a)?;
    let x = graph.solve(factors, b)?;
    let product = graph.matmul(a, x)?;
    let residual = graph.subtract(b, product)?;
    let check = graph.read("residual", residual)?.and(graph.assign(b, x)?);
    graph.program("solve", Program::sequence([factor, check]))?;

    let mut engine = on(&Gpu::new(), &graph)?;
    for _ in 0..2 {
        let mut residual = [f64::NAN; N];
        engine.run("solve", &mut [Binding::output("residual", &mut residual)])?;
        assert_close(&residual, &[0.0; N], 1e-14, "residual");
    }
    let report = engine.report("a")?;
    assert!(report.precision == Precision::F16 && report.usage.device == "gpu", "{report:?}");
    Ok(())
}

#[test]
fn indices_and_weights_from_the_device_and_a_dense_gradient_agree_with_the_cpu() -> Outcome {
    let mut graph = Graph::new();
    let whole = graph.variable("whole", DType::F32, &[12, 5], Init::uniform(1.0, 1))?;
    let table = graph.slice(whole, 0, 2..11)?;
    let places = graph.input("places", DType::F32, &[4, 3])?;
    let indices = graph.cast(places, DType::I32)?;
    let weights = graph.sigmoid(places)?;
    let pooled = graph.look_up(table, indices, Some(weights), Pooling::Sum, Some(4))?;
    let squares = graph.square(pooled)?;
    let loss = graph.sum(squares, None)?;
    let gradient = graph.gradients(loss, &[whole])?[0];
    let read = graph.read("gradient", gradient)?;
    graph.program("read", read)?;

    let mut places = [0f32, 8.5, 4.0, 1.0, 1.0, 1.9, 7.0, 2.0, 3.0, 4.0, 4.0, 4.0];
    let mut on_cpu = [f32::NAN; 60];
    let mut on_gpu = [f32::NAN; 60];
    start(&graph)?
        .run("read", &mut [Binding::input("places", &places), Binding::output("gradient", &mut on_cpu)])?;
    let mut engine = on(&Gpu::new(), &graph)?;
    for _ in 0..2 {
        engine.run(
            "read",
            &mut [Binding::input("places", &places), Binding::output("gradient", &mut on_gpu)],
        )?;
        assert_close(&on_gpu, &on_cpu.map(f64::from), 1e-6, "gradient");
    }
    places[5] = 9.0;
    assert_refused(engine.run("read", &mut [Binding::input("places", &places)]), "indices[5] is 9");
    Ok(())
}

#[test]
fn a_long_repeat_can_be_cancelled() -> Outcome {
    let mut graph = Graph::new();
    let counts = graph.variable("counts", DType::F32, &[2], Init::ZEROS)?;
    let next = graph.add(counts, 1.0)?;
    let step = graph.assign(counts, next)?;
    graph.program("count", Program::repeat(u64::MAX, step))?;
    let mut engine = on(&Gpu::new(), &graph)?;
    assert!(matches!(engine.run_observed("count", &mut [], &Impatient::after(300)), Err(Error::Cancelled)));
    let mut counts = [0f32; 2];
    engine.get("counts", &mut counts)?;
    assert!((290.0..=300.0).contains(&counts[0]), "{counts:?}");
    Ok(())
}
