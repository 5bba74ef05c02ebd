//! `train`, `predict` and `demo clicks`.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use halfstep_models::generate::World;
use tempfile::TempDir;

use crate::support::*;

fn with_clicks(rows: u64) -> TempDir {
    let folder = folder();
    World::new(0).write(File::create(folder.path().join("clicks.csv")).unwrap(), rows).unwrap();
    folder
}

#[test]
fn a_killed_run_resumes_with_the_unbroken_bits() {
    let (folder, line) = (with_clicks(30_000), "train clicks.csv --epochs 3 -o");
    json(run(&folder, &format!("{line} unbroken --json --threads 1")));
    let mut command = Command::new(env!("CARGO_BIN_EXE_halfstep"));
    command
        .args(line.split(' '))
        .args(["model", "--checkpoint-every", "0.01"])
        .current_dir(&folder)
        .env_remove("HALFSTEP_ISA");
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    while !folder.path().join("model.checkpoint").exists() {
        assert!(child.try_wait().unwrap().is_none());
    }
    child.kill().and_then(|()| child.wait()).unwrap();

    assert!(run(&folder, &format!("{line} model --resume")).err.contains("resuming in epoch"));
    assert!(
        fs::read(folder.path().join("model")).unwrap() == fs::read(folder.path().join("unbroken")).unwrap()
    );
}

#[test]
fn a_compiled_trainer_keeps_its_options_and_scores_reach_a_file_or_the_terminal() {
    let folder = with_clicks(2000);
    json(run(&folder, "train clicks.csv -o model --arch fm --seed 4 --compile-only --save-exe exe --json"));
    assert!(!folder.path().join("model").exists());
    assert!(
        run(&folder, "train clicks.csv -o model --load-exe exe --arch dlrm")
            .err
            .contains("compiled with \"fm\"")
    );
    assert!(
        run(&folder, "train clicks.csv -o model --load-exe exe --drop ad")
            .err
            .contains("the data has the sizes")
    );
    assert_eq!(
        json(run(&folder, "train clicks.csv -o model --load-exe exe --epochs 1 --json"))["arch"],
        "fm"
    );
    assert_eq!(json(run(&folder, "inspect model --json"))["options"]["seed"], 4);

    assert_eq!(json(run(&folder, "predict model clicks.csv -o scores --json"))["rows"], 2000);
    assert_eq!(run(&folder, "predict model a.csv -o scores").code, 2);
    let scores = fs::read_to_string(folder.path().join("scores")).unwrap();
    assert!(scores.lines().count() == 2000 && scores == run(&folder, "predict model clicks.csv").out);
}

#[test]
fn the_demo_stays_below_the_best_possible() {
    let said = json(run(&folder(), "demo clicks --rows 20000 --json"));
    let [reached, best] = ["test_auc", "best_possible_auc"].map(|name| said[name].as_f64().unwrap());
    assert!(0.65 < reached && reached < best && best < 0.9, "{reached} {best}");
}

#[test]
fn kept_columns_come_before_the_score_and_stay_text() {
    let folder = with_clicks(1000);
    json(run(&folder, "train clicks.csv clicks.csv -o model --epochs 1 --json"));
    let header = "order,user,ad,site,device,hour,visits\n";
    for (name, orders) in [("a.csv", ["007", "-5"]), ("b.csv", ["=1+1", "\"a, b\""])] {
        let rows: String = orders.map(|order| format!("{order},1,2,site0,device0,3,4\n")).concat();
        fs::write(folder.path().join(name), header.to_owned() + &rows).unwrap();
    }
    let plain = run(&folder, "predict model a.csv b.csv").out;
    let score = plain.lines().next().unwrap();
    let kept = run(&folder, "predict model a.csv b.csv --keep order,ad");
    let rows = ["007", "-5", "'=1+1", "\"a, b\""].map(|order| format!("{order},2,{score}\n"));
    assert_eq!(kept.out, "order,ad,score\n".to_owned() + &rows.concat());
    assert!(kept.err.contains("1 kept cell got a leading '"), "{}", kept.err);
    let refused = run(&folder, "predict model a.csv --keep basket");
    assert!(refused.code == 2 && refused.err.contains("a.csv: it has no column \"basket\" to keep"));
}

#[test]
fn only_the_new_model_may_replace_the_one_that_it_goes_on_from() {
    let folder = with_clicks(1000);
    fs::create_dir(folder.path().join("parts")).unwrap();
    fs::copy(folder.path().join("clicks.csv"), folder.path().join("parts/0.csv")).unwrap();
    json(run(&folder, "train parts -o model --epochs 1 --json"));
    let earlier = fs::read(folder.path().join("model")).unwrap();
    for line in [
        "train parts -o next --init model --report model",
        "train parts -o parts/0.csv",
        "predict model parts -o parts/0.csv",
        "export model --onnx model",
    ] {
        assert_eq!(run(&folder, line).code, 2, "{line}");
    }
    assert!(fs::read(folder.path().join("model")).unwrap() == earlier);
    json(run(&folder, "train parts -o model --init model --epochs 1 --json"));
    assert!(fs::read(folder.path().join("model")).unwrap() != earlier);
    let inputs = json(run(&folder, "export model --onnx model.onnx --json"))["inputs"].clone();
    assert_eq!(inputs[2], serde_json::json!({"name": "site", "dtype": "string"}));
}
