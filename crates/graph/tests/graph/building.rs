//! Mistakes that show while a graph is built, and what the compiler makes of a sound one.

use std::time::Duration;

use halfstep_dense::Solver;
use halfstep_graph::{
    Binding, Compiler, Cpu, DType, Engine, Graph, Init, Optimizer, Pooling, Program, Progress, Rule, Step,
};

use crate::support::{Impatient, Outcome, assert_close, assert_refused, kernels, start};

#[test]
fn a_mistake_names_the_operation_and_the_shapes() -> Outcome {
    let mut graph = Graph::new();
    let (x, w) =
        (graph.input("x", DType::F32, &[4, 3])?, graph.variable("w", DType::F32, &[4, 2], Init::ZEROS)?);
    let (wide, factors) = (graph.cast(x, DType::F64)?, graph.factors("f", 3, &Solver::new())?);
    assert_refused(graph.matmul(x, w), "matmul of f32[4, 3] and f32[4, 2]");
    assert_refused(graph.add(x, w), "add of f32[4, 3] and f32[4, 2]: the shapes do not broadcast");
    assert_refused(graph.multiply(x, wide), "multiply of f32[4, 3] and f64[4, 3]");
    assert_refused(graph.concatenate(&[x, w], 0), "concatenate of f32[4, 3] and f32[4, 2]");
    assert_refused(graph.slice(x, 1, 2..4), "slice of f32[4, 3]: 2..4");
    assert_refused(graph.sum(x, 2), "sum of f32[4, 3]: it has no axis 2");
    assert_refused(graph.reshape(x, &[usize::MAX, 2]), "reshape of f32[4, 3]");
    assert_refused(graph.broadcast(x, &[1 << 60, 4, 3]), "2^48 values");
    assert_refused(graph.permute(x, &[1, 1]), "no order");
    assert_refused(graph.squared_loss(x, w), "squared_loss of");
    assert_refused(graph.look_up(w, x, None, Pooling::Sum, None), "indices are integers");
    assert_refused(graph.solve(factors, wide), "solve of f64[4, 3]");
    assert_refused(graph.gradients(x, &[w]), "a loss has one value");
    assert_refused(graph.assign(x, x), "only a variable");
    assert_refused(graph.variable("v", DType::F32, &[2], Init::values(&[1f32])), "1 values of f32");
    assert_refused(graph.variable("w", DType::F32, &[], Init::ZEROS), "already a variable named \"w\"");
    assert_refused(graph.write("x", w), "already a stream named \"x\"");
    assert_refused(Graph::new().relu(x), "another graph");

    let step = graph.assign(w, w)?;
    assert_refused(Graph::new().program("p", step.clone()), "another graph");
    assert_refused(graph.program("p", step.clone().and(step.clone())), "changes the variable \"w\" twice");
    assert_refused(
        graph.program("p", (0..99).fold(step.clone().into(), |body: Program, _| Program::repeat(1, body))),
        "nests",
    );
    graph.program("p", (0..31).fold(step.clone().into(), |body: Program, _| Program::repeat(1, body)))?;
    assert_refused(graph.program("p", step), "already a program named \"p\"");
    assert_refused(start(&graph)?.run("q", &mut []), "no program named \"q\"; there are: p");
    Ok(())
}

#[test]
fn numbers_must_fit_their_type() -> Outcome {
    let mut graph = Graph::new();
    for (dtype, largest, too_large) in [
        (DType::F16, 65_519.0, 65_520.0),
        (DType::Bf16, 3.3e38, 3.4e38),
        (DType::F32, 3.4e38, 3.5e38),
        (DType::I32, 2f64.powi(31) - 1.0, 2f64.powi(31)),
        (DType::I64, 2f64.powi(63).next_down(), 2f64.powi(63)),
    ] {
        graph.constant(dtype, &[], Init::fill(-largest))?;
        graph.constant(dtype, &[], Init::uniform(largest, 0))?;
        assert_refused(graph.constant(dtype, &[], Init::fill(too_large)), "does not fit");
        assert_refused(graph.variable("v", dtype, &[], Init::uniform(-too_large, 0)), "does not fit");
    }
    assert_refused(graph.variable("v", DType::I32, &[], Init::fill(0.5)), "0.5 does not fit i32");

    let x = graph.variable("v", DType::F32, &[], Init::ZEROS)?;
    assert_refused(graph.multiply(x, 1e39), "1e39 does not fit f32");
    graph.add(x, f64::NEG_INFINITY)?;
    graph.minimum(x, 1e39)?;
    Ok(())
}

fn layers(count: usize) -> Result<Graph, halfstep_graph::Error> {
    let mut graph = Graph::new();
    let mut h = graph.constant(DType::F32, &[40, 300], Init::uniform(1.0, 0))?;
    let (w, bias) = (
        graph.variable("w", DType::F32, &[300, 300], Init::uniform(0.1, 1))?,
        graph.variable("bias", DType::F32, &[300], Init::fill(0.1))?,
    );
    for _ in 0..count {
        let product = graph.matmul(h, w)?;
        let shifted = graph.add(product, bias)?;
        graph.exp(shifted)?;
        h = graph.relu(shifted)?;
    }
    let (read, loss) = (graph.read("h", h)?, graph.mean(h, None)?);
    graph.program("forward", read)?;
    let step = graph.minimize(loss, &[bias], &Optimizer::new(Rule::Sgd, 0.1))?;
    graph.program("train", step).map(|()| graph)
}

#[test]
fn the_compiler_drops_dead_work_fuses_epilogues_and_reuses_memory() -> Outcome {
    let graph = layers(6)?;
    let (compiled, literal) =
        (Compiler::new().compile(&graph)?, Compiler::new().optimize(false).compile(&graph)?);
    let used = kernels(&compiled, "forward");
    assert!(
        used.len() == 7
            && used[..6].iter().all(|line| line.starts_with("product") && line.contains(") + add + relu ->")),
        "{used:?}"
    );
    let in_place = ["check the update of bias", "map + subtract -> bias f32[300]"].map(String::from);
    assert!(kernels(&compiled, "train").ends_with(&in_place));
    let bytes = |executable: &halfstep_graph::Executable| {
        executable.describe()["memory"]["temporaries"].as_u64().unwrap()
    };
    assert!(bytes(&compiled) < 9 * 40 * 300 * 4 && bytes(&literal) > 4 * bytes(&compiled));
    assert_eq!(compiled.describe(), Compiler::new().threads(3).compile(&graph)?.describe());
    Ok(())
}

#[test]
fn a_tuned_plan_gives_the_same_results() -> Outcome {
    let graph = layers(2)?;
    let [plain, tuned] = [false, true].map(|tune| {
        let (executable, mut h) = (Compiler::new().tune(tune).compile(&graph)?, vec![0f32; 40 * 300]);
        assert_eq!(executable.is_tuned(), tune);
        Engine::new(&executable, &Cpu::new())?.run("forward", &mut [Binding::output("h", &mut h)]).map(|()| h)
    });
    assert_close(&tuned?, &plain?.into_iter().map(f64::from).collect::<Vec<_>>(), 1e-5, "tuned");
    Ok(())
}

#[test]
fn tuning_can_be_cancelled_while_it_prepares_and_while_it_measures() -> Outcome {
    let mut solving = Graph::new();
    solving.factors("f", 200, &Solver::new())?;
    for graph in [layers(1)?, solving] {
        for patience in 0..8 {
            let compiled = Compiler::new().tune(true).compile_observed(&graph, &Impatient::after(patience));
            assert_refused(compiled, "cancelled");
        }
    }
    Ok(())
}

#[test]
fn a_very_long_chain_compiles_and_differentiates() -> Outcome {
    let mut graph = Graph::new();
    let x = graph.variable("x", DType::F64, &[], Init::fill(1.0))?;
    let y = (0..20_000).try_fold(x, |y, _| graph.add(y, x))?;
    let gradient = graph.gradients(y, &[x])?[0];
    let step = graph.assign(x, gradient)?;
    graph.program("p", step)?;
    let (mut engine, mut found) = (start(&graph)?, [0.0]);
    engine.run("p", &mut [])?;
    engine.get("x", &mut found).map(|()| assert_eq!(found, [20_001.0]))
}

#[test]
fn thousands_of_variables_train_in_one_step() -> Outcome {
    const COUNT: usize = 5000;
    let mut graph = Graph::new();
    let declare =
        |number: usize| graph.variable(&format!("w{number}"), DType::F32, &[1 + number % 50], Init::ZEROS);
    let variables = (0..COUNT).map(declare).collect::<Result<Vec<_>, _>>()?;
    let all = graph.concatenate(&variables, 0)?;
    let loss = graph.sum(all, None)?;
    let step = graph.minimize(loss, &variables, &Optimizer::new(Rule::Adagrad, 0.5))?;
    graph.program("train", step)?;

    let mut engine = start(&graph)?;
    engine.run("train", &mut [])?;
    for number in 0..COUNT {
        let mut values = vec![0f32; 1 + number % 50];
        engine.get(&format!("w{number}"), &mut values)?;
        assert!(values.iter().all(|&value| value == -0.5), "w{number} is {values:?}");
    }
    Ok(())
}

#[test]
fn progress_is_throttled_and_always_ends() -> Outcome {
    let mut graph = Graph::new();
    (0..7).try_for_each(|name| graph.program(&name.to_string(), Step::default()))?;
    for (steps, time, expected) in [
        (3, Duration::MAX, &[3, 6, 7][..]),
        (99, Duration::MAX, &[7]),
        (99, Duration::ZERO, &[1, 2, 3, 4, 5, 6, 7]),
    ] {
        let mut seen = Vec::new();
        Compiler::new()
            .progress(Progress::new(|done, total| seen.push(done * 7 / total)).every_steps(steps).every(time))
            .compile(&graph)?;
        assert_eq!(seen, expected);
    }
    Ok(())
}

#[test]
fn the_largest_graph_compiles_and_a_larger_one_is_refused() -> Outcome {
    let mut graph = Graph::new();
    let mut x = graph.input("x", DType::F32, &[1])?;
    for _ in 0..250_000 {
        x = graph.negate(x)?;
    }
    let step = graph.read("y", x)?;
    graph.program("p", step)?;
    Compiler::new().compile(&graph)?;
    assert_refused((0..20_000).try_fold(x, |x, _| graph.negate(x)), "at most 262144 operations");
    Ok(())
}
