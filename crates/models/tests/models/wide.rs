//! Rows of many columns.

use std::fmt::Write;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::json;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Format {
    Numbers,
    Categories,
    Libsvm,
}

/// Rows of `width` cells that are true or false. A cell agrees with the label a little more often than not, by so
/// much that all cells together give an AUC of about 0.99 at any width.
fn wide_rows(format: Format, width: usize, rows: usize) -> String {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let agreement = 0.5 + 0.85 / (width as f64).sqrt();
    let mut text = String::new();
    for _ in 0..rows {
        let label = random.random_bool(0.5);
        write!(text, "{}", u8::from(label)).unwrap();
        for column in 0..width {
            let cell = usize::from(label == random.random_bool(agreement));
            match format {
                Format::Numbers => write!(text, ",{cell}.{}", random.random_range(1..3)),
                Format::Categories => write!(text, ",{}", ["off", "on"][cell]),
                Format::Libsvm => write!(text, " {}:1", 2 * column + cell),
            }
            .unwrap();
        }
        text.push('\n');
    }
    text
}

const FORMATS: [Format; 3] = [Format::Numbers, Format::Categories, Format::Libsvm];
const ARCHITECTURES: [&str; 3] = ["fm", "deepfm", "dlrm"];

#[test]
fn hundreds_of_columns_train_at_the_default_rates() {
    let folder = Folder::new();
    for format in FORMATS {
        let text = wide_rows(format, 400, 1500);
        for arch in ARCHITECTURES {
            let report = folder.train(&text, json!({"label": "1", "arch": arch, "epochs": 2})).unwrap();
            assert!(
                report.auc > Some(0.85) && report.log_loss < Some(0.69),
                "{format:?} {arch}: {:?}",
                report.history
            );
        }
    }
}

#[test]
fn the_most_columns_do_not_overshoot() {
    let folder = Folder::new();
    for format in FORMATS {
        let text = wide_rows(format, 4096, 200);
        for arch in ARCHITECTURES {
            let report = folder.train(&text, json!({"label": "1", "arch": arch, "epochs": 1})).unwrap();
            assert!(report.history[0].train_log_loss < 0.8, "{format:?} {arch}: {:?}", report.history);
        }
    }
}

#[test]
fn columns_are_found_among_forty_thousand_names() {
    const COLUMNS: usize = 40_000;
    const USED: usize = 1000;
    let file = |names: &[String]| {
        let row = |label: usize| format!("{label}{}\n", [",a", ",b"][label].repeat(names.len()));
        format!("y,{}\n{}", names.join(","), (row(0) + &row(1)).repeat(2))
    };
    let folder = Folder::new();
    let mut names: Vec<_> = (0..COLUMNS).map(|column| format!("name{column}")).collect();
    let in_upper_case: Vec<_> = names.iter().map(|name| name.to_uppercase()).collect();
    let (dropped, used) = in_upper_case.split_at(COLUMNS - USED);
    let flags = json!({
        "drop": dropped, "categorical": used, "arch": "fm", "epochs": 1, "holdout": 0, "header": true,
    });
    let report = folder.train(&file(&names), flags).unwrap();
    assert!(report.columns.iter().map(|column| &column.name).eq(&names[COLUMNS - USED..]));

    let scores = folder.predict(&file(&names)).unwrap().0;
    assert!(scores[0] < scores[1] && folder.predict(&file(&in_upper_case)).unwrap().0 == scores);
    names[0] = names[COLUMNS - 1].clone();
    assert_refused(folder.predict(&file(&names)), 2, "two columns are named \"name39999\"");
}
