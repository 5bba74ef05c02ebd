//! The same rows in other spellings and formats.

use serde_json::json;

use crate::support::*;

#[test]
fn scores_do_not_depend_on_how_a_file_was_saved() {
    let (folder, [known, new]) = (Folder::new(), clicks(2000));
    let with_words = |yes: &str, no: &str| {
        rewritten(&known, |line, cells| {
            format!(
                "{},{}",
                cells[..6].join(","),
                if line == 0 {
                    "Click"
                } else if cells[6] == "1" {
                    yes
                } else {
                    no
                }
            )
        })
    };
    let scores = |text: &str, flags| {
        folder
            .train(text, flags)
            .and_then(|_| folder.predict(&rewritten(&new, |_, cells| cells[..6].join(","))))
            .unwrap()
            .0
    };
    let expected = scores(&known, json!({"epochs": 1}));
    for text in [
        format!(
            "\u{feff}Clicks of March;;;;;;\r\n\r\n{};;;;;;\r\n",
            known.replace(',', ";").replace('\n', "\r\n")
        ),
        rewritten(&known, |line, cells| {
            format!("{},{}", if line == 0 { String::new() } else { line.to_string() }, cells.join(","))
        }),
        rewritten(&known, |line, cells| {
            format!(
                "{}\"{}\"",
                if line == 0 { String::new() } else { format!("\"{line}\" ") },
                cells.join("\" \"")
            )
        }),
        rewritten(&known, |line, cells| {
            format!("{}{}\t{}\t", cells[0], if line == 0 { "" } else { ".0" }, cells[1..].join("\t"))
        }),
        format!("# {known}"),
        with_words("+1", "-1"),
        with_words("TRUE", "False."),
        with_words("bought", "left"),
    ] {
        assert!(scores(&text, json!({"epochs": 1})) == expected, "{}", &text[..200]);
    }
    let with_remark = rewritten(&known, |line, cells| {
        format!("{},{}", cells.join(","), if line == 0 { "remark" } else { "\"a, \"\"b\"\"\nc\"" })
    });
    assert!(scores(&with_remark, json!({"epochs": 1, "drop": ["remark"]})) == expected);
    assert!(scores(known.split_once('\n').unwrap().1, json!({"epochs": 1, "label": "7"})) == expected);
}

#[test]
fn prediction_finds_columns_by_name_or_position_and_takes_odd_values() {
    let (folder, [known, new]) = (Folder::new(), clicks(2000));
    folder.train(&known, json!({"epochs": 1})).unwrap();
    let (expected, prediction) = folder.predict(&new).unwrap();
    let reversed = rewritten(&new, |line, cells| {
        format!(
            "{},other",
            if line == 0 {
                "VISITS,hour,device,site,ad,user".to_owned()
            } else {
                cells[..6].iter().rev().copied().collect::<Vec<_>>().join(",")
            }
        )
    });
    let (scores, unlabelled) = folder.predict(&reversed).unwrap();
    assert!(
        scores == expected && prediction.auc.is_some() && (unlabelled.rows, unlabelled.auc) == (5000, None)
    );
    assert_eq!(folder.predict(new.lines().nth(1).unwrap()).unwrap().0, expected[..1]);

    let (scores, odd) = folder
        .predict("user,ad,site,device,hour,visits,click\n0,0,new,newer,-5,1e300,1\n0,0,site0,device0,,NA,\n")
        .unwrap();
    assert!(scores.iter().all(|&score| score > 0.0 && score < 1.0));
    assert_eq!((odd.rows, odd.labelled_rows, odd.unseen, odd.auc), (2, 1, 2, None));
}

#[test]
fn criteo_libsvm_and_libffm_need_no_flags() {
    let (folder, files) = (Folder::new(), clicks(20_000));
    let hashed = |cell: &str| {
        format!(
            "{:08x}",
            cell.bytes().fold(1u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
        )
    };
    let criteo = |cells: Vec<&str>| {
        format!(
            "{}\t{}\t{}{}\t{}{}",
            cells[6],
            cells[4],
            cells[5],
            "\t".repeat(11),
            cells[..4].iter().map(|cell| hashed(cell)).collect::<Vec<_>>().join("\t"),
            "\t".repeat(22)
        )
    };
    let libsvm = |cells: Vec<&str>| {
        format!(
            "{} qid:3 u{}:1 a{}:1 {}:1 9:{} {}# note",
            cells[6],
            cells[0],
            cells[1],
            cells[2],
            cells[5],
            if cells[3] == "device0" { "" } else { "8:1 7:0 " }
        )
    };
    let libffm = |cells: Vec<&str>| {
        format!(
            "{} 0:{}:1 1:{}:1 2:{}:1 2:{}:1 3:0:{}",
            cells[6], cells[0], cells[1], cells[2], cells[3], cells[5]
        )
    };
    for (format, columns) in [(&criteo as &dyn Fn(Vec<&str>) -> String, 39), (&libsvm, 1), (&libffm, 4)] {
        let [known, new] = files
            .each_ref()
            .map(|text| rewritten(text.split_once('\n').unwrap().1, |_, cells| format(cells)));
        let report = folder.train(&known, json!({"epochs": 3})).unwrap();
        let auc = folder.predict(&new).unwrap().1.auc.unwrap();
        assert!(report.columns.len() == columns && auc > 0.64, "{columns} columns: {auc}");
    }
}

#[test]
fn rows_of_many_features_are_grouped_for_the_networks() {
    let line = |row: usize| {
        format!(
            "{} {}\n",
            row % 2,
            (0..60 + row % 41)
                .map(|place| format!("{}:0.5", 2 * place + row % 2))
                .collect::<Vec<_>>()
                .join(" ")
        )
    };
    let (folder, text) = (Folder::new(), (0..300).map(line).collect::<String>() + "1 1:1 3:1 5:1\n0\n");
    for arch in ["deepfm", "dlrm"] {
        assert!(folder.train(&text, json!({"arch": arch, "epochs": 3})).unwrap().auc > Some(0.95));
    }
}
