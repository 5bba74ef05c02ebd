//! No run destroys a file that it was not asked to replace.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use halfstep_models::generate::World;
use tempfile::TempDir;

use crate::support::*;

/// The files of a folder. A dangling link has no content.
fn contents(folder: &TempDir) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

fn write_dat(folder: &TempDir, name: &str, output: &str) {
    let text = format!("a\nb\n{output}\n8\n1\n40\n1\n16\n0\n1\n1\n1\n16.0\n");
    fs::write(folder.path().join(name), text).unwrap();
}

#[test]
fn a_run_that_would_lose_a_file_is_refused_and_changes_nothing() {
    let folder = folder();
    let path = |name: &str| folder.path().join(name);
    World::new(0).write(File::create(path("rows.csv")).unwrap(), 300).unwrap();
    json(run(&folder, "train rows.csv -o model --epochs 1 --json"));
    json(run(&folder, "solve a.csv b.txt --save-exe exe --trace trace --json"));
    fs::copy(path("rows.csv"), path("m.checkpoint")).unwrap();
    fs::hard_link(path("rows.csv"), path("hard")).unwrap();
    symlink("x.csv", path("dangling")).unwrap();
    write_dat(&folder, "HPL.dat", "HPL.out");
    write_dat(&folder, "itself.dat", "./itself.dat");
    let before = contents(&folder);

    let inputs = "run exe --program factor_and_solve --input a=a.csv --input b=b.txt";
    for (line, message) in [
        ("solve --trace a.csv b.txt", "a.csv, which is not a trace"),
        ("solve --save-exe a.csv b.txt", "a.csv, which is not an executable"),
        ("solve a.csv --trace exe", "not a trace"),
        ("demo --panels 2 --save-exe model", "not an executable"),
        ("devices --trace model", "not a trace"),
        ("solve a.csv b.txt --trace ./b.txt", "the input b.txt"),
        ("solve a.csv b.txt -o x.csv --trace ./x.csv", "another output"),
        ("solve a.csv b.txt -o x.csv --save-exe dangling", "another output"),
        ("solve a.csv --trace new --save-exe new", "another output"),
        ("solve a.csv b.txt --load-exe exe --save-exe exe", "the input exe"),
        ("train rows.csv -o hard", "the input rows.csv"),
        ("train rows.csv -o new --save-exe rows.csv", "the input rows.csv"),
        ("train rows.csv -o new --valid a.csv --report a.csv", "the input a.csv"),
        ("train rows.csv -o exe --load-exe exe", "the input exe"),
        ("train m.checkpoint -o m", "the input m.checkpoint"),
        ("train rows.csv -o new --report new.checkpoint", "another output"),
        ("predict model rows.csv --trace model", "the input model"),
        ("predict model rows.csv -o hard", "the input rows.csv"),
        ("inspect trace --trace trace", "the input trace"),
        ("hpl --dat itself.dat", "the input itself.dat"),
        ("hpl --dat HPL.dat --trace HPL.out", "another output"),
        ("hpl -n 40 -o x.csv --trace x.csv", "another output"),
        (&format!("{inputs} --trace exe"), "the input exe"),
        (&format!("{inputs} --output x=x.csv --output y=./x.csv"), "another output"),
    ] {
        let done = run(&folder, line);
        assert!(done.code == 2 && done.err.contains(message), "{line}: {} {}", done.code, done.err);
        assert!(contents(&folder) == before, "{line}");
    }
}

#[test]
fn a_run_may_be_repeated_and_a_solution_may_replace_an_input() {
    let folder = folder();
    fs::write(folder.path().join("empty"), "").unwrap();
    for line in [
        "solve a.csv b.txt --trace trace --save-exe exe",
        "devices --trace empty",
        "solve a.csv --trace /dev/null --save-exe /dev/null",
        "solve a.csv row.txt -o row.txt",
        "run exe --program factor_and_solve --input a=a.csv --input b=b.txt --output x=b.txt",
    ] {
        for _ in 0..2 {
            let done = run(&folder, line);
            assert_eq!(done.code, 0, "{line}: {}", done.err);
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_trace_that_cannot_be_written_in_full_is_an_error() {
    let folder = folder();
    let full = run(&folder, "solve a.csv --trace /dev/full");
    assert!(full.code == 1 && full.err.contains("cannot write /dev/full"), "{}", full.err);

    // A limit on the size of files stops the temporary file, as a full folder would.
    assert_eq!(run(&folder, "solve a.csv --trace trace").code, 0);
    let before = contents(&folder);
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" solve a.csv --trace trace";
    let cut = finish(Command::new("sh").args(["-c", script, HALFSTEP]).current_dir(&folder));
    assert!(cut.code == 1 && cut.err.contains("cannot record the trace"), "{}", cut.err);
    assert!(!cut.err.contains("panicked") && contents(&folder) == before, "{}", cut.err);
}
