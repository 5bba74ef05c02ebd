//! Bad data, options and models.

use halfstep_io::tensors::{self, Tensor};
use halfstep_models::{Model, train};
use serde_json::json;

use crate::support::*;

#[test]
fn a_refusal_says_where_and_why_and_keeps_the_earlier_model() {
    let (folder, [known, new]) = (Folder::new(), clicks(3000));
    folder.train(&known, json!({"epochs": 1})).unwrap();
    let (before, with) = (folder.model(), |line: &str| format!("{known}{line}\n"));
    for (text, flags, message) in [
        (with("1,2,site0,device0,3,1"), json!({}), "data, line 3002: this row has 6 value(s)"),
        (with("1,2,site0,device0,3,4,1,9"), json!({}), "line 3002: this row has 8"),
        (with("1,2,site0,device0,3,4x,1"), json!({}), "line 3002: \"4x\" is not a number"),
        (with("1,2,site0,device0,3,4,2"), json!({}), "line 3002: the label \"2\" is a third class"),
        (with("1,2,site0,device0,3,4,"), json!({}), "line 3002: the label is missing"),
        (with("1,2,\"site0,device0,3,4"), json!({}), "line 3002: expected a closing quote"),
        ("1 1:1\n0 2:1 3\n1 2:1\n".into(), json!({}), "line 2: expected feature:value, found \"3\""),
        ("1 1:1\n0 2:one\n".into(), json!({}), "line 2: \"one\" is not a number"),
        (known.clone(), json!({"positive": "sold"}), "--positive \"sold\" is neither of its labels"),
        (known.replace(",0\n", ",1\n"), json!({}), "all 3000 rows have the label \"1\""),
        ("a,label\nx,1\n".into(), json!({}), "only one row"),
        ("a,label\n".into(), json!({}), "no rows"),
        (String::new(), json!({}), "no rows"),
        (known.replacen("click", "sold", 1), json!({}), "--label NAME or NUMBER; the 7 columns are"),
        (known.replacen("site", "ad", 1), json!({}), "two columns are named \"ad\""),
        (known.clone(), json!({"drop": ["cite"]}), "no column \"cite\""),
        (known.clone(), json!({"numeric": ["site"]}), "line 2: \"site"),
        (known.clone(), json!({"drop": ["7"]}), "two roles"),
        (known.clone(), json!({"holdout": 0.9}), "--holdout"),
        (known.clone(), json!({"report": folder.path("data")}), "would replace"),
    ] {
        assert_refused(folder.train(&text, flags), 2, message);
    }
    for arch in ["fm", "deepfm", "dlrm"] {
        assert_refused(folder.train(&known, json!({"lr": 1e6, "arch": arch})), 3, "diverged in epoch 1");
    }
    assert_refused(
        train("absent", folder.path("missing/model"), &options(json!({})), &()),
        2,
        "does not exist",
    );
    assert!(folder.model() == before);

    assert_refused(folder.predict(&new.replacen("hour", "our", 1)), 2, "lacks the column \"hour\"");
    assert_refused(folder.predict("1,2,3\n"), 2, "3 columns");
    assert_refused(folder.predict("1,2,a,b,3,4,maybe\n"), 2, "line 1: the label \"maybe\" is neither");
    assert_refused(folder.predict("1 2:1\n"), 2, "it is libsvm");
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let folder = Folder::new();
    let [known, _] = clicks(100);
    let data = folder.write("data", &known);
    let named_like_a_checkpoint = folder.write("rows.checkpoint", &known);
    for (file, model, flags) in [
        (&data, "./data", json!({})),
        (&named_like_a_checkpoint, "rows", json!({})),
        (&data, "rows", json!({"valid": named_like_a_checkpoint})),
        (&data, "model", json!({"report": folder.path("./model")})),
        (&data, "model", json!({"report": folder.path("model.checkpoint")})),
    ] {
        assert_refused(train(file, folder.path(model), &options(flags), &()), 2, "would replace");
    }
    for input in [data, named_like_a_checkpoint] {
        assert!(std::fs::read_to_string(input).unwrap() == known);
    }
}

#[test]
fn a_table_that_saturates_in_the_last_step_is_not_saved() {
    let folder = Folder::new();
    let [known, _] = clicks(100);
    let flags = json!({"arch": "fm", "lr": 1e7, "batch": 100, "epochs": 1, "holdout": 0});
    assert_refused(folder.train(&known, flags), 3, "overflowed");
}

#[test]
fn a_model_whose_numbers_were_changed_behind_its_checksum_never_panics() {
    let (folder, [known, _]) = (Folder::new(), clicks(40));
    folder.train(&known, json!({"epochs": 1, "arch": "dlrm"})).unwrap();
    let ((text, found), mut refused) = (tensors::load(&folder.path("model"), Model::KIND).unwrap(), 0);
    let starts = (1..text.len())
        .filter(|&at| text.as_bytes()[at].is_ascii_digit() && b":[,".contains(&text.as_bytes()[at - 1]));
    for (at, number) in starts.flat_map(|at| ["0", "7", "4294967295"].map(|number| (at, number))) {
        let changed =
            format!("{}{number}{}", &text[..at], text[at..].trim_start_matches(|c: char| c.is_ascii_digit()));
        let all = found.iter().map(|own| Tensor {
            name: own.name.clone(),
            dtype: own.dtype,
            shape: own.shape.clone(),
            bytes: &own.bytes[..],
        });
        tensors::save(&folder.path("model"), Model::KIND, changed, all.collect()).unwrap();
        refused += usize::from(folder.predict(&known).is_err());
    }
    assert!(refused > 40, "{refused}");
}
