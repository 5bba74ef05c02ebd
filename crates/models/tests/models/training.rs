//! What training learns, and that it repeats exactly.

use halfstep_models::train;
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
    let auc = |text: &str, cap: usize, pairs: Option<bool>| {
        folder
            .train(text, json!({"arch": "fm", "epochs": 1, "max_categories": cap, "pairs": pairs}))
            .and_then(|_| folder.predict(&new))
            .unwrap()
            .1
            .auc
            .unwrap()
    };
    let mut lines: Vec<_> = known.lines().collect();
    lines[1..].sort_by_key(|line| line.ends_with('1'));
    for pairs in [None, Some(false)] {
        let usual = auc(&known, 9999, pairs);
        let sorted = auc(&lines.join("\n"), 9999, pairs);
        let capped = auc(&known, 300, pairs);
        assert!(usual > 0.72 && sorted > usual - 0.01 && capped > 0.7, "{usual} {sorted} {capped}");
        if pairs == Some(false) {
            assert!(capped > usual - 0.03, "{usual} {capped}");
        }
    }
}

#[test]
fn a_model_that_is_worse_than_the_base_rate_gets_a_warning() {
    let folder = Folder::new();
    let rows = |flip: usize| -> String {
        (0..400).map(|row| format!("{} {}:1\n", (row + flip) % 2, row % 2)).collect()
    };
    let warnings = |validation: &str| {
        let listener = Listener::default();
        let flags = json!({"valid": folder.write("valid", validation), "epochs": 1});
        train(folder.write("data", &rows(0)), folder.path("model"), &options(flags), &listener).unwrap();
        listener.warnings.into_inner()
    };
    assert_eq!(warnings(&rows(0)), [""; 0]);
    let said = warnings(&rows(1));
    assert!(
        said.len() == 1 && said[0].contains("worse than") && said[0].contains("against 0.6931"),
        "{said:?}"
    );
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

#[test]
fn closing_epochs_teach_the_held_out_rows_too() {
    let folder = Folder::new();
    // The latest rows are held out, and only they have a site that is new, and always clicked.
    let text = sales("click,site,price,day", 4000, |sale| {
        let is_new_site = sale.number >= 3600 && sale.number % 50 == 0;
        let (click, site) = if is_new_site { (1, 6) } else { (sale.click, sale.site) };
        format!("{click},s{site},{},{}", sale.price, sale.number)
    });
    let flags = json!({"holdout_by": "day", "drop": ["day"], "epochs": 3, "lr": 0.0005});
    let report = folder.train(&text, flags.clone()).unwrap();
    assert_eq!((report.validation_rows, report.best_epoch, report.closing_epochs), (400, 3, 1));
    let other_labels = text.replace("1,s6,", "0,s6,");
    let score = || folder.predict("site,price\ns6,1100\n").unwrap().0[0];
    let when_clicked = score();
    assert_eq!(folder.train(&other_labels, flags).unwrap().best_epoch, 3);
    assert!(score() < when_clicked);
}
