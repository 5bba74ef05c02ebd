//! Users' text neither commands the terminal nor forges a line.

use std::fs;

use halfstep::graph::{Compiler, DType, Graph};
use halfstep_io::is_control;

use crate::support::*;

/// It has an escape code, a carriage return, an 8-bit control, an override of direction and a newline.
const NAME: &str = "n\x1b[2J\r\u{9b}\u{202e}\nforged";

/// A folder with an executable whose program and streams have the name, and a matrix that draws a note.
fn folder_with_names() -> tempfile::TempDir {
    let folder = folder();
    let mut graph = Graph::new();
    let input = graph.input(NAME, DType::F64, &[2]).unwrap();
    let step = graph.read(NAME, input).unwrap();
    graph.program(NAME, step).unwrap();
    Compiler::new().compile(&graph).unwrap().save(folder.path().join("exe")).unwrap();
    fs::write(folder.path().join(NAME), "p,q\n1,2\n3,5\n").unwrap();
    folder
}

#[test]
fn names_are_shown_with_their_control_characters_spelled_out() {
    let folder = folder_with_names();
    for (line, code) in [
        ("solve missing@", 2),
        ("solve @", 0),
        ("solve a.csv -o @/x.csv", 2),
        ("solve a.csv --trace @", 2),
        ("solve a.csv --compile-only --save-exe new@", 0),
        ("solve a.csv --compile-only --save-exe new@ --json", 0),
        ("solve a.csv --precision @", 2),
        ("solve a.csv --device @", 2),
        ("solve a.csv --@", 2),
        ("@", 2),
        ("train @ -o model", 2),
        ("predict @ a.csv", 2),
        ("inspect @", 2),
        ("inspect exe", 0),
        ("inspect exe --json", 0),
        ("inspect exe --dot", 0),
        ("run exe --program other", 2),
        ("run exe --program @", 2),
        ("run exe --program @ --input @=b.txt --log-level trace", 0),
    ] {
        let done = run(&folder, &line.replace('@', NAME));
        let shown = done.out + &done.err;
        assert!(done.code == code && shown.contains("forged"), "{line}: {} {shown:?}", done.code);
        for shown in shown.split('\n') {
            assert!(!shown.contains(is_control) && !shown.starts_with("forged"), "{line}: {shown:?}");
        }
    }
}

#[test]
fn json_gives_a_name_back_as_it_was() {
    let line = format!("solve a.csv --compile-only --save-exe {NAME} --json");
    assert_eq!(json(run(&folder(), &line))["executable"], NAME);
}
