//! Which class is the positive one.

use serde_json::json;

use crate::support::*;

/// Three rows in four say `yes`.
fn labelled(no: &str, yes: &str) -> String {
    sales("label,site", 200, |sale| format!("{},s{}", if sale.number % 4 == 0 { no } else { yes }, sale.site))
}

#[test]
fn the_usual_words_are_positive_though_they_are_the_majority() {
    let folder = Folder::new();
    for [no, yes] in [
        ["N", "Y"],
        ["f", "t"],
        ["neg", "pos"],
        ["-", "+"],
        ["FALSCH", "WAHR"],
        ["not clicked", "clicked"],
        ["no_click", "click"],
        ["<=50K", ">50K"],
        ["tested_negative", "tested_positive"],
    ] {
        let text = labelled(no, yes);
        assert_eq!(folder.train(&text, json!({"epochs": 1})).unwrap().positive, yes.to_lowercase());
        let (scores, prediction) = folder.predict(&text).unwrap();
        assert!(prediction.positive == yes.to_lowercase() && scores[0] > 0.5, "{yes}");
    }
    assert_eq!(folder.train(&labelled("F", "M"), json!({"epochs": 1})).unwrap().positive, "f");
}

#[test]
fn the_positive_class_can_be_given() {
    let folder = Folder::new();
    for (no, yes, given) in
        [("bad", "good", "Good"), ("1", "0", "0"), ("1", "2", "2.0"), ("no", "yes", "true")]
    {
        let text = labelled(no, yes);
        assert_eq!(folder.train(&text, json!({"epochs": 1, "positive": given})).unwrap().positive, yes);
        assert!(folder.predict(&text).unwrap().0[0] > 0.5);
    }
}

#[test]
fn either_row_of_a_header_names_the_label() {
    let folder = Folder::new();
    let rows = sales("", 300, |sale| format!("{},s{},{}", sale.click, sale.site, sale.price));
    let text = format!("Y,X1,X2\nsold,site,price\n{rows}");
    for flags in [json!({"epochs": 1}), json!({"epochs": 1, "label": "sold"})] {
        let report = folder.train(&text, flags).unwrap();
        assert_eq!((report.rows, &*report.label, &*report.columns[0].name), (300, "sold", "site"));
    }
    let (expected, _) = folder.predict(&text).unwrap();
    assert_eq!(expected.len(), 300);
    for header in ["Y,X1,X2", "sold,site,price"] {
        assert!(folder.predict(&format!("{header}\n{rows}")).unwrap().0 == expected);
    }
}
