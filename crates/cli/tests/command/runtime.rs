//! The runtime's flags, `run`, `inspect` and `devices`.

use std::fs;

use halfstep::graph::{Compiler, DType, Graph, Init, Program};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

#[track_caller]
fn assert_refused(folder: &TempDir, line: &str, message: &str) {
    let run = run(folder, line);
    assert!(run.code == 2 && run.err.contains(message), "{line}: {} {}", run.code, run.err);
}

fn fields(folder: &TempDir, line: &str) -> Value {
    json(run(folder, &format!("{line} --json")))
}

fn text(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn a_loaded_executable_brings_its_options_and_refuses_others() {
    let folder = folder();
    fields(&folder, "solve a.csv row.txt -o x.csv --precision f32 --compile-only --save-exe exe");
    assert!(!folder.path().join("x.csv").exists());
    assert_eq!(
        fields(&folder, "solve a.csv b.txt --load-exe exe --defer-attach --block 64")["precision"],
        "f32"
    );
    for (flags, message) in [
        ("b.txt --precision auto", "--precision is auto, but the executable was compiled with f32"),
        ("b.txt --block 8", "--block is 8, but the executable was compiled with 64"),
        ("b.txt --no-fallback", "without --no-fallback"),
        ("b.txt --force", "without --force"),
        ("b.txt --tune", "without --tune"),
        ("wide.csv", "n = 2 with 3 columns in B, but the executable was compiled with n = 2 with 1 column"),
        ("b.txt --replicas 2", "--device model"),
    ] {
        assert_refused(&folder, &format!("solve a.csv --load-exe exe {flags}"), message);
    }
    assert_eq!(fields(&folder, "solve a.csv --load-exe exe --device model --replicas 2")["isa"], "portable");
    assert_refused(&folder, "solve a.csv --load-exe a.csv", "halfstep did not write it");
}

#[test]
fn compiling_needs_only_shapes_and_no_such_cpu() {
    let folder = folder();
    fields(&folder, "solve huge.mtx --compile-only --isa avx512 --save-exe exe");
    let said = fields(&folder, "inspect exe");
    assert_eq!(
        (&said["isa"], &said["streams"][0]["shape"]),
        (&json!("avx512"), &json!([9_000_000, 9_000_000]))
    );
    assert_refused(&folder, "solve a.csv --load-exe exe --isa avx2 --defer-attach", "compiled with avx512");
    assert!(run(&folder, "inspect exe --dot").out.contains("factor and solve (auto, block 256)"));
}

#[test]
fn run_connects_files_to_streams_and_variables() {
    let (folder, mut graph) = (folder(), Graph::new());
    let (x, total) = (
        graph.input("x", DType::I32, &[2]).unwrap(),
        graph.variable("total", DType::F32, &[2], Init::ZEROS).unwrap(),
    );
    let sum = graph.cast(x, DType::F32).and_then(|x| graph.add(total, x)).unwrap();
    let step = graph.assign(total, sum).unwrap().and(graph.read("sums", sum).unwrap());
    graph.program("add", Program::repeat(2, step)).unwrap();
    Compiler::new().compile(&graph).unwrap().save(folder.path().join("exe")).unwrap();

    fields(
        &folder,
        "run exe --program add --input x=singular.csv --input total=b.txt \
         --output sums=sums.csv --output total=total.csv",
    );
    assert_eq!(
        (text(&folder, "sums.csv"), text(&folder, "total.csv")),
        ("6.5,15.0\n8.5,19.0\n".into(), "8.5\n19.0\n".into())
    );
    for (flags, message) in [
        ("--program ad", "there are: add"),
        ("--program add", "needs --input x=FILE"),
        ("--program add --input x=a.csv", "1.5 does not fit \"x\", which is i32"),
        ("--program add --input x=wide.csv", "the shape [2, 3], but \"x\" has [2]"),
        ("--program add --input x=singular.csv --output y=y.csv", "no output stream named \"y\""),
    ] {
        assert_refused(&folder, &format!("run exe {flags}"), message);
    }
    assert_refused(&folder, "solve a.csv --load-exe exe", "not compiled by solve");
}

#[test]
fn run_refuses_an_input_whose_steps_come_before_its_replicas() {
    let folder = folder();
    let mut graph = Graph::new();
    let x = graph.input("x", DType::F64, &[]).unwrap();
    let step = graph.read("y", x).unwrap();
    graph.per_replica("x").unwrap();
    graph.program("copy", Program::repeat(3, step)).unwrap();
    Compiler::new().compile(&graph).unwrap().save(folder.path().join("exe")).unwrap();
    fs::write(folder.path().join("tall.csv"), "1,4\n2,5\n3,6\n").unwrap();
    fs::write(folder.path().join("flat.csv"), "1\n2\n3\n4\n5\n6\n").unwrap();

    let line = "run exe --program copy --device model --replicas 2 --output y=y.csv --input";
    assert_refused(&folder, &format!("{line} x=tall.csv"), "is for the 2 replicas");
    for file in ["wide.csv", "flat.csv"] {
        fields(&folder, &format!("{line} x={file}"));
        assert_eq!(text(&folder, "y.csv"), "1.0\n2.0\n3.0\n");
    }
}

#[test]
fn a_trace_has_each_stage_even_after_a_failure() {
    let folder = folder();
    assert_eq!(run(&folder, "solve singular.csv --trace trace.json").code, 3);
    let events: Vec<Value> = serde_json::from_str(&text(&folder, "trace.json")).unwrap();
    let names: Vec<_> =
        events.iter().filter(|event| event["ph"] == "B").map(|event| &event["name"]).collect();
    assert_eq!(names, ["attach", "build", "compile", "prepare", "execute", "program", "factor and solve"]);
    assert_refused(&folder, "solve a.csv --trace missing/trace.json", "missing");
}

#[test]
#[cfg(target_os = "linux")]
fn exclusive_cores_are_held_until_their_process_dies() {
    use std::process::{Command, Stdio};

    let folder = folder();
    let locks = [("HALFSTEP_LOCKS", folder.path().to_str().unwrap())];
    let held = || {
        serde_json::from_str::<Value>(&run_with(&folder, "devices --json", &locks).out).unwrap()["devices"][0]
            ["held"]
            .take()
    };
    // It attaches, and then waits for its matrix.
    let mut command = Command::new(env!("CARGO_BIN_EXE_halfstep"));
    command.args(["solve", "/dev/stdin", "--exclusive"]).envs(locks).stdin(Stdio::piped());
    let mut holder = command.spawn().unwrap();
    while held() == json!([]) {
        assert!(holder.try_wait().unwrap().is_none());
    }
    let busy = run_with(&folder, "solve a.csv --exclusive", &locks);
    holder.kill().and_then(|()| holder.wait()).unwrap();
    assert!(busy.code == 1 && busy.err.contains("is free"), "{}", busy.err);
    assert_eq!((held(), run_with(&folder, "solve a.csv --exclusive", &locks).code), (json!([]), 0));
}
