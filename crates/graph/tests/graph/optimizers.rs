//! Optimizer steps on dense variables and on tables.

use halfstep_dense::ErrorKind;
use halfstep_graph::{
    Binding, Compiler, DType, Engine, Error, Graph, Init, Model, Optimizer, Pooling, Program, Rule,
};
use halfstep_kernels::embedding::Decay;

use crate::support::{Outcome, assert_close, assert_refused, kernels, noise, singles, start};

#[test]
fn adam_follows_its_formula_with_a_rate_from_the_host() -> Outcome {
    let (mut graph, mut w, rates) = (Graph::new(), noise(5, 0), [0.1, 0.3, 0.05]);
    let (variable, lr) =
        (graph.variable("w", DType::F64, &[5], Init::values(&w))?, graph.input("lr", DType::F64, &[])?);
    let powers = graph.exp(variable)?;
    let loss = graph.sum(powers, None)?;
    let step = graph.minimize(
        loss,
        &[variable],
        &Optimizer::new(Rule::Adam, lr).weight_decay(Decay::Decoupled, 0.2),
    )?;
    graph.program("train", Program::repeat(3, step))?;
    let (mut engine, mut found) = (start(&graph)?, [0.0; 5]);
    engine.run("train", &mut [Binding::input("lr", &rates)])?;
    engine.get("w", &mut found)?;

    for w in &mut w {
        let (mut m, mut v) = (0.0, 0.0);
        for (t, lr) in (1..).zip(rates) {
            (m, v) = (0.9 * m + 0.1 * w.exp(), 0.999 * v + 0.001 * w.exp().powi(2));
            *w -=
                lr * (m / (1.0 - 0.9f64.powi(t)) / ((v / (1.0 - 0.999f64.powi(t))).sqrt() + 1e-8) + 0.2 * *w);
        }
    }
    assert_close(&found, &w, 1e-12, "adam");
    Ok(())
}

/// The fused kernel is tested against the textbook elsewhere, so this tests the formulas too.
#[test]
fn the_fused_kernel_and_the_formulas_agree_where_every_row_is_looked_up() -> Outcome {
    for rule in [Rule::Sgd, Rule::Adagrad, Rule::RowwiseAdagrad, Rule::RowwiseAdam] {
        for (decay, amount) in [(Decay::L2, 0.0), (Decay::L2, 0.3), (Decay::Decoupled, 0.3)] {
            let trained = |fused: bool| {
                let mut graph = Graph::new();
                let table =
                    graph.variable("table", DType::F32, &[4, 5], Init::values(&singles(&noise(20, 0))))?;
                let indices = graph.constant(DType::I64, &[2, 3], Init::values(&[0i64, 1, 1, 3, 2, 0]))?;
                let (sums, means) = (
                    graph.look_up(table, indices, None, Pooling::Sum, None)?,
                    graph.look_up(table, indices, None, Pooling::Mean, None)?,
                );
                let loss = graph.squared_loss(sums, means)?;
                let gradient = graph.gradients(loss, &[table])?[0];
                let gradient = if fused { gradient } else { graph.multiply(gradient, 1.0)? };
                let step =
                    graph.descend(table, gradient, &Optimizer::new(rule, 0.1).weight_decay(decay, amount))?;
                graph.program("train", Program::repeat(4, step))?;
                let (mut engine, mut values) = (start(&graph)?, [0f32; 20]);
                let used = kernels(engine.executable(), "train").join("\n");
                assert_eq!((used.contains("fused look-up"), used.contains("scatter")), (fused, !fused));
                engine.run("train", &mut [])?;
                engine.get("table", &mut values).map(|()| values.map(f64::from))
            };
            assert_close(&trained(true)?, &trained(false)?, 1e-5, (rule, decay));
        }
    }
    Ok(())
}

#[test]
fn a_half_table_trains_in_memory_that_follows_the_batch_and_a_failed_step_changes_nothing() -> Outcome {
    let mut graph = Graph::new();
    let (table, bias) = (
        graph.variable("table", DType::F16, &[100_000, 8], Init::uniform(0.1, 0))?,
        graph.variable("bias", DType::F32, &[], Init::ZEROS)?,
    );
    let (indices, targets) =
        (graph.input("indices", DType::I32, &[2, 1])?, graph.input("targets", DType::F32, &[2])?);
    let rows = graph.look_up(table, indices, None, Pooling::Sum, None)?;
    let sums = graph.sum(rows, 1)?;
    let predicted = graph.add(sums, bias)?;
    let loss = graph.squared_loss(predicted, targets)?;
    assert_refused(
        graph.minimize(loss, &[table], &Optimizer::new(Rule::Adam, 0.1)),
        "a 16-bit variable needs",
    );
    let step = graph
        .minimize(loss, &[bias, table], &Optimizer::new(Rule::RowwiseAdagrad, 0.1))?
        .and(graph.read("loss", loss)?);
    graph.program("train", Program::repeat(50, step))?;

    let (mut engine, mut losses, mut bias) = (start(&graph)?, [0f32; 50], [1f32]);
    assert!(engine.executable().describe()["memory"]["temporaries"].as_u64() < Some(1000));
    assert_refused(
        engine.run(
            "train",
            &mut [Binding::input("indices", &[7, -1]), Binding::input("targets", &[1f32, 2.0])],
        ),
        "indices[1] is -1",
    );
    assert_refused(
        engine.run(
            "train",
            &mut [Binding::input("indices", &[7, 9]), Binding::input("targets", &[1.0, f32::NAN])],
        ),
        "NaN",
    );
    engine.get("bias", &mut bias)?;
    assert_eq!(bias, [0.0]);
    engine.run(
        "train",
        &mut [
            Binding::input("indices", &[7, 9]),
            Binding::input("targets", &[1f32, -2.0]),
            Binding::output("loss", &mut losses),
        ],
    )?;
    assert!(losses[0] > 1.0 && losses[49] < 1e-4, "{losses:?}");
    Ok(())
}

/// The bytes of every variable on every replica.
fn snapshot(engine: &Engine<'_>) -> Result<Vec<Vec<u64>>, Error> {
    let mut all = Vec::new();
    for name in engine.executable().variables() {
        let (dtype, shape) = engine.executable().variable(name)?;
        let len = engine.replicas() * shape.iter().product::<usize>() * dtype.bytes();
        let mut words = vec![0u64; len.div_ceil(8)];
        engine.get_bytes(name, dtype, &mut bytemuck::cast_slice_mut(&mut words)[..len])?;
        all.push(words);
    }
    Ok(all)
}

/// One step on two dense variables and two tables. Each replica's input `slopes` has a gradient for each of the four.
fn four_updates(rule: Rule) -> Result<Graph, Error> {
    let mut graph = Graph::new();
    let slopes = graph.input("slopes", DType::F32, &[4])?;
    let lr = graph.input("lr", DType::F32, &[])?;
    let row = graph.constant(DType::I32, &[1], Init::ZEROS)?;
    let mut variables = Vec::new();
    let mut values = Vec::new();
    for name in ["v", "w", "first table", "second table"] {
        let variable = graph.variable(name, DType::F32, &[1, 1], Init::fill(1.0))?;
        variables.push(variable);
        if name.ends_with("table") {
            values.push(graph.look_up(variable, row, None, Pooling::None, None)?);
        } else {
            values.push(variable);
        }
    }
    let values = graph.concatenate(&values, 1)?;
    let loss = graph.matmul(values, slopes)?;
    let step = graph.minimize(loss, &variables, &Optimizer::new(rule, lr))?;
    graph.program("step", step)?;
    graph.per_replica("slopes")?;
    Ok(graph)
}

#[test]
fn a_step_that_is_not_finite_anywhere_changes_nothing_on_any_replica() -> Outcome {
    for rule in [Rule::Sgd, Rule::Adagrad, Rule::Adam, Rule::RowwiseAdagrad, Rule::RowwiseAdam] {
        for (replicas, optimize) in [(1, true), (3, true), (2, false)] {
            let executable = Compiler::new().optimize(optimize).compile(&four_updates(rule)?)?;
            let mut engine = Engine::new(&executable, &Model::new(replicas).threads(1))?;
            let step = |engine: &mut Engine<'_>, slopes: &[f32], lr: f32| {
                engine.run("step", &mut [Binding::input("slopes", slopes), Binding::input_scalar("lr", &lr)])
            };
            let sound = vec![0.5; 4 * replicas];
            step(&mut engine, &sound, 10.0)?;
            let before = snapshot(&engine)?;

            for position in 0..sound.len() {
                for slope in [f32::NAN, f32::NEG_INFINITY, f32::MAX] {
                    let mut slopes = sound.clone();
                    slopes[position] = slope;
                    let error = step(&mut engine, &slopes, 10.0).unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::Untrustworthy, "{error}");
                    assert_eq!(snapshot(&engine)?, before, "{rule:?}: {slope} at {position}");
                }
            }
            assert_refused(
                step(&mut engine, &sound, f32::NAN),
                "\"v\" cannot take a step: its learning rate",
            );
            assert_eq!(snapshot(&engine)?, before);
            step(&mut engine, &sound, 10.0)?;
            assert_ne!(snapshot(&engine)?, before);
        }
    }
    Ok(())
}

#[test]
fn two_steps_of_one_rule_on_a_variable_share_its_state() -> Outcome {
    let after = |programs: [&str; 2]| {
        let mut graph = Graph::new();
        let variable = graph.variable("w", DType::F64, &[5], Init::values(&noise(5, 0)))?;
        for name in ["first", "second"] {
            let gradient = graph.exp(variable)?;
            let step = graph.descend(variable, gradient, &Optimizer::new(Rule::Adam, 0.5))?;
            graph.program(name, step)?;
        }
        let mut engine = start(&graph)?;
        for name in programs {
            engine.run(name, &mut [])?;
        }
        let mut found = [0.0; 5];
        engine.get("w", &mut found)?;
        Ok::<_, Error>(found)
    };
    assert_eq!(after(["first", "second"])?, after(["first", "first"])?);
    Ok(())
}
