//! `solve` and `demo`.

use std::fs;

use crate::support::*;

#[test]
fn a_system_goes_from_files_to_a_file_in_each_format() {
    let folder = folder();
    for (b, name) in [("b.txt", "x.npy"), ("b.txt", "x.mtx"), ("row.txt", "x.csv.gz")] {
        let report =
            json(run(&folder, &format!("solve a.csv {b} -o {name} --json --precision i16 --threads 3")));
        let x = halfstep::io::read_matrix(folder.path().join(name)).unwrap().matrix;
        assert!((x[(0, 0)] - 1.0).abs() < 1e-14 && (x[(1, 0)] - 2.0).abs() < 1e-14);
        assert!(report["n"] == 2 && report["threads"] == 3 && report["precision"] == "i16", "{report}");
        assert!(report["factorization"] == "lu" && report["attempts"][0]["outcome"] == "solved", "{report}");
        assert!(
            ["iterations", "backward_error", "rcond", "seconds"]
                .iter()
                .all(|field| report[field].is_number())
        );
    }
}

#[test]
fn either_side_may_be_complex() {
    let folder = folder();
    fs::write(folder.path().join("b.csv"), "5.5+11j,13+26j\n").unwrap();
    for (system, factorization, expected) in [
        ("a.csv b.csv", "lu", [1.0, 2.0, 2.0, 4.0]),
        ("complex.mtx b.txt", "cholesky", [11.0 / 3.0, 13.0 / 3.0, 26.0 / 3.0, -5.5 / 3.0]),
        ("complex.mtx --device model --replicas 2 --block 1", "cholesky", [1.0, 0.0, 1.0, 0.0]),
    ] {
        for name in ["x.npy", "x.mtx", "x.csv", "x.txt"] {
            assert_eq!(
                json(run(&folder, &format!("solve {system} -o {name} --json")))["factorization"],
                factorization
            );
            let x = halfstep::io::read_matrix(folder.path().join(name)).unwrap().matrix;
            assert!(
                x.is_complex() && x.values().iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-13),
                "{x:?}"
            );
        }
    }
    assert_eq!(run(&folder, "solve complex.mtx --compile-only --save-exe exe").code, 0);
    assert!(run(&folder, "solve a.csv --load-exe exe").err.contains("c128"));
    assert_eq!(
        run(&folder, "run exe --program factor solve --input a=complex.mtx --input b=b.txt --output x=x.npy")
            .code,
        0
    );
    assert!(
        (halfstep::io::read_matrix(folder.path().join("x.npy")).unwrap().matrix.entry(0, 0).im - 13.0 / 3.0)
            .abs()
            < 1e-13
    );
}

#[test]
fn the_report_for_people_shows_a_small_x() {
    let Run { code, out, err } = run(&folder(), "solve a.csv b.txt");
    assert_eq!((code, err.as_str()), (0, ""));
    for label in ["precision", "iterations", "backward error", "condition", "time", "rate", "x  "] {
        assert!(out.lines().any(|line| line.starts_with(label)), "{out}");
    }
}

#[test]
fn without_b_the_forward_error_is_reported() {
    let run = run(&folder(), "solve a.csv --json");
    assert!(run.err.contains("b = A·ones"));
    assert!(json(run)["forward_error"].as_f64().unwrap() < 1e-14);
}

#[test]
fn a_failure_has_its_code_and_message_and_leaves_the_old_file() {
    let folder = folder();
    let old = folder.path().join("x.csv");
    fs::write(&old, "old").unwrap();
    let files = fs::read_dir(&folder).unwrap().count();
    for (arguments, code, message) in [
        ("singular.csv", 3, "singular.csv: the matrix is singular"),
        ("singular.csv --precision i16 --no-fallback", 3, "i16 LU factors"),
        ("typo.csv", 2, "5o"),
        ("wide.csv", 2, "2 x 3"),
        ("a.csv long.txt", 2, "long.txt: b must have 2 rows"),
        ("a.csv --assume positive-definite", 3, "not symmetric in row 2"),
        ("a.csv --assume upper", 2, "choose auto, general"),
        ("huge.mtx", 2, "648000000000000 bytes"),
        ("missing.npy", 2, "missing.npy"),
        ("a.csv --precision f8", 2, "choose auto, i16"),
        ("a.csv --isa neon", 2, "neon"),
        ("a.csv --threads 0", 2, "threads"),
        ("a.csv --block 0", 2, "block"),
    ] {
        let run = run(&folder, &format!("solve -o x.csv --json {arguments}"));
        assert!(
            run.code == code && run.err.contains(message) && run.out.is_empty(),
            "{arguments}: {}",
            run.err
        );
    }
    assert_eq!(
        (fs::read_to_string(old).unwrap().as_str(), fs::read_dir(&folder).unwrap().count()),
        ("old", files)
    );
}

#[test]
fn the_output_path_is_checked_before_any_input() {
    let run = run(&folder(), "solve typo.csv -o nowhere/x.npy");
    assert!(run.code == 2 && run.err.contains("nowhere"), "{}", run.err);
}

#[test]
fn force_turns_singular_into_a_warning() {
    let run = run(&folder(), "solve singular.csv --force --json");
    assert!(run.err.contains("warning: the matrix is singular"), "{}", run.err);
    assert_eq!(json(run)["verified"], false);
}

#[test]
fn the_demo_comes_near_the_published_value() {
    let folder = folder();
    let report = json(run_with(&folder, "demo --panels 8 --json", &[("HALFSTEP_ISA", "portable")]));
    assert!(report["n"] == 384 && report["isa"] == "portable");
    assert!((report["capacitance"].as_f64().unwrap() - 0.660678).abs() < 4e-3);
    assert!(run(&folder, "demo --panels 2").out.contains("0.660678"));
    assert_eq!(run(&folder, "demo --panels 4000000000").code, 2);
}

#[test]
fn exactly_the_generated_kernels_are_dumped() {
    let folder = folder();
    let line = "demo --panels 5 --precision i16 --json";
    let generates = json(run_with(&folder, line, &[("HALFSTEP_DUMP_KERNELS", "dump")]))["isa"] != "portable";
    let files = fs::read_dir(folder.path().join("dump")).into_iter().flatten();
    let text: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let marks = ["vpmaddwd", "vpdpwssd", "tdpbuud", ".inst"];
    assert_eq!(marks.iter().any(|mark| text.contains(mark)), generates);
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let folder = folder();
    let (help, script) = (run(&folder, "--help").out, run(&folder, "completions fish").out);
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help").collect();
    assert!(commands.len() >= 9, "{help}");
    for name in commands {
        assert!(
            run(&folder, &format!("{name} --help")).out.contains(&format!("\n  halfstep {name} ")),
            "{name}"
        );
        assert!(script.contains(&format!("-a \"{name}\"")), "{name}");
    }
}
