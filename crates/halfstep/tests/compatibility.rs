//! Files of format version 1, which every later release must open. They are never written again.

use std::path::{Path, PathBuf};

use halfstep::Complex64;
use halfstep::clicks::Model;
use halfstep::embedding::{Bags, Tables};
use halfstep::graph::{Binding, Cpu, Engine, Executable};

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
fn a_model_gives_its_scores() -> Outcome {
    let (scores, _) = Model::load(fixture("model"))?.predict(fixture("clicks.csv"), None, &())?;
    let expected = halfstep::io::read_matrix(fixture("scores.txt"))?.matrix;
    assert_eq!(scores.len(), expected.rows());
    assert!(
        scores
            .iter()
            .zip(expected.values())
            .all(|(&score, expected)| (f64::from(score) - expected).abs() < 1e-5)
    );
    Ok(())
}
