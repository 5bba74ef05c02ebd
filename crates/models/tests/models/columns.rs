//! What kind of column each is taken for.

use halfstep_models::Report;
use serde_json::json;

use crate::support::*;

fn encodings(report: &Report, name: &str) -> String {
    report.columns.iter().find(|column| column.name == name).unwrap().encodings.join(" ")
}

/// Spreads small numbers over all 64 bits.
fn scrambled(number: usize) -> i64 {
    (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64
}

#[test]
fn each_kind_of_column_gets_its_encodings() {
    type Cell = fn(&Sale) -> String;
    let cases: [(&str, Cell, &str); 15] = [
        ("a", |sale| format!("${}.50", sale.price), "number"),
        ("a", |sale| format!("{} %", sale.price / 100), "number"),
        ("a", |sale| if sale.number == 7 { "inf".into() } else { sale.price.to_string() }, "number"),
        ("age", |sale| (18 + sale.number * 7 % 50).to_string(), "number"),
        ("a", |sale| (18 + sale.number * 7 % 50).to_string(), "number category"),
        (
            "a",
            |sale| if sale.number % 9 == 0 { "free".into() } else { format!("{}.5", sale.price) },
            "number category",
        ),
        ("a", |sale| (1_700_000_000 + sale.number * 500).to_string(), "time weekday hour"),
        ("a", |sale| (1_700_000_000_000 + sale.number).to_string(), "time"),
        ("a", |sale| format!("2024-03-{:02}", 1 + sale.number % 28), "time weekday"),
        ("a", |sale| format!("202403{:02}", 1 + sale.number % 7), "time weekday category"),
        ("a", |sale| format!("{}:{:02}", sale.number % 24, sale.number % 60), "time hour"),
        ("a", |sale| scrambled(sale.number % 40).to_string(), "category"),
        ("a", |sale| (scrambled(sale.number % 40) >> 32).to_string(), "category"),
        ("user_id", |sale| (1_700_000_000 + sale.number % 40).to_string(), "category"),
        ("a", |sale| format!("1.{}.{}", sale.site, sale.number % 15), "category"),
    ];
    let folder = Folder::new();
    for (name, cell, expected) in cases {
        let text = sales(&format!("click,{name}"), 600, |sale| format!("{},{}", sale.click, cell(&sale)));
        let report = folder.train(&text, json!({"epochs": 1})).unwrap();
        assert_eq!(encodings(&report, name), expected, "{}", &text[..80]);
        assert_eq!(folder.predict(&text).unwrap().0.len(), 600);
    }
}

#[test]
fn the_weekday_and_the_hour_carry_over_to_later_days() {
    // Clicks come on Saturdays, and at night. The first day is a Monday.
    let line = |first_day: usize, sale: Sale| {
        let hours = 24 * first_day + sale.number * 5 % (24 * 28);
        let click = hours / 24 % 7 == 5 || hours % 24 < 6;
        format!("{},{}", u8::from(click), 1_704_067_200 + 3600 * hours + sale.site)
    };
    let folder = Folder::new();
    folder.train(&sales("click,at", 20_000, |sale| line(0, sale)), json!({"epochs": 2})).unwrap();
    let (_, later) = folder.predict(&sales("click,at", 1000, |sale| line(70, sale))).unwrap();
    assert!(later.auc > Some(0.99), "{later:?}");
}

#[test]
fn thousands_separators_change_no_score() {
    let folder = Folder::new();
    let saved = |separator: &str, mark: &str| {
        sales(&["click", "site", "n"].join(separator), 3000, |Sale { click, site, price, .. }| {
            let price = if price < 1000 {
                price.to_string()
            } else {
                format!("{}{mark}{:03}", price / 1000, price % 1000)
            };
            format!("{click}{separator}s{site}{separator}{price}")
        })
    };
    let clean = saved(",", "");
    folder.train(&clean, json!({"epochs": 1})).unwrap();
    let (expected, _) = folder.predict(&clean).unwrap();
    for text in [saved("\t", ","), saved(";", "."), saved(";", "\u{a0}")] {
        assert!(folder.predict(&text).unwrap().0 == expected, "{}", &text[..80]);
        let other = Folder::new();
        assert_eq!(other.train_noted(&text, json!({"epochs": 1})).1, "");
        assert!(other.predict(&clean).unwrap().0 == expected, "{}", &text[..80]);
    }
}

#[test]
fn a_late_cell_corrects_how_the_earlier_ones_were_read() {
    let folder = Folder::new();
    let saved = |date: fn(usize) -> String| {
        sales("click,day", 6000, |sale| format!("{},{}", sale.click, date(1 + sale.number / 400)))
    };
    let iso = saved(|day| format!("2024-02-{day:02}"));
    let day_first = saved(|day| format!("{day:02}/02/2024"));
    folder.train(&iso, json!({"epochs": 1})).unwrap();
    let (expected, _) = folder.predict(&iso).unwrap();
    assert_refused(
        folder.predict(&day_first),
        2,
        "line 2: in the column \"day\", \"01/02/2024\" was taken as month",
    );
    assert!(folder.predict_noted(&day_first, json!({"dates": "dmy"})).unwrap().0 == expected);

    assert_eq!(folder.train_noted(&day_first, json!({"epochs": 1})).1, "");
    assert!(folder.predict(&iso).unwrap().0 == expected);
    assert!(folder.predict(&day_first).unwrap().0 == expected);
}

#[test]
fn a_guess_is_noted_and_an_option_settles_it() {
    let folder = Folder::new();
    let text = sales("click;n", 300, |sale| format!("{};{},125", sale.click, 1 + sale.price / 100));
    let (_, notes) = folder.train_noted(&text, json!({"epochs": 1}));
    assert!(
        notes.contains("on line 2 is taken to have a decimal mark") && notes.contains("--decimal"),
        "{notes}"
    );
    let scores = || folder.predict("n\n2.5\n50.5\n").unwrap().0;
    assert_ne!(scores()[0], scores()[1]);
    assert_eq!(folder.train_noted(&text, json!({"epochs": 1, "decimal": "point"})).1, "");
    assert_eq!(scores()[0], scores()[1]);
}
