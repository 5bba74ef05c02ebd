//! The executable's file format, pinned by files that releases wrote. They are never written again.
//!
//! `executable-complete` has every instruction, term, type, optimizer, solver setting and benchmark option of format
//! version 1. Beside it lie its description and its programs' results, as the release that wrote it gave them.
//! `version-2/executable` has what that version adds: the check of a dense update. `version-3/executable` is
//! that of `halfstep solve --accuracy full`.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use halfstep::graph::{Binding, Direction, Engine, Executable, Model};
use halfstep::{Assume, Isa, Precision};
use halfstep_dense::factor::Schedule;
use halfstep_hpl::{Kind, Sums};
use halfstep_kernels::memory::Buffer;

type Outcome = Result<(), Box<dyn std::error::Error>>;

const COMPLETE: &str = "version-1/executable-complete";
const REPLICAS: usize = 2;
/// The results of the program `tables` that are rounded stochastically to bf16. Releases may draw other random
/// numbers, and so round each step the other way.
const ROUNDED_AT_RANDOM: Range<usize> = 8..20;
/// Two spacings of bf16 at their widest, as a share of the value.
const RANDOM_TOLERANCE: f64 = 2.0 / 128.0;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

#[test]
fn every_stored_executable_is_written_back_byte_for_byte() -> Outcome {
    let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("executable-{}", std::process::id()));
    for name in [
        COMPLETE,
        "version-1/executable",
        "version-1/executable-avx2",
        "version-1/executable-avx512",
        "version-1/executable-neon",
        "version-2/executable",
        "version-3/executable",
        "version-4/executable-amx",
        "version-4/executable-sve",
    ] {
        Executable::load(fixture(name))?.save(&copy)?;
        assert!(fs::read(&copy)? == fs::read(fixture(name))?, "{name} has changed");
    }
    Ok(fs::remove_file(copy)?)
}

#[test]
fn the_description_stays_the_same() -> Outcome {
    let expected = fs::read_to_string(fixture(COMPLETE).with_extension("json"))?;
    assert_eq!(Executable::load(fixture(COMPLETE))?.describe().to_string(), expected.trim_end());
    Ok(())
}

/// Runs a program whose one output has its name, and holds `f64` values or complex pairs of them.
fn results_of(engine: &mut Engine<'_>, program: &str) -> Result<Vec<f64>, halfstep::graph::Error> {
    let stream = engine.executable().stream(program, Direction::Output)?.clone();
    let copies = if stream.per_replica { REPLICAS } else { 1 };
    let mut bytes = Buffer::zeros(copies * stream.shape.iter().product::<usize>(), stream.dtype.bytes())?;
    engine.run(program, &mut [Binding::output_bytes(program, stream.dtype, &mut bytes)])?;
    Ok(bytes.as_chunks().0.iter().map(|&value| f64::from_ne_bytes(value)).collect())
}

#[test]
fn every_program_gives_the_stored_results() -> Outcome {
    let executable = Executable::load(fixture(COMPLETE))?;
    let mut engine = Engine::new(&executable, &Model::new(REPLICAS))?;
    engine.lend("given", &[1.0, 2.0, 3.0, 4.0])?;
    engine.lend("scale", &[1.5])?;

    let stored = fs::read_to_string(fixture(COMPLETE).with_extension("txt"))?;
    assert_eq!(stored.lines().count(), executable.programs().count());
    for (program, values) in stored.lines().filter_map(|line| line.split_once(' ')) {
        let expected = values.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let found = results_of(&mut engine, program)?;
        assert_eq!(found.len(), expected.len(), "{program}");
        for (place, (found, expected)) in found.into_iter().zip(expected).enumerate() {
            let is_random = program == "tables" && ROUNDED_AT_RANDOM.contains(&place);
            let tolerance =
                if is_random { RANDOM_TOLERANCE * expected.abs() } else { 1e-6 * expected.abs().max(1.0) };
            assert!((found - expected).abs() <= tolerance, "{program}: {found} for {expected}");
        }
    }
    Ok(())
}

/// Results cannot show this: a verified solution is the same whichever options led to it.
#[test]
fn the_solvers_options_keep_their_meaning() -> Outcome {
    let executable = Executable::load(fixture(COMPLETE))?;
    // The precision, the assumption, the fallback and the force.
    let expected = [
        (None, Assume::Auto, true, false),
        (Some(Precision::I16), Assume::General, true, false),
        (Some(Precision::Bf16), Assume::PositiveDefinite, true, false),
        (Some(Precision::F16), Assume::Auto, false, false),
        (Some(Precision::F32), Assume::Auto, true, false),
        (Some(Precision::F64), Assume::Auto, true, true),
    ];
    for (number, expected) in expected.into_iter().enumerate() {
        let found = executable.solver_settings(&format!("factors {number}"))?;
        assert_eq!((found.precision, found.assume, found.fallback, found.force), expected);
    }
    Ok(())
}

#[test]
fn the_benchmarks_options_keep_their_meaning() -> Outcome {
    let benchmarks = Executable::load(fixture(COMPLETE))?.benchmarks();
    let options = benchmarks.iter().map(|run| {
        (run.matrix, run.precision, run.schedule, run.lazy, run.by_columns, run.warmup, run.threshold)
    });
    let compensated = Some(Sums::F16Compensated);
    let expected = [
        (Kind::Shifted, None, Schedule::Lookahead, None, false, false, 16.0),
        (Kind::Dominant, Some(Precision::F32), Schedule::Plain, Some(Sums::F32), false, true, 16.0),
        (Kind::Higham, Some(Precision::F16), Schedule::Ring(3), Some(Sums::F16), true, false, 16.0),
        (Kind::Shifted, Some(Precision::Bf16), Schedule::Lookahead, compensated, false, false, 8.5),
    ];
    assert_eq!(options.collect::<Vec<_>>(), expected);
    Ok(())
}

#[test]
fn the_instruction_sets_keep_their_meaning() -> Outcome {
    for (name, isa, is_tuned) in [
        ("version-1/executable-avx2", Isa::Avx2, true),
        ("version-1/executable-avx512", Isa::Avx512, false),
        ("version-1/executable-neon", Isa::Neon, false),
        ("version-4/executable-amx", Isa::Amx, false),
        ("version-4/executable-sve", Isa::Sve, false),
    ] {
        let executable = Executable::load(fixture(name))?;
        assert_eq!((executable.isa(), executable.is_tuned()), (isa, is_tuned));
    }
    Ok(())
}

#[test]
fn an_executable_of_version_2_checks_its_dense_update() -> Outcome {
    let mut engine = Engine::new(&Executable::load(fixture("version-2/executable"))?, &Model::new(1))?;
    let mut step = |gradient: [f32; 2], lr: f32| {
        let bindings = &mut [Binding::input("gradient", &gradient), Binding::input_scalar("lr", &lr)];
        engine.run("descend", bindings).map_err(|error| error.to_string())
    };
    step([2.0, 4.0], 0.5)?;
    assert!(step([2.0, f32::NAN], 0.5).is_err_and(|error| error.contains("its gradient")));
    assert!(step([2.0, 4.0], f32::NAN).is_err_and(|error| error.contains("its learning rate")));
    let mut w = [0f32; 2];
    engine.get("w", &mut w)?;
    assert_eq!(w, [-1.0, -2.0]);
    Ok(())
}

#[test]
fn an_executable_of_version_3_keeps_its_accuracy() -> Outcome {
    let description = Executable::load(fixture("version-3/executable"))?.describe();
    assert_eq!(description["format_version"], 3);
    assert!(description.to_string().contains("full accuracy"));
    Ok(())
}
