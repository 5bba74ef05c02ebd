//! `predict` gives one score for each row, and tells of what is odd.

use serde_json::{Value, json};

use crate::support::*;

/// `note` is part of some note, or empty if there must be none.
#[track_caller]
fn assert_scores(folder: &Folder, text: &str, flags: Value, rows: usize, note: &str) -> Vec<f32> {
    let (scores, _, notes) = folder.predict_noted(text, flags).unwrap();
    assert!(
        scores.len() == rows && notes.contains(note) && notes.is_empty() == note.is_empty(),
        "{} scores; {notes}",
        scores.len()
    );
    scores
}

fn trained(header: &str, line: impl Fn(Sale) -> String) -> Folder {
    let folder = Folder::new();
    folder.train(&sales(header, 1000, line), json!({"epochs": 2, "label": "1"})).unwrap();
    folder
}

#[test]
fn a_model_without_a_header_expects_none() {
    let folder = trained("", |sale| {
        format!("{},s{},{}", sale.click, sale.site, if sale.price > 1100 { "dear" } else { "cheap" })
    });
    let rows = "s1,cheap\ns2,cheap\n".repeat(6);
    assert_scores(&folder, &format!("s0,dear\n{rows}"), json!({}), 13, "");
    assert_scores(&folder, &format!("site,price\n{rows}"), json!({}), 13, "line 1 is scored, though none");
    assert_scores(&folder, &format!("site,price\n{rows}"), json!({"header": true}), 12, "");

    let folder = trained("", |sale| format!("{},s{},{}", sale.click, sale.site, sale.price));
    assert_scores(&folder, "site,price\ns1,500\n", json!({}), 1, "is taken as a header");
    assert_refused(folder.predict("s1,cheap\ns1,500\n"), 2, "line 1: \"cheap\" is not a number");
}

#[test]
fn empty_rows_keep_their_places() {
    let folder = trained("click,site,price", |sale| format!("{},s{},{}", sale.click, sale.site, sale.price));
    let expected = assert_scores(&folder, "site,price\ns1,500\nNA,NA\ns5,900\n", json!({}), 3, "");
    assert_eq!(assert_scores(&folder, "site,price\ns1,500\n,\ns5,900\n", json!({}), 3, "line 3"), expected);
    assert_eq!(
        assert_scores(&folder, "site,price\n-,EUR\ns1,500\n,\ns5,900\n", json!({}), 3, "lines 1 to 2"),
        expected
    );
    assert_eq!(assert_scores(&folder, ",\ns5,900\n", json!({}), 2, "line 1"), expected[1..]);

    let folder = trained("click,city", |sale| format!("{},New Town{}", sale.click, sale.site));
    let expected = assert_scores(&folder, "city,other\nNew Town1,a\n,a\nNew Town5,a\n", json!({}), 3, "");
    assert_eq!(assert_scores(&folder, "city\nNew Town1\n\nNew Town5\n", json!({}), 3, "line 3"), expected);
    assert_eq!(assert_scores(&folder, "New Town1\n\nNew Town5\n", json!({}), 3, "line 2"), expected);
}

#[test]
fn a_column_that_has_become_unknown_is_named() {
    let folder = trained("click,site,price,order", |sale| {
        format!("{},s{},{},o{}", sale.click, sale.site, sale.price, sale.number)
    });
    let new = |row: &str| format!("site,price,order\n{}", format!("{row},new\n").repeat(20));
    assert_scores(&folder, &new("s1,500"), json!({}), 20, "");
    assert_scores(&folder, &new("S1,500"), json!({}), 20, "20 of the 20 values of \"site\"");
    assert_scores(&folder, &new("s1,"), json!({}), 20, "20 of the 20 values of \"price\"");

    let folder =
        trained("click,at", |sale| format!("{},2024-03-1{} {}:00", sale.click, sale.site, sale.number % 24));
    let expected = assert_scores(&folder, "at\n2024-03-14 15:00\n", json!({}), 1, "");
    assert_eq!(
        assert_scores(&folder, "at\n3/14/24 3:00 PM\n", json!({}), 1, "\"at\", the dates are read as month"),
        expected
    );
    assert_scores(&folder, &format!("at\n{}", "2024-03-14\n".repeat(9)), json!({}), 9, "no time of day");
    assert_refused(
        folder.predict("at\n45365.625\n"),
        2,
        "\"45365.625\" is not a date, as the other values of \"at\"",
    );
}

#[test]
fn libsvm_may_have_ids_weights_and_missing_values() {
    let folder = trained("", |sale| format!("{} {}:1 9:{}", sale.click, sale.site, sale.price));
    let expected = assert_scores(&folder, "0 1:1 9:500\n1\n1 5:1\n", json!({}), 3, "");
    for (text, labelled_rows, note) in [
        ("0 1:1 9:500\n1\n2 5:1\n", 0, "\"2\" on line 3 is no label"),
        ("1:1 9:500\n\n5:1 9:nan\n", 0, "line 2"),
        ("1:1.5 1:1 9:500\n0:2\n1:1 5:1\n", 3, "label:weight"),
        ("-1:1.5 1:1 9:500\n0\n+1:1 5:1 # last\n", 3, "label:weight"),
    ] {
        assert_eq!(assert_scores(&folder, text, json!({}), 3, note), expected, "{text}");
        assert_eq!(folder.predict(text).unwrap().1.labelled_rows, labelled_rows);
    }

    let weighted = trained("", |sale| format!("{}:1.5 {}:1 9:{}", sale.click, sale.site, sale.price));
    assert_eq!(assert_scores(&weighted, "0 1:1 9:500\n1\n1 5:1\n", json!({}), 3, ""), expected);
    assert_scores(&weighted, "1:1.5 5:1\n", json!({}), 1, "is taken as a feature");
}
