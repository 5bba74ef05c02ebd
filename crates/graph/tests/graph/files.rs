//! The executable's file, also with a plan that was changed behind a sound checksum.

use halfstep_dense::Solver;
use halfstep_graph::{
    Binding, Compiler, DType, Engine, Error, Executable, Graph, Init, Model, Optimizer, Pooling, Program,
    Rule, Step,
};
use halfstep_io::tensors::{self, Kind, Tensor};
use halfstep_kernels::Isa;
use serde_json::{Value, json};

use crate::support::{Impatient, Outcome, assert_refused};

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
    Compiler::new().isa(Isa::Portable).compile(&graph)
}

#[test]
fn a_loaded_executable_is_the_saved_one() -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let saved = everything()?;
    saved.save(&file)?;
    let loaded = Executable::load(&file)?;
    let [before, after] = [&saved, &loaded].map(|executable| {
        let mut engine = Engine::new(executable, &Model::new(2))?;
        engine.run("all", &mut [])?;
        engine.bytes("table").map(|bytes| bytes.to_vec())
    });
    assert_eq!((saved.describe(), before?), (loaded.describe(), after?));
    assert!(loaded.dot().contains(r#"[label="w \"&amp;\\"]"#));

    tensors::save(&file, Kind { version: 9, ..Executable::KIND }, String::new(), Vec::new())?;
    assert_refused(Executable::load(&file), "format version 9, and this halfstep reads version");
    Ok(())
}

#[test]
fn control_characters_in_names_are_never_shown() -> Outcome {
    const NAME: &str = "a\u{1b}[2J\u{7f}\u{9b}\r";
    let mut graph = Graph::new();
    let w = graph.variable(NAME, DType::F32, &[], Init::ZEROS)?;
    let gradient = graph.input(NAME, DType::F32, &[])?;
    let step = graph.descend(w, gradient, &Optimizer::new(Rule::Adam, 0.1))?.and(graph.read(NAME, w)?);
    graph.program(NAME, step.clone())?;
    graph.factors(NAME, 1, &Solver::new())?;
    graph.note(NAME, NAME);
    let executable = Compiler::new().compile(&graph)?;
    let mut engine = Engine::new(&executable, &Model::new(1))?;
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    tensors::save(&file, Executable::KIND, json!({"isa": NAME}).to_string(), Vec::new())?;

    let errors = [
        graph.program(NAME, Step::default()).err(),
        graph.program("twice", step.clone().and(step)).err(),
        graph.per_replica("unknown").err(),
        engine.run("unknown", &mut []).err(),
        engine.run(NAME, &mut []).err(),
        engine.run(NAME, &mut [Binding::input("unknown", &[0f32])]).err(),
        engine.run(NAME, &mut [Binding::input(NAME, &[0f64])]).err(),
        engine.run(NAME, &mut [Binding::input(NAME, &[f32::NAN])]).err(),
        engine.set("unknown", &[0f32]).err(),
        engine.report("unknown").err(),
        engine.report(NAME).err(),
        Executable::load(&file).err(),
    ];
    let messages = errors.map(|error| error.unwrap().to_string());
    let description = executable.describe();
    let others = [description.to_string(), executable.dot().replace('\n', " "), format!("{executable:?}")];
    for text in messages.iter().chain(&others) {
        assert!(text.contains("[2J") && !text.contains(char::is_control), "{text:?}");
    }
    assert_eq!(description["programs"][0], r"a\u{1b}[2J\u{7f}\u{9b}\r");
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

#[test]
fn only_a_dense_update_needs_the_second_version_and_damage_is_named_in_both() -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let mut plain = Graph::new();
    plain.variable("stored", DType::I32, &[1], Init::values(&[1]))?;
    let plain = Compiler::new().isa(Isa::Portable).compile(&plain)?;
    for (executable, version) in [(plain, 1), (everything()?, 2)] {
        executable.save(&file)?;
        tensors::load(&file, Kind { version, ..Executable::KIND })?;
        assert_eq!(Executable::load(&file)?.describe()["format_version"], version);

        let mut bytes = std::fs::read(&file).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        std::fs::write(&file, bytes).unwrap();
        assert_refused(Executable::load(&file), "checksum does not match");
    }
    Ok(())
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
    let (text, stored) = tensors::load_since(&path, Executable::KIND, 1)?;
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
                // A change can make a repeat endless.
                Engine::new(&executable, &Model::new(1).threads(1))?.run_observed(
                    "all",
                    &mut [],
                    &Impatient::after(200),
                )
            });
            counts[usize::from(ran.is_ok())] += 1;
        }
    }
    assert!(counts[0] > 2000 && counts[1] > 200, "{counts:?}");
    Ok(())
}
