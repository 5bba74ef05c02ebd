//! What training learns, and that it repeats exactly.

use std::cell::Cell;

use halfstep_models::{Watcher, train};
use serde_json::json;

use crate::support::*;

#[test]
fn each_architecture_learns_and_threads_leave_its_file_unchanged() {
    let (folder, [known, new]) = (Folder::new(), clicks(30_000));
    for arch in ["fm", "deepfm", "dlrm"] {
        let [one, three] = [1, 3].map(|threads| {
            folder
                .train(&known, json!({"arch": arch, "epochs": 3, "batch": 1000, "threads": threads}))
                .map(|_| folder.model())
                .unwrap()
        });
        let auc = folder.predict(&new).unwrap().1.auc.unwrap();
        assert!(one == three && auc > 0.66, "{arch}: {auc}");
    }
}

#[test]
fn the_saved_model_is_the_best_epoch_and_its_figures_are_reported() {
    let (folder, [known, new]) = (Folder::new(), clicks(5000));
    let report = folder
        .train(&known, json!({"valid": folder.write("valid", &new), "l2": 0.1, "patience": 2}))
        .unwrap();
    let prediction = folder.predict(&new).unwrap().1;
    assert_eq!((report.epochs, report.auc), (report.best_epoch + 2, prediction.auc));
    assert!((report.log_loss.unwrap() - prediction.log_loss.unwrap()).abs() < 1e-12 && prediction.unseen > 0);
    let kinds: Vec<_> = report.columns.iter().map(|own| own.kind).collect();
    assert_eq!(kinds, ["category", "category", "category", "category", "number", "number"]);
}

#[test]
fn a_file_sorted_by_label_and_a_capped_vocabulary_still_train() {
    let (folder, [known, new]) = (Folder::new(), clicks(300_000));
    let auc = |text: &str, cap: usize| {
        folder
            .train(text, json!({"arch": "fm", "epochs": 1, "max_categories": cap}))
            .and_then(|_| folder.predict(&new))
            .unwrap()
            .1
            .auc
            .unwrap()
    };
    let mut lines: Vec<_> = known.lines().collect();
    lines[1..].sort_by_key(|line| line.ends_with('1'));
    let [usual, sorted, capped] = [auc(&known, 9999), auc(&lines.join("\n"), 9999), auc(&known, 300)];
    assert!(usual > 0.72 && sorted > usual - 0.01 && capped > usual - 0.03, "{usual} {sorted} {capped}");
}

/// Cancels after so many steps.
struct Impatient(Cell<usize>);

impl Watcher for Impatient {
    fn training(&self, _: usize, _: f64, _: f64) {
        self.0.set(self.0.get() - 1);
    }

    fn is_cancelled(&self) -> bool {
        self.0.get() == 0
    }
}

#[test]
fn a_run_that_is_stopped_again_and_again_gives_the_unbroken_bits() {
    let (folder, [known, _]) = (Folder::new(), clicks(4000));
    let flags = json!({"epochs": 6, "batch": 100, "l2": 0.1, "resume": true});
    folder.train(&known, flags.clone()).unwrap();
    let (unbroken, mut stops) = (folder.model(), 0);
    std::fs::remove_file(folder.path("model")).unwrap();
    // An epoch has 36 steps, so some stops fall on its last one.
    while let Err(error) =
        train(folder.path("data"), folder.path("model"), &options(flags.clone()), &Impatient(24.into()))
    {
        assert!(error.to_string().contains("cancelled") && !folder.path("model").exists(), "{error}");
        assert_refused(
            folder.train(&known, json!({"batch": 100, "resume": true})),
            2,
            "made with --l2 0.1, not 15.0",
        );
        assert_refused(folder.train(&known.replacen("site0", "site1", 1), flags.clone()), 2, "other data");
        folder.write("data", &known);
        stops += 1;
    }
    assert!(stops >= 6 && folder.model() == unbroken && !folder.path("model.checkpoint").exists());
}

#[test]
fn the_page_keeps_names_as_text() {
    let (folder, [known, _]) = (Folder::new(), clicks(2000));
    folder
        .train(&known.replacen("site", "<script>&", 1), json!({"epochs": 2, "report": folder.path("page")}))
        .unwrap();
    let page = std::fs::read_to_string(folder.path("page")).unwrap();
    assert!(page.contains("&lt;script&gt;&amp;") && !page.contains("<script") && !page.contains("NaN"));
    assert_eq!(page.matches("<svg").count(), 4);
}
