//! Real ranks under Open MPI's `mpirun`, on shared memory and on TCP over the loopback interface.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::Duration;

use halfstep_models::generate::World;
use tempfile::TempDir;

use crate::lstsq::{assert_holds, folder_with_a_line};
use crate::support::*;

fn mpirun(folder: &TempDir, ranks: usize, line: &str) -> Command {
    mpirun_on("--mca btl self,vader", folder, ranks, line)
}

/// A hang ends in mpirun's own timeout, with an exit code that no test expects.
fn mpirun_on(transport: &str, folder: &TempDir, ranks: usize, line: &str) -> Command {
    let flags = format!(
        "--allow-run-as-root --oversubscribe --timeout 120 --mca pml ob1 \
         --mca oob_tcp_if_include lo {transport} -n"
    );
    let mut command = Command::new("mpirun");
    command
        .args(flags.split(' '))
        .args([&ranks.to_string(), HALFSTEP])
        .args(line.split(' '))
        .current_dir(folder);
    command
}

#[test]
fn schedules_and_chunks_leave_the_bits_alone() {
    let folder = folder();
    let x = |schedule: &str, chunk: &str| {
        let line = format!("hpl -n 411 --block 32 --grid 2x3 --schedule {schedule} -o x.npy --json");
        let fields = json(finish(mpirun(&folder, 6, &line).env("HALFSTEP_MPI_CHUNK", chunk)));
        assert!(
            fields["passed"] == true && schedule.starts_with(fields["schedule"].as_str().unwrap()),
            "{fields}"
        );
        fs::read(folder.path().join("x.npy")).unwrap()
    };
    let plain = x("plain", "");
    assert!(plain == x("lookahead", "") && plain == x("ring", ""));
    assert!(plain == x("lookahead", "1001") && plain == x("ring --buffers 3", "1001"));
}

#[test]
fn without_windows_the_ring_gives_way_to_lookahead_and_says_so() {
    let folder = folder();
    let x = |components: &str, schedule: &str, notes: usize| {
        let transport = format!("--mca btl self,tcp --mca btl_tcp_if_include lo --mca osc {components}");
        let line = "hpl -n 411 --block 32 --grid 2x2 --schedule ring --warmup -o x.npy --json";
        let done = finish(&mut mpirun_on(&transport, &folder, 4, line));
        assert_eq!(done.err.matches("--mca osc pt2pt").count(), notes, "{}", done.err);
        assert_eq!(json(done)["schedule"], schedule);
        fs::read(folder.path().join("x.npy")).unwrap()
    };
    // Debian leaves out ucx and pt2pt, and sm does not serve between machines.
    assert!(x("^ucx,pt2pt,sm", "lookahead", 1) == x("pt2pt", "ring", 0));
}

#[test]
fn ranks_solve_files_and_the_demo() {
    let folder = folder();
    let capacitance = |done| json(done)["capacitance"].as_f64().unwrap();
    let line = "demo --panels 7 --block 20 --precision i16 --json";
    assert!(
        (capacitance(finish(&mut mpirun(&folder, 4, line))) - capacitance(run(&folder, line))).abs() < 1e-13
    );
    assert_eq!(run(&folder, "solve a.csv a.csv -o identity.npy").code, 0);
    for file in ["a.csv", "identity.npy"] {
        let fields = json(finish(&mut mpirun(&folder, 3, &format!("solve {file} --block 1 --json"))));
        assert!(fields["grid"] == "1x3" && fields["forward_error"].as_f64().unwrap() < 1e-14, "{fields}");
    }
}

#[test]
fn ranks_share_the_rows_of_a_tall_matrix() {
    let folder = folder_with_a_line();
    for ranks in [2, 4] {
        let fields = json(finish(&mut mpirun(&folder, ranks, "lstsq line.csv y.txt -o x.npy --json")));
        assert!(fields["m"] == 3 && fields["grid"] == format!("{ranks}x1"), "{fields}");
        assert_holds(&folder, "x.npy", &[0.5, 2.5]);
    }
    let wide = finish(&mut mpirun(&folder, 2, "lstsq wide.csv b.txt --json"));
    assert!(wide.err.contains("the first rank solves alone") && json(wide)["rank"] == 2);
}

#[test]
fn a_fault_ends_all_ranks_with_one_message() {
    let folder = folder();
    // Only the last rank reads the last entry.
    assert_eq!(run(&folder, "solve a.csv a.csv -o nan.npy").code, 0);
    let bytes = fs::read(folder.path().join("nan.npy")).unwrap();
    fs::write(folder.path().join("nan.npy"), [&bytes[..bytes.len() - 8], &f64::NAN.to_le_bytes()].concat())
        .unwrap();
    for (line, code, message) in [
        ("solve nan.npy --block 1", 2, "on rank 3: nan.npy: the value in row 2, column 2 is NaN"),
        ("solve singular.csv --block 1", 3, "singular"),
        ("solve typo.csv", 2, "line 2"),
        ("solve huge.mtx", 2, "bytes"),
        ("hpl --grid 3x1", 2, "does not fit 4 ranks"),
        ("hpl --nonsense", 2, "--nonsense"),
        ("solve a.csv --trace a.csv", 2, "the input a.csv"),
    ] {
        let done = finish(&mut mpirun(&folder, 4, &format!("{line} -o x.npy")));
        assert!(done.code == code && done.err.contains(message), "{line}: {} {}", done.code, done.err);
        assert!(
            done.err.matches("error: ").count() == 1 && !folder.path().join("x.npy").exists(),
            "{}",
            done.err
        );
    }
}

/// Trains on two ranks, and kills one of them once there is a checkpoint.
fn kill_at_checkpoint(folder: &TempDir, line: &str) {
    let mut job = mpirun(folder, 2, line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !folder.path().join("model.checkpoint").exists() {
        assert!(job.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(5));
    }
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", job.id())).unwrap();
    Command::new("sh")
        .args(["-c", &format!("kill -9 {}", children.split_whitespace().last().unwrap())])
        .status()
        .unwrap();
    assert!(!job.wait().unwrap().success() && !folder.path().join("model").exists());
}

#[test]
fn a_killed_rank_leaves_no_model_and_other_ranks_resume() {
    let (folder, line) =
        (folder(), "train clicks.csv -o model --epochs 4 --batch 200 --checkpoint-every 0.05 --json");
    World::new(1).write(File::create(folder.path().join("clicks.csv")).unwrap(), 60_000).unwrap();
    kill_at_checkpoint(&folder, line);

    let resumed = finish(&mut mpirun(&folder, 3, &format!("{line} --resume --report page.html")));
    assert!(resumed.err.contains("resuming") && folder.path().join("page.html").exists(), "{}", resumed.err);
    let [resumed, alone] = [resumed, run(&folder, line)].map(|done| json(done)["log_loss"].as_f64().unwrap());
    assert!((resumed - alone).abs() < 1e-3, "{resumed} {alone}");
    assert_eq!(json(finish(&mut mpirun(&folder, 2, "predict model clicks.csv --json")))["rows"], 60_000);
}

#[test]
fn ranks_read_their_own_ranges_and_learn_what_one_does() {
    let folder = folder();
    let path = folder.path().join("clicks.csv");
    let mut world = World::new(1);
    world.write(File::create(&path).unwrap(), 450_000).unwrap();
    world.write(File::create(folder.path().join("new.csv")).unwrap(), 50_000).unwrap();
    let line = "train clicks.csv -o model --arch fm --dim 4 --epochs 1 --json";
    let trained = |done: Run| {
        let mut report = json(done);
        assert_eq!(report["rows"], 450_000);
        let loss = json(run(&folder, "predict model new.csv --json"))["log_loss"].as_f64().unwrap();
        let columns = report["columns"].take();
        let sizes = columns.as_array().unwrap().iter().map(|own| own["values"].as_f64().unwrap());
        (loss, sizes.sum::<f64>())
    };
    let alone = trained(run(&folder, line));
    let divided = trained(finish(&mut mpirun(&folder, 3, line)));
    assert!(
        (divided.0 - alone.0).abs() < 2e-3 && (divided.1 / alone.1 - 1.0).abs() < 0.02,
        "{divided:?} {alone:?}"
    );
    // At this rate the model stays what other ranks have saved.
    let continued =
        trained(finish(&mut mpirun(&folder, 2, &format!("{line} --init model --lr 1e-9 --holdout 0"))));
    assert!((continued.0 - divided.0).abs() < 1e-5, "{continued:?} {divided:?}");

    // Only the last rank meets this line, and its number is counted from the start of the file.
    fs::write(&path, fs::read_to_string(&path).unwrap() + "1,2,site0,device0,3,4,maybe\n").unwrap();
    let refused = finish(&mut mpirun(&folder, 3, line));
    assert!(refused.code == 2 && refused.err.contains("line 450002"), "{}", refused.err);
}

#[test]
fn ranks_that_read_their_own_ranges_resume_with_the_unbroken_bits() {
    let folder = folder();
    World::new(1).write(File::create(folder.path().join("clicks.csv")).unwrap(), 300_000).unwrap();
    let line = "train clicks.csv --arch fm --dim 4 --epochs 2 --json -o";
    json(finish(&mut mpirun(&folder, 2, &format!("{line} unbroken"))));
    kill_at_checkpoint(&folder, &format!("{line} model --checkpoint-every 0.05"));
    let checkpoint = fs::read(folder.path().join("model.checkpoint")).unwrap();
    json(finish(&mut mpirun(&folder, 2, &format!("{line} model --resume"))));
    assert!(
        fs::read(folder.path().join("model")).unwrap() == fs::read(folder.path().join("unbroken")).unwrap()
    );

    fs::write(folder.path().join("model.checkpoint"), checkpoint).unwrap();
    let alone = run(&folder, &format!("{line} model --resume"));
    assert!(alone.err.contains("the epoch starts again") && json(alone)["epochs"] == 2);
}

#[cfg(feature = "gpu")]
#[test]
fn ranks_with_a_gpu_each_solve_benchmark_and_train_as_on_the_cpu() {
    let folder = folder();
    let both = |ranks: usize, line: &str| {
        let [on_gpu, on_cpu] = ["gpu", "cpu"].map(|device| {
            json(finish(&mut mpirun(&folder, ranks, &format!("{line} --device {device} --json"))))
        });
        assert!(on_gpu["device"] == "gpu" && on_gpu["transferred_bytes"].as_u64() > Some(0), "{on_gpu}");
        move |field: &str| (on_gpu[field].as_f64().unwrap() - on_cpu[field].as_f64().unwrap()).abs()
    };
    assert!(both(4, "demo --panels 7 --block 32 --grid 2x2")("capacitance") < 1e-12);
    assert!(both(2, "hpl -n 300 --block 32 --grid 2x1 --precision f16")("iterations") <= 1.0);
    World::new(0).write(File::create(folder.path().join("clicks.csv")).unwrap(), 3000).unwrap();
    assert!(both(2, "train clicks.csv -o model --epochs 2 --batch 256")("log_loss") < 2e-3);
}
