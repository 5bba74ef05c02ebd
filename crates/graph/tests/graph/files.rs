//! The executable's file, also with a plan that was changed behind a sound checksum.

use std::sync::atomic::{AtomicUsize, Ordering};

use halfstep_dense::{Observer, Solver};
use halfstep_graph::{
    Compiler, DType, Engine, Error, Executable, Graph, Init, Model, Optimizer, Pooling, Program, Rule,
};
use halfstep_io::tensors::{self, Kind, Tensor};
use serde_json::{Value, json};

use crate::support::{Outcome, assert_refused};

/// It has every kind of instruction, and needs no input.
fn everything() -> Result<Executable, Error> {
    let mut graph = Graph::new();
    let (table, w) = (
        graph.variable("table", DType::Bf16, &[4, 3], Init::uniform(1.0, 0))?,
        graph.variable("w \"&\\", DType::F32, &[3, 3], Init::uniform(1.0, 1))?,
    );
    let indices = graph.constant(DType::I32, &[3, 2], Init::values(&[0, 1, 2, 2, 1, 0]))?;
    let weights = graph.slice(w, 1, 0..2)?;
    let (first, second) = (
        graph.look_up(table, indices, Some(weights), Pooling::Sum, Some(3))?,
        graph.look_up(w, indices, None, Pooling::Mean, None)?,
    );
    let product = graph.matmul(first, second)?;
    let (bounded, count) = (graph.maximum(product, f64::NEG_INFINITY)?, graph.replicas(DType::F32)?);
    let (loss, scaled) = (graph.squared_loss(bounded, w)?, graph.multiply(w, count)?);
    let train = graph.minimize(loss, &[table, w], &Optimizer::new(Rule::RowwiseAdam, 0.01))?;
    let (shared, factors) = (graph.all_reduce(scaled)?, graph.factors("f", 3, &Solver::new())?);
    let a = graph.cast(shared, DType::F64)?;
    let (factor, x) = (graph.factor(factors, a)?, graph.solve(factors, a)?);
    let read = graph.read("x", x)?;
    graph.program("all", Program::repeat(2, train).then(factor).then(read))?;
    Compiler::new().compile(&graph)
}

#[test]
fn a_loaded_executable_is_the_saved_one() -> Outcome {
    let (file, saved) = (tempfile::NamedTempFile::new().unwrap(), everything()?);
    saved.save(file.path())?;
    let loaded = Executable::load(file.path())?;
    let [before, after] = [&saved, &loaded].map(|executable| {
        let mut engine = Engine::new(executable, &Model::new(2))?;
        engine.run("all", &mut [])?;
        engine.bytes("table").map(|bytes| bytes.to_vec())
    });
    assert_eq!((saved.describe(), before?), (loaded.describe(), after?));
    assert!(loaded.dot().contains(r#"[label="w \"&amp;\\"]"#));

    tensors::save(file.path(), Kind { version: 9, ..Executable::KIND }, String::new(), Vec::new())?;
    assert_refused(Executable::load(file.path()), "format version 9, and this halfstep reads version 1");
    Ok(())
}

/// The JSON pointer of every value.
fn pointers(value: &Value, path: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| pointers(item, format!("{path}/{index}"), all))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| pointers(field, format!("{path}/{name}"), all))
        }
        _ => {}
    }
    all.push(path);
}

/// Ends a repeat that a change has made endless.
struct Impatient(AtomicUsize);

impl Observer for Impatient {
    fn is_cancelled(&self) -> bool {
        self.0.fetch_add(1, Ordering::Relaxed) > 200
    }
}

#[test]
fn a_changed_plan_is_refused_or_runs_without_a_panic() -> Outcome {
    let folder = tempfile::tempdir_in(if std::path::Path::new("/dev/shm").is_dir() {
        "/dev/shm".into()
    } else {
        std::env::temp_dir()
    })
    .unwrap();
    let path = folder.path().join("exe");
    everything()?.save(&path)?;
    let (text, stored) = tensors::load(&path, Executable::KIND)?;
    let (plan, mut all, mut counts) = (serde_json::from_str::<Value>(&text).unwrap(), Vec::new(), [0; 2]);
    pointers(&plan, String::new(), &mut all);
    for pointer in all {
        let changes = match plan.pointer(&pointer).unwrap() {
            Value::Number(number) => number.as_u64().map_or(vec![json!(-1e300)], |n| {
                [0, n.wrapping_add(1), n.wrapping_sub(1), n.wrapping_add(64), 1 << 47].map(Value::from).into()
            }),
            Value::Bool(flag) => vec![json!(!flag)],
            Value::String(_) => ["f64", "f16", "i32", "copy", "own", "input"].map(Value::from).into(),
            Value::Array(items) if !items.is_empty() => vec![
                items[1..].into(),
                [&items[..], &items[..1]].concat().into(),
                items.iter().rev().cloned().collect(),
            ],
            Value::Object(fields) if fields.len() == 1 => {
                vec![json!({"variable": 1}), json!({"stream": 0}), json!({"temporary": 0})]
            }
            _ => vec![json!(1)],
        };
        for change in changes {
            let mut changed = plan.clone();
            *changed.pointer_mut(&pointer).unwrap() = change;
            let tensors = stored.iter().map(|own| Tensor {
                name: own.name.clone(),
                dtype: own.dtype,
                shape: own.shape.clone(),
                bytes: &own.bytes[..],
            });
            tensors::save(&path, Executable::KIND, changed.to_string(), tensors.collect())?;
            let ran = Executable::load(&path).and_then(|executable| {
                assert!(executable.describe().is_object() && executable.dot().starts_with("digraph"));
                Engine::new(&executable, &Model::new(1).threads(1))?.run_observed(
                    "all",
                    &mut [],
                    &Impatient(0.into()),
                )
            });
            counts[usize::from(ran.is_ok())] += 1;
        }
    }
    assert!(counts[0] > 2000 && counts[1] > 200, "{counts:?}");
    Ok(())
}
