//! Weights, regression, the holdout of the latest rows, and what the report tells of them.

use serde_json::json;

use crate::support::*;

fn mean(scores: &[f32]) -> f64 {
    scores.iter().map(|&score| f64::from(score)).sum::<f64>() / scores.len() as f64
}

#[test]
fn weights_undo_the_sampling_of_negatives() {
    let folder = Folder::new();
    let all =
        sales("click,site,price", 12_000, |sale| format!("{},s{},{}", sale.click, sale.site, sale.price));
    let share = all.lines().filter(|line| line.starts_with('1')).count() as f64 / 12_000.0;
    let mut sampled = "click,site,price,w\n".to_owned();
    for (number, line) in all.lines().enumerate().skip(1) {
        if line.starts_with('1') {
            sampled += &format!("{line},1\n");
        } else if number % 4 == 0 {
            sampled += &format!("{line},4\n");
        }
    }
    let report = folder.train(&sampled, json!({"weight": "w", "epochs": 4})).unwrap();
    assert!(report.columns.len() == 2 && (report.base_rate - share).abs() < 0.02, "{report:?}");
    assert!((mean(&folder.predict(&all).unwrap().0) - share).abs() < 0.025);

    folder.train(&sampled, json!({"drop": ["w"], "epochs": 4})).unwrap();
    assert!(mean(&folder.predict(&all).unwrap().0) > share + 0.1);
}

#[test]
fn a_bad_weight_or_number_is_named_with_its_line() {
    let folder = Folder::new();
    let with = |label: &str, weight: &str| format!("y,site,w\n0,a,1\n1,b,2\n{label},a,{weight}\n");
    for (weight, cause) in [
        ("-2", "the weight \"-2\" is negative"),
        ("", "the weight is missing"),
        ("inf", "the weight \"inf\" is not"),
    ] {
        assert_refused(
            folder.train(&with("1", weight), json!({"weight": "w"})),
            2,
            &format!("data, line 4: {cause}"),
        );
    }
    assert_refused(
        folder.train(&with("high", "1"), json!({"task": "regression"})),
        2,
        "line 4: the label \"high\" is not",
    );
    assert_refused(folder.train("y,site,w\n0,a,1\n1,b,0\n", json!({"weight": "w"})), 2, "a weight above 0");
    assert_refused(
        folder.train("y,site\n3,a\n3,b\n", json!({"task": "regression"})),
        2,
        "all rows have the label 3",
    );
}

#[test]
fn regression_learns_a_number_at_any_scale_and_reports_its_error() {
    let folder = Folder::new();
    for (offset, unit) in [(0.0, 1.0), (5e6, 1e4), (0.0, -1e-6)] {
        let value = |sale: &Sale| offset + unit * (sale.site as f64 + f64::from(sale.price).ln());
        let text =
            sales("y,site,price", 4000, |sale| format!("{:e},s{},{}", value(&sale), sale.site, sale.price));
        let flags = json!({"task": "regression", "epochs": 6, "valid": folder.write("valid", &text)});
        let report = folder.train(&text, flags).unwrap();
        let (scores, prediction) = folder.predict(&text).unwrap();
        let labels = text.lines().skip(1).map(|line| line.split(',').next().unwrap().parse::<f64>().unwrap());
        let squares: f64 =
            labels.zip(&scores).map(|(label, &score)| (label - f64::from(score)).powi(2)).sum();
        let error = (squares / 4000.0).sqrt();
        assert!(error < 0.2 * f64::abs(unit), "{error}");
        for reported in [report.rmse, prediction.rmse] {
            assert!((reported.unwrap() / error - 1.0).abs() < 1e-3, "{reported:?} {error}");
        }
        assert_eq!((report.auc, report.log_loss, report.validation_positives), (None, None, None));
    }
}

#[test]
fn the_latest_rows_are_held_out_wherever_they_stand() {
    let folder = Folder::new();
    // On the last two of twenty days the labels turn over, which only a holdout of those days shows in full.
    let text = sales("click,price,day", 4000, |sale| {
        let day = sale.number * 7 % 20 + 1;
        format!("{},{},2024-03-{day:02}", sale.click ^ u8::from(day > 18), sale.price)
    });
    let report = folder.train(&text, json!({"holdout_by": "day", "drop": ["day"], "epochs": 1})).unwrap();
    assert!(report.validation_rows == 400 && report.auc < Some(0.2), "{report:?}");
    let constant = sales("click,price,day", 100, |sale| format!("{},{},5", sale.click, sale.price));
    assert_refused(folder.train(&constant, json!({"holdout_by": "day"})), 2, "needs different values");
}

#[test]
fn the_report_ranks_the_columns_and_counts_the_positives() {
    let folder = Folder::new();
    let text = sales("click,site,price,noise", 8000, |sale| {
        format!("{},s{},{},n{}", sale.click, sale.site, sale.price, sale.number % 7)
    });
    let report = folder.train(&text, json!({"valid": folder.write("valid", &text), "epochs": 4})).unwrap();
    let [site, price, noise] = [0, 1, 2].map(|column| report.columns[column].importance.unwrap());
    assert!(price > site && site > 5.0 * noise && (site + price + noise - 1.0).abs() < 1e-9, "{report:?}");
    let positives = text.lines().filter(|line| line.starts_with('1')).count();
    assert_eq!(
        (report.validation_positives, report.base_rate),
        (Some(positives as u64), positives as f64 / 8000.0)
    );
}

#[test]
fn pairs_remember_what_two_values_do_together() {
    let folder = Folder::new();
    let line = |row: u64| {
        let pair = row.wrapping_mul(0x9e37_79b9) % 1600;
        let label = (pair * pair).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63;
        format!("{label},u{},i{}\n", pair / 40, pair % 40)
    };
    let text = "click,user,item\n".to_owned() + &(0..10_000).map(line).collect::<String>();
    let [with, without] = [json!(null), json!(false)]
        .map(|pairs| folder.train(&text, json!({"pairs": pairs, "dim": 2, "epochs": 4})).unwrap());
    assert!(with.pairs && with.auc > Some(0.95), "{with:?}");
    assert!(!without.pairs && without.auc < Some(0.75), "{without:?}");
}

#[test]
fn a_row_of_totals_is_named() {
    let folder = Folder::new();
    let rows = sales("site,y", 100, |sale| format!("s{},{}", sale.site, sale.number));
    let notes = |text: &str| folder.train_noted(text, json!({"task": "regression", "epochs": 1})).1;
    assert!(!notes(&rows).contains("total"));
    assert!(notes(&(rows + "Total,4950\n")).contains("the label on line 102 is the sum of those above it"));
}
