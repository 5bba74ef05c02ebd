use std::fs;

use crate::support::*;

/// The best line through (0, 1), (1, 2) and (2, 6) is 0.5 + 2.5·t.
pub fn folder_with_a_line() -> tempfile::TempDir {
    let folder = folder();
    fs::write(folder.path().join("line.csv"), "one,t\n1,0\n1,1\n1,2\n").unwrap();
    fs::write(folder.path().join("y.txt"), "1 2 6\n").unwrap();
    folder
}

#[track_caller]
pub fn assert_holds(folder: &tempfile::TempDir, file: &str, expected: &[f64]) {
    let x = halfstep::io::read_matrix(folder.path().join(file)).unwrap().matrix;
    assert_eq!(x.values().len(), expected.len());
    assert!(x.values().iter().zip(expected).all(|(x, expected)| (x - expected).abs() < 1e-14), "{x:?}");
}

#[test]
fn it_fits_files_and_reports_the_rank() {
    let folder = folder_with_a_line();
    let fields = json(run(&folder, "lstsq line.csv y.txt -o x.csv --json"));
    assert!(fields["m"] == 3 && fields["n"] == 2 && fields["rank"] == 2 && fields["verified"] == true);
    assert!((fields["residual_norm"].as_f64().unwrap() - 1.5f64.sqrt()).abs() < 1e-14);
    assert_holds(&folder, "x.csv", &[0.5, 2.5]);
    assert_eq!(run(&folder, "lstsq line.csv y.txt -o x.csv --ridge 1").code, 0);
    assert_holds(&folder, "x.csv", &[0.8, 29.0 / 15.0]);

    let dependent = run(&folder, "lstsq singular.csv b.txt");
    assert!(dependent.code == 0 && dependent.err.contains("rank 1") && dependent.out.contains("SVD"));
}

#[test]
fn bad_input_is_named_and_nothing_is_lost() {
    let folder = folder_with_a_line();
    for (line, message) in [
        ("solve line.csv y.txt", "lstsq"),
        ("lstsq line.csv b.txt", "b.txt: b must have 3 rows"),
        ("lstsq line.csv y.txt --ridge -1", "ridge must be finite and not negative"),
        ("lstsq line.csv y.txt --compile-only", "do not apply"),
        ("lstsq line.csv y.txt --device model", "do not apply"),
        ("lstsq line.csv y.txt -o line.csv", "line.csv"),
    ] {
        let done = run(&folder, line);
        assert!(done.code == 2 && done.err.contains(message), "{line}: {}", done.err);
    }
    assert_holds(&folder, "line.csv", &[1.0, 0.0, 1.0, 1.0, 1.0, 2.0]);
}
