use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// A folder with a regular system whose solution is (1, 2), and some faulty files.
pub fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("a.csv", "1.5,2\n3,5\n"),
        ("b.txt", "5.5\n13\n"),
        ("row.txt", "5.5 13\n"),
        ("long.txt", "1\n2\n3\n"),
        ("singular.csv", "1,2\n2,4\n"),
        ("typo.csv", "1,2\n3,5o\n"),
        ("wide.csv", "1,2,3\n4,5,6\n"),
        ("complex.mtx", "%%MatrixMarket matrix array complex hermitian\n2 2\n2 0\n0 1\n2 0\n"),
        ("huge.mtx", "%%MatrixMarket matrix coordinate real general\n9000000 9000000 1\n1 1 1\n"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

pub const HALFSTEP: &str = env!("CARGO_BIN_EXE_halfstep");

pub fn run_with(folder: &TempDir, line: &str, environment: &[(&str, &str)]) -> Run {
    finish(
        Command::new(HALFSTEP)
            .args(line.split(' '))
            .current_dir(folder)
            .env_remove("HALFSTEP_ISA")
            .envs(environment.iter().copied()),
    )
}

pub fn finish(command: &mut Command) -> Run {
    let (output, text) = (command.output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

pub fn run(folder: &TempDir, line: &str) -> Run {
    run_with(folder, line, &[])
}

pub fn json(run: Run) -> Value {
    assert_eq!(run.code, 0, "{}", run.err);
    serde_json::from_str(&run.out).unwrap()
}
