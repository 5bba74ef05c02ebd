//! A model that is loaded once.

use halfstep_models::{Data, InputOptions, Model};
use serde_json::json;

use crate::support::*;

#[test]
fn many_threads_score_any_number_of_rows_as_predict_does() {
    let folder = Folder::new();
    let [known, new] = clicks(3000);
    folder.train(&known, json!({"epochs": 1})).unwrap();
    let expected = folder.predict(&new).unwrap().0;
    let model = Model::load(folder.path("model")).unwrap();
    let lines: Vec<_> = new.lines().collect();
    let check = |rows: usize| {
        let data = Data::files([folder.write(&format!("{rows}.csv"), &lines[..=rows].join("\n"))]);
        for _ in 0..5 {
            let (scores, report) = model.score(&data, &InputOptions::default(), Some(2), &()).unwrap();
            assert!(scores.len() == rows && report.rows == rows as u64);
            assert!(scores.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6), "{rows} rows");
        }
    };
    std::thread::scope(|scope| {
        for rows in [1, 2, 8, 9, 64, 65, 256, 257, 5000] {
            scope.spawn(move || check(rows));
        }
    });
}

#[test]
fn embeddings_are_refused_for_numbers_and_unknown_columns() {
    let folder = Folder::new();
    let text =
        sales("click,site,price", 500, |sale| format!("{},site {},{}.5", sale.click, sale.site, sale.price));
    folder.train(&text, json!({"epochs": 1, "dim": 3})).unwrap();
    let model = Model::load(folder.path("model")).unwrap();
    let mut sites = model.embeddings("site").unwrap();
    sites.names.sort();
    assert_eq!(
        (sites.names, sites.vectors.len()),
        (Vec::from_iter((0..6).map(|own| format!("site {own}"))), 18)
    );
    assert_refused(model.embeddings("price"), 2, "holds numbers");
    assert_refused(model.embeddings("user"), 2, "no column \"user\"");
}
