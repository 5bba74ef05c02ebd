//! Steps of optimizers on a table and on dense weights.

use half::f16;
use halfstep_gpu::Restrictions;
use halfstep_graph::{
    Binding, Compiler, Cpu, DType, Device, Engine, Error, Gpu, Graph, Init, Optimizer, Pooling, Rule,
};

use crate::support::*;

const ROWS: usize = 3001;
const DIM: usize = 7;
const BAGS: usize = 12;

/// A table in `f16` under a layer and a bias. Its program `train` gives the `loss`.
fn model<'h>(device: &dyn Device, rule: Rule) -> Result<Engine<'h>, Error> {
    let mut graph = Graph::new();
    let table = graph.variable("table", DType::F16, &[ROWS, DIM], Init::uniform(1.0, 3))?;
    let weights = graph.variable("weights", DType::F32, &[DIM], Init::uniform(1.0, 4))?;
    let bias = graph.variable("bias", DType::F32, &[], Init::ZEROS)?;
    let indices = graph.input("indices", DType::I64, &[BAGS, 3])?;
    let targets = graph.input("targets", DType::F32, &[BAGS])?;
    let pace = graph.input("pace", DType::F32, &[])?;
    let pooled = graph.look_up(table, indices, None, Pooling::Mean, Some(2))?;
    let sums = graph.matmul(pooled, weights)?;
    let predicted = graph.add(sums, bias)?;
    let loss = graph.squared_loss(predicted, targets)?;
    let rate = graph.multiply(pace, 0.1)?;
    let sparse = graph.minimize(loss, &[table], &Optimizer::new(rule, rate))?;
    let dense = graph.minimize(loss, &[weights, bias], &Optimizer::new(Rule::Adam, rate))?;
    let read = graph.read("loss", loss)?;
    graph.program("train", sparse.and(dense).and(read))?;
    Engine::new(&Compiler::new().compile(&graph)?, device)
}

#[derive(Clone)]
struct Batch {
    indices: Vec<i64>,
    targets: Vec<f32>,
    pace: f32,
}

impl Batch {
    fn new(seed: u64) -> Self {
        let rows = [0, 1, 2, 3, 1169, 1170, ROWS as i64 - 1];
        let indices = noise(3 * BAGS, seed).iter().map(|value| rows[(value.abs() * 7.0) as usize]).collect();
        Self { indices, targets: singles(&noise(BAGS, seed + 100)), pace: 1.0 }
    }

    fn train(&self, engine: &mut Engine<'_>) -> Result<f32, Error> {
        let mut loss = f32::NAN;
        let mut bindings = [
            Binding::input("indices", &self.indices),
            Binding::input("targets", &self.targets),
            Binding::input_scalar("pace", &self.pace),
            Binding::output_scalar("loss", &mut loss),
        ];
        engine.run("train", &mut bindings)?;
        Ok(loss)
    }
}

fn all_variables(engine: &Engine<'_>) -> Result<Vec<Vec<u8>>, Error> {
    engine.executable().variables().map(|name| Ok(engine.bytes(name)?.into_owned())).collect()
}

fn check_against_cpu(gpu: &Gpu, rule: Rule) -> Outcome {
    let mut engines = [model(gpu, rule)?, model(&Cpu::new(), rule)?];
    for seed in 0..6 {
        let found = Batch::new(seed).train(&mut engines[0])?;
        let expected = Batch::new(seed).train(&mut engines[1])?;
        assert_close(&[found], &[expected.into()], 1e-3, (rule, seed));
    }
    let mut tables = [vec![f16::ZERO; ROWS * DIM], vec![f16::ZERO; ROWS * DIM]];
    for (engine, table) in engines.iter().zip(&mut tables) {
        engine.get("table", table)?;
        let mut steps = [0.0];
        engine.get("weights.steps", &mut steps)?;
        assert_eq!(steps, [6.0]);
    }
    assert_close(&tables[0], &Vec::from_iter(tables[1].iter().map(|value| value.to_f64())), 2e-3, rule);
    Ok(())
}

#[test]
fn training_follows_the_cpu() -> Outcome {
    check_against_cpu(&Gpu::new(), Rule::RowwiseAdagrad)
}

#[test]
fn a_table_in_parts_trains_on_an_adapter_without_f64() -> Outcome {
    let restrictions = Restrictions { binding_bytes: Some(1 << 15), without_f64: true, ..Default::default() };
    let gpu = Gpu::new().restrictions(restrictions);
    [Rule::Sgd, Rule::Adagrad, Rule::RowwiseAdam]
        .into_iter()
        .try_for_each(|rule| check_against_cpu(&gpu, rule))
}

#[test]
fn a_step_reads_back_only_its_loss_and_its_status_in_one_wait() -> Outcome {
    let mut engine = model(&Gpu::new(), Rule::RowwiseAdam)?;
    let gpu = engine.gpu().unwrap().clone();
    let before = gpu.traffic();
    for seed in 0..5 {
        Batch::new(seed).train(&mut engine)?;
    }
    let after = gpu.traffic();
    assert_eq!(after.downloaded - before.downloaded, 5 * (4 + 4));
    assert_eq!(after.waits - before.waits, 5);
    Ok(())
}

#[test]
fn a_refused_step_gives_the_cpus_message_and_changes_nothing() -> Outcome {
    let mut on_gpu = model(&Gpu::new(), Rule::RowwiseAdam)?;
    let mut on_cpu = model(&Cpu::new(), Rule::RowwiseAdam)?;
    let good = Batch::new(1);
    let with_target =
        |target: f32| Batch { targets: [&[target], &good.targets[1..]].concat(), ..good.clone() };
    let faulty = [
        with_target(f32::NAN),
        with_target(f32::INFINITY),
        // Finite for the dense weights, and too large for the table.
        with_target(1e18),
        Batch { pace: f32::NAN, ..good.clone() },
        Batch { indices: [&good.indices[1..], &[ROWS as i64]].concat(), ..good.clone() },
    ];
    for batch in faulty {
        let before = all_variables(&on_gpu)?;
        let found = batch.train(&mut on_gpu).unwrap_err().to_string();
        let expected = batch.train(&mut on_cpu).unwrap_err().to_string();
        // A value that the message quotes may differ in its last digits.
        let words = |text: &str| text.replace(|symbol: char| symbol.is_ascii_digit(), "");
        assert_eq!(words(&found), words(&expected));
        assert!(all_variables(&on_gpu)? == before, "{found}");
        assert_close(&[good.train(&mut on_gpu)?], &[good.train(&mut on_cpu)?.into()], 1e-3, found);
    }
    Ok(())
}

#[test]
fn a_lost_device_fails_every_later_call() -> Outcome {
    let mut engine = model(&Gpu::new(), Rule::Sgd)?;
    Batch::new(0).train(&mut engine)?;
    engine.gpu().unwrap().lose();
    assert_refused(Batch::new(1).train(&mut engine), "the GPU was lost");
    assert_refused(engine.bytes("table"), "the GPU was lost");
    assert_refused(engine.set("weights", &[0f32; DIM]), "the GPU was lost");
    Ok(())
}
