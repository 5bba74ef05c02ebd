//! Files of each format version, which every later release must open. They are never written again.

use std::path::{Path, PathBuf};

use halfstep::clicks::{Model, Options, train};
use halfstep::embedding::{Bags, Tables};
use halfstep::graph::{Binding, Cpu, Driver, Engine, Executable};
use halfstep::{Complex64, Isa};
use halfstep_models::{Predicting, Training};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/version-1").join(name)
}

#[test]
fn an_executable_runs_all_its_programs() -> Outcome {
    let mut engine = Engine::new(&Executable::load(fixture("executable"))?, &Cpu::new())?;
    let (mut last_row, mut loss, mut x) = ([0f32; 3], 0f32, [Complex64::ZERO; 2]);
    engine.run("sum", &mut [Binding::output("sum", &mut last_row)])?;
    assert_eq!(last_row, [9.0 / 8.0, 10.0 / 8.0, 11.0 / 8.0]);

    engine.run("train", &mut [Binding::output_scalar("loss", &mut loss)])?;
    assert!((loss - 0.095_545).abs() < 1e-4, "{loss}");

    // The matrix is [[2, i], [-i, 2]].
    engine.run("factor", &mut [])?;
    engine.run("solve", &mut [Binding::input("b", &[3.0, 6.0]), Binding::output("x", &mut x)])?;
    assert!((x[0] - Complex64::new(2.0, -2.0)).norm() + (x[1] - Complex64::new(4.0, 1.0)).norm() < 1e-14);
    Ok(())
}

#[test]
fn tables_keep_their_values_state_and_padding() -> Outcome {
    let mut tables = Tables::load(fixture("tables"))?;
    assert_eq!(tables.steps(), 1);
    let bags = Bags::with_lengths(&[1, 0, 1], &[1, 2]);
    assert_eq!(tables.look_up(&bags)?, [1.5, 2.5, -0.5, 0.5, 1.5, 2.5]);
    // The rate is 0.5 and the state 3², so a gradient of 4 moves a row by 0.5 · 4 / 5.
    tables.update(&bags, &[4.0; 6])?;
    assert!(tables.row(0, 1).is_some_and(|row| (row[0] - 1.1).abs() < 1e-3));
    Ok(())
}

#[test]
fn tables_of_version_2_keep_the_settings_of_their_module() -> Outcome {
    let stored = fixture("../version-2/tables");
    let tables = Tables::load(&stored)?;
    assert_eq!(tables.format_version(), 2);
    assert_eq!(tables.row(0, 1), Some(vec![3.0, 4.0]));
    tables.save(scratch("tables"))?;
    assert_eq!(std::fs::read(scratch("tables"))?, std::fs::read(stored)?);
    Ok(())
}

/// A path for a model, which no other test uses.
fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("compatibility-{name}"))
}

/// Other instruction sets than the one that gave the `expected` scores round differently.
#[track_caller]
fn assert_scores(scores: &[f32], expected: &Path, tolerance: f64) -> Outcome {
    let expected = halfstep::io::read_matrix(expected)?.matrix;
    assert_eq!(scores.len(), expected.rows());
    for (&score, expected) in scores.iter().zip(expected.values()) {
        assert!((f64::from(score) - expected).abs() < tolerance, "{score} is not {expected}");
    }
    Ok(())
}

#[test]
fn a_model_gives_its_scores() -> Outcome {
    for (model, rows, expected) in [
        ("model", "clicks.csv", "scores.txt"),
        ("libsvm.model", "clicks.libsvm", "libsvm-scores.txt"),
        ("libffm.model", "clicks.libffm", "libffm-scores.txt"),
    ] {
        let (scores, _) = Model::load(fixture(model))?.predict(fixture(rows), None, &())?;
        assert_scores(&scores, &fixture(expected), 1e-5)?;
    }
    Ok(())
}

/// It has a column of each kind, and a header of two rows.
#[test]
fn a_model_of_version_2_gives_its_scores() -> Outcome {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/version-2");
    let model = Model::load(folder.join("model"))?;
    assert_eq!(model.describe()["format_version"], 2);
    let (scores, _) = model.predict(folder.join("sales.csv"), None, &())?;
    assert_scores(&scores, &folder.join("scores.txt"), 1e-5)
}

/// It is a regression with weights, pairs and a column of several values.
#[test]
fn a_model_of_ratings_gives_its_scores_and_training_goes_on_from_it() -> Outcome {
    let [stored, rows, expected] =
        ["ratings.model", "ratings.csv", "ratings-scores.txt"].map(|name| fixture("../version-2").join(name));
    let mut options = Options::default();
    options.init = Some(stored.clone());
    options.lr = Some(1e-12);
    options.holdout = Some(0.0);
    train(&rows, scratch("ratings"), &options, &())?;
    for model in [stored, scratch("ratings")] {
        assert_scores(&Model::load(model)?.predict(&rows, None, &())?.0, &expected, 1e-4)?;
    }
    Ok(())
}

/// Resumes `NAME.checkpoint` on `rows`, and expects the scores of the unbroken run, which are in `NAME-scores.txt`.
fn assert_resumes(version: u32, name: &str, rows: &str, mut options: Options) -> Outcome {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/version-{version}"));
    let model = scratch(&format!("{name}-{version}"));
    let checkpoint = std::fs::read(folder.join(format!("{name}.checkpoint")))?;
    std::fs::write(model.with_extension("checkpoint"), checkpoint)?;
    options.resume = true;
    assert_eq!(train(fixture(rows), &model, &options, &())?.epochs, 6);
    let (scores, _) = Model::load(model)?.predict(fixture(rows), None, &())?;
    assert_scores(&scores, &folder.join(format!("{name}-scores.txt")), 1e-3)
}

fn six_epochs() -> Options {
    let mut options = Options::default();
    options.epochs = Some(6);
    options.patience = Some(6);
    options
}

/// The wide one goes on at the rates of its release, which do not depend on the width.
#[test]
fn a_checkpoint_of_version_1_resumes() -> Outcome {
    assert_resumes(1, "clicks", "clicks.csv", six_epochs())?;
    assert_resumes(1, "wide", "wide.csv", six_epochs())
}

/// They were made with other options than the defaults, and other kinds of columns than are inferred.
#[test]
fn a_checkpoint_of_version_2_resumes_with_no_options() -> Outcome {
    assert_resumes(2, "wide", "wide.csv", Options::default())?;
    assert_resumes(2, "libffm", "clicks.libffm", Options::default())
}

#[test]
fn executables_of_train_and_predict_give_their_scores() -> Outcome {
    let model = scratch("compiled");
    let rows = fixture("wide.csv");
    let driver =
        |executable| Driver::new().device(Cpu::new().isa(Isa::Portable)).load(Some(fixture(executable)));
    driver("wide-train.exe").run(&mut Training::new(&rows, &model, &six_epochs(), &(), (1, true))?)?;

    let mut scores = Vec::new();
    let mut sink = |more: &[f32]| {
        scores.extend_from_slice(more);
        Ok(())
    };
    let model = Model::load(model)?;
    driver("wide-predict.exe").run(&mut Predicting {
        model: &model,
        file: &rows,
        watcher: &(),
        sink: &mut sink,
    })?;
    assert_scores(&scores, &fixture("wide-scores.txt"), 1e-3)
}
