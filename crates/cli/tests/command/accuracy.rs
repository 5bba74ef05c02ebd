//! `--accuracy`, and what the report says of the error and the panels.

use std::fmt::Write;
use std::fs;

use crate::support::*;

/// Hilbert's matrix of order 8 in integers, so that b = A·ones is exact.
fn scaled_hilbert() -> String {
    let mut text = String::new();
    for row in 0..8 {
        let entries: Vec<_> = (0..8).map(|column| (360_360 / (row + column + 1)).to_string()).collect();
        writeln!(text, "{}", entries.join(",")).unwrap();
    }
    text
}

#[test]
fn full_accuracy_gives_the_last_bit_and_says_so() {
    let folder = folder();
    fs::write(folder.path().join("hilbert.csv"), scaled_hilbert()).unwrap();
    let report = json(run(&folder, "solve hilbert.csv --accuracy full --json"));
    assert!(report["forward_error"].as_f64().unwrap() <= f64::EPSILON, "{report}");
    assert!(report["error_estimate"].as_f64().unwrap() <= 2.0 * f64::EPSILON, "{report}");
    assert_eq!(report["panels"]["f64"], 1);

    let text = run(&folder, "demo --panels 4 --accuracy full --precision f32").out;
    assert!(text.contains("error estimate  ") && text.contains("panels          2 in f32"), "{text}");

    let refused = run(&folder, "solve a.csv --accuracy best");
    assert!(refused.code == 2 && refused.err.contains("choose standard or full"), "{}", refused.err);
}

#[test]
fn an_executable_keeps_its_accuracy_in_the_oldest_format_that_can() {
    let folder = folder();
    for (accuracy, other, version) in [("standard", "full", 1), ("full", "standard", 3)] {
        let compiled = run(
            &folder,
            &format!("solve a.csv --accuracy {accuracy} --isa portable --compile-only --save-exe exe"),
        );
        assert_eq!(compiled.code, 0, "{}", compiled.err);
        assert_eq!(json(run(&folder, "inspect exe --json"))["format_version"], version);
        assert_eq!(run(&folder, &format!("solve a.csv --load-exe exe --accuracy {accuracy}")).code, 0);
        let refused = run(&folder, &format!("solve a.csv --load-exe exe --accuracy {other}"));
        assert!(refused.code == 2 && refused.err.contains("--accuracy"), "{}", refused.err);
    }
}
