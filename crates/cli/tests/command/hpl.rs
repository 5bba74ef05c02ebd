//! `halfstep hpl` in one process.

use std::fs;

use crate::support::*;

const CLOSING_LINES: &str = "\
================================================================================

Finished      4 tests with the following results:
              4 tests completed and passed residual checks,
              0 tests completed and failed residual checks,
              0 tests skipped because of illegal input values.
--------------------------------------------------------------------------------

End of Tests.
================================================================================
";

#[test]
fn an_hpl_dat_gives_the_layout_of_hpl_in_its_file() {
    let folder = folder();
    let dat = |threshold| format!("a\nb\nHPL.out\n8\n2\n90 130\n1\n16\n1\n2\n1 2\n3 1\n{threshold}\n");
    fs::write(folder.path().join("HPL.dat"), dat("16.0")).unwrap();
    assert!(run(&folder, "hpl --dat HPL.dat").err.contains("a 1x3 grid does not fit 1 rank"));
    let line = "hpl --dat HPL.dat --device model --replicas 3 --precision f16";
    assert_eq!(json(run(&folder, &format!("{line} --json")))["runs"].as_array().unwrap().len(), 4);
    let listing = fs::read_to_string(folder.path().join("HPL.out")).unwrap();
    assert!(listing.ends_with(CLOSING_LINES), "{listing}");
    let results: Vec<Vec<_>> = listing
        .lines()
        .filter(|own| own.starts_with("WC"))
        .map(|own| own.split_whitespace().collect())
        .collect();
    assert!(results.iter().all(|fields| fields.len() == 7 && fields[6].parse::<f64>().is_ok()), "{listing}");
    assert_eq!(
        (&results[3][..5], listing.matches("...... PASSED").count()),
        (&["WCLF16", "130", "16", "2", "1"][..], 4)
    );

    fs::write(folder.path().join("HPL.dat"), dat("1e-30")).unwrap();
    assert_eq!(run(&folder, line).code, 3);
    assert!(fs::read_to_string(folder.path().join("HPL.out")).unwrap().contains("...... FAILED"));
}

#[test]
fn a_saved_benchmark_keeps_its_options() {
    let folder = folder();
    assert_eq!(run(&folder, "hpl -n 200 --sums f16 --matrix higham --compile-only --save-exe exe").code, 0);
    let fields = json(run(&folder, "hpl --load-exe exe --lazy --json"));
    assert!(fields["n"] == 200 && fields["sums"] == "f16" && fields["conforming"] == true, "{fields}");
    assert!(
        run(&folder, "hpl --load-exe exe -n 300")
            .err
            .contains("n is 300, but the executable was compiled with 200")
    );
}

#[test]
fn impossible_runs_are_refused() {
    for (flags, message) in [
        ("-n 0", "n must be"),
        ("-n 200000000", "bytes"),
        ("--grid 2x2", "mpirun -n 4"),
        ("--grid 0x2", "PxQ"),
        ("--buffers 1", "from 2 to 64"),
        ("--schedule plain --buffers 3", "--schedule ring"),
        ("--precision f64 --sums f16", "narrower"),
        ("-o none/x.npy", "does not exist"),
    ] {
        let done = run(&folder(), &format!("hpl {flags}"));
        assert!(done.code == 2 && done.err.contains(message), "{flags}: {}", done.err);
    }
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_binary_without_mpi_refuses_to_be_one_of_many_ranks() {
    let launched = [("OMPI_COMM_WORLD_RANK", "0"), ("OMPI_COMM_WORLD_SIZE", "4"), ("HALFSTEP_ALONE", "1")];
    let done = run_with(&folder(), "hpl -n 50", &launched[..2]);
    assert!(done.code == 2 && done.out.is_empty() && done.err.contains("--features mpi"));
    assert_eq!(run_with(&folder(), "hpl -n 50", &launched).code, 0);
}

#[test]
fn the_tasks_of_a_plain_srun_are_refused_but_not_a_lone_command_in_a_job() {
    let folder = folder();
    let in_job = |variables: &[(&str, &str)]| {
        let batch_script = [("SLURM_PROCID", "0"), ("SLURM_NTASKS", "2")];
        run_with(&folder, "hpl -n 50", &[&batch_script, variables].concat())
    };
    let two_tasks = ("SLURM_STEP_NUM_TASKS", "2");
    let done = in_job(&[two_tasks]);
    assert!(done.code == 2 && done.out.is_empty() && done.err.contains("--mpi=pmix"), "{}", done.err);
    for variables in [
        &[][..],
        &[("SLURM_STEP_NUM_TASKS", "1")],
        &[two_tasks, ("HALFSTEP_ALONE", "1")],
        &[two_tasks, ("SLURM_PTY_PORT", "40000")],
    ] {
        assert_eq!(in_job(variables).code, 0, "{variables:?}");
    }
}
