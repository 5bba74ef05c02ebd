//! Going on from an earlier model.

use halfstep_io::tensors;
use halfstep_models::Model;
use serde_json::json;

use crate::support::*;

/// Rows of some `users`, of whom every third clicks.
fn day(users: std::ops::Range<usize>) -> String {
    let line = |row: usize| {
        let user = users.start + row % users.len();
        format!("{},user number {user},s{}\n", u8::from(user.is_multiple_of(3)), row % 7)
    };
    "click,user,site\n".to_owned() + &(0..3000).map(line).collect::<String>()
}

fn with_monday() -> Folder {
    let folder = Folder::new();
    folder.train(&day(0..60), json!({"epochs": 4})).unwrap();
    std::fs::copy(folder.path("model"), folder.path("monday")).unwrap();
    folder
}

#[test]
fn new_categories_get_rows_and_absent_ones_keep_their_embeddings() {
    let folder = with_monday();
    let turned = rewritten(&day(30..90), |_, cells| [cells[2], cells[0], cells[1]].join(","));
    folder.train(&turned, json!({"init": folder.path("monday"), "epochs": 4})).unwrap();
    let [before, after] =
        ["monday", "model"].map(|name| Model::load(folder.path(name)).unwrap().embeddings("user").unwrap());
    assert_eq!(after.names, Vec::from_iter((0..90).map(|user| format!("user number {user}"))));
    let absent = 30 * after.dim;
    assert!(after.vectors[..absent] == before.vectors[..absent]);
    assert!(after.vectors[absent..2 * absent] != before.vectors[absent..]);
    assert!(folder.predict(&day(0..90)).unwrap().1.auc > Some(0.99));
}

#[test]
fn the_optimizers_go_on_from_their_state() {
    let folder = with_monday();
    folder.train(&day(30..90), json!({"init": folder.path("monday"), "epochs": 1})).unwrap();
    let [before, after] = ["monday", "model"].map(|name| {
        let tensors = tensors::load_with_version(&folder.path(name), Model::KIND, 1).unwrap().tensors;
        let sums = tensors
            .into_iter()
            .filter(|own| own.name.starts_with("table."))
            .max_by_key(|own| own.bytes.len())
            .unwrap();
        bytemuck::pod_collect_to_vec::<u8, f32>(&sums.bytes)
    });
    // The table starts with the rows for no value and for unseen users.
    assert!(before[2..32].iter().all(|&sum| sum > 0.0) && before[2..32] == after[2..32]);
    assert!((32..62).all(|row| after[row] > before[row]));
}

#[test]
fn a_model_of_other_columns_or_shapes_is_refused_and_stays() {
    let folder = with_monday();
    let earlier = folder.model();
    let init = folder.path("model");
    let narrower = rewritten(&day(0..60), |_, cells| cells[..2].join(","));
    let wider =
        rewritten(&day(0..60), |line, cells| cells.join(",") + if line == 0 { ",extra" } else { ",1" });
    for (text, flags, cause) in [
        (&narrower, json!({"init": init}), "it lacks the column \"site\""),
        (&wider, json!({"init": init}), "the model has no column \"extra\""),
        (&day(0..60), json!({"init": init, "dim": 8}), "it was made with --dim 16, not 8"),
        (&day(0..60), json!({"init": init, "task": "regression"}), "--task"),
        (&day(0..60).replace("\n1,", "\n2,"), json!({"init": init}), "\"2\""),
    ] {
        assert_refused(folder.train(text, flags), 2, cause);
    }
    assert!(folder.model() == earlier);
    folder.train(&wider, json!({"init": init, "drop": ["extra"], "epochs": 1})).unwrap();
    assert!(folder.model() != earlier);
}
