//! Stopping and resuming.

use std::cell::Cell;
use std::fs;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use halfstep_comm::{CommError, Communicator, Ranks, Window};
use halfstep_graph::{Cpu, Driver};
use halfstep_models::{Error, Report, Training, Watcher, train};
use serde_json::{Value, json};

use crate::support::*;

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

/// Trains on the folder's data for at most so many `steps`.
fn train_for(folder: &Folder, flags: Value, steps: usize) -> Result<Report, Error> {
    train(folder.path("data"), folder.path("model"), &options(flags), &Impatient(steps.into()))
}

#[test]
fn a_run_that_is_stopped_again_and_again_gives_the_unbroken_bits() {
    let folder = Folder::new();
    let [known, _] = clicks(4000);
    let flags = json!({"epochs": 6, "batch": 100, "l2": 0.1, "resume": true});
    folder.train(&known, flags.clone()).unwrap();
    let unbroken = folder.model();
    fs::remove_file(folder.path("model")).unwrap();
    let mut stops = 0;
    // An epoch has 36 steps, so some stops fall on its last one.
    while let Err(error) = train_for(&folder, flags.clone(), 24) {
        assert!(error.to_string().contains("cancelled") && !folder.path("model").exists(), "{error}");
        stops += 1;
    }
    assert!(stops >= 6 && folder.model() == unbroken && !folder.path("model.checkpoint").exists());
}

#[test]
fn the_closing_epochs_resume_with_the_unbroken_bits_too() {
    let folder = Folder::new();
    let flags = json!({"epochs": 6, "batch": 300, "lr": 0.003, "resume": true});
    assert_eq!(folder.train(&clicks(4000)[0], flags.clone()).unwrap().closing_epochs, 2);
    let unbroken = folder.model();
    // Six epochs have 72 steps, and the closing ones have 28.
    assert_refused(train_for(&folder, flags.clone(), 70), 1, "cancelled");
    let stops = (0..100).take_while(|_| train_for(&folder, flags.clone(), 1).is_err()).count();
    assert!(stops > 10 && folder.model() == unbroken, "{stops}");
}

#[test]
fn a_checkpoint_supplies_every_option_and_the_encoding() {
    let folder = Folder::new();
    let [known, new] = clicks(2000);
    let without_header = known.split_once('\n').unwrap().1;
    let libffm = rewritten(without_header, |_, cells| {
        format!("{} 0:{}:1 1:{}:1 1:{}:1 2:0:{}", cells[6], cells[0], cells[1], cells[2], cells[5])
    });
    // Its column of fractions has more values than a vocabulary keeps, and so has its column of integers.
    let many_values =
        (0..20_000).map(|row| format!("{},{row}.5,-{}\n", row % 7 / 4, row * 7)).collect::<String>();
    let valid = folder.write("valid", &new);
    for (text, mut flags) in [
        (
            &*known,
            json!({"categorical": ["hour"], "numeric": ["ad"], "drop": ["site"], "holdout": 0.3, "seed": 5}),
        ),
        (
            &known,
            json!({
                "max_categories": 50, "arch": "dlrm", "table": "bf16", "dim": 3, "lr": 0.02, "valid": valid,
            }),
        ),
        (&format!("# {known}"), json!({"batch": 50, "l2": 2, "patience": 1})),
        (without_header, json!({"label": "7", "header": false})),
        (&libffm, json!({"max_categories": 200})),
        (&many_values, json!({"label": "1", "arch": "fm"})),
    ] {
        flags["epochs"] = json!(2);
        folder.train(text, flags.clone()).unwrap();
        let unbroken = folder.model();
        assert_refused(train_for(&folder, flags.clone(), 20), 1, "cancelled");
        folder.train(text, json!({"resume": true, "valid": flags["valid"]})).unwrap();
        assert!(folder.model() == unbroken, "{flags}");
    }
}

#[test]
fn a_checkpoint_that_does_not_fit_is_refused_and_kept() {
    let folder = Folder::new();
    let [known, new] = clicks(1000);
    folder.write("data", &known);
    assert_refused(train_for(&folder, json!({"l2": 0.1}), 5), 1, "cancelled");
    let checkpoint = fs::read(folder.path("model.checkpoint")).unwrap();
    let flipped = known.replace(",0\n", ",no\n").replace(",1\n", ",0\n").replace(",no\n", ",1\n");
    for (text, mut flags, message) in [
        (&*known, json!({"l2": 15}), "made with --l2 0.1, not 15.0"),
        (&known, json!({"holdout": 0.2}), "made with --holdout 0.1, not 0.2"),
        (&known, json!({"max_categories": 9}), "made with --max-categories 250000, not 9"),
        (&known, json!({"valid": folder.write("valid", &new)}), "made without --valid"),
        (&known, json!({"drop": ["ad"]}), "other choices of columns"),
        (&known, json!({"numeric": ["site"]}), "other choices of columns"),
        (&known, json!({"label": "device"}), "other choices of columns"),
        (&known.replacen("site0", "site1", 1), json!({}), "other data"),
        (&known.replace("site0", "site00"), json!({}), "other data"),
        (&known.replacen("hour", "day", 1), json!({}), "other data"),
        (&flipped, json!({}), "other data"),
        ("1 1:1\n0 2:1\n", json!({}), "other data"),
    ] {
        flags["resume"] = json!(true);
        assert_refused(folder.train(text, flags), 2, message);
    }
    assert!(fs::read(folder.path("model.checkpoint")).unwrap() == checkpoint);
    folder
        .train(&known, json!({"resume": true, "l2": 0.1, "categorical": ["SITE"], "label": "7", "epochs": 1}))
        .unwrap();
}

#[test]
fn a_run_warns_before_it_discards_a_checkpoint() {
    let folder = Folder::new();
    let [known, _] = clicks(1000);
    let data = folder.write("data", &known);
    let checkpoint = folder.write("model.checkpoint", "earlier");
    let flags = options(json!({"epochs": 1, "holdout": 0}));

    let careful = Listener { cancels_when_warned: true, ..Listener::default() };
    assert_refused(train(&data, folder.path("model"), &flags, &careful), 1, "cancelled");
    assert_eq!(fs::read_to_string(&checkpoint).unwrap(), "earlier");

    // The second run finds no checkpoint, and adds no warning.
    let listener = Listener::default();
    for _ in 0..2 {
        train(&data, folder.path("model"), &flags, &listener).unwrap();
    }
    let said = listener.warnings.into_inner();
    assert!(
        said.len() == 1 && said[0].contains("discard") && said[0].contains("model.checkpoint"),
        "{said:?}"
    );
}

/// One of two ranks that are threads.
struct Peer {
    rank: usize,
    to_other: Sender<Vec<u8>>,
    from_other: Mutex<Receiver<Vec<u8>>>,
}

impl Communicator for Peer {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        2
    }

    fn send(&self, to: usize, bytes: &[u8]) -> Result<(), CommError> {
        self.to_other.send(bytes.to_vec()).map_err(|_| CommError::Gone(to))
    }

    fn receive(&self, from: usize, bytes: &mut [u8]) -> Result<(), CommError> {
        let message = self.from_other.lock().unwrap().recv().map_err(|_| CommError::Gone(from))?;
        bytes.copy_from_slice(&message);
        Ok(())
    }

    fn window(&self, _: usize, _: usize) -> Result<Box<dyn Window + '_>, CommError> {
        unreachable!("training opens no window")
    }
}

#[test]
fn only_the_first_rank_needs_the_checkpoint() {
    let folder = Folder::new();
    let [known, _] = clicks(1000);
    let flags = json!({"epochs": 2, "dim": 4, "drop": ["ad"], "table": "f32"});
    let unbroken = folder.train(&known, flags.clone()).unwrap().log_loss.unwrap();
    assert_refused(train_for(&folder, flags, 40), 1, "cancelled");

    let resume = |peer: Peer, model: &str| {
        let ranks = Ranks(Arc::new(peer));
        let data = folder.path("data");
        let flags = options(json!({"resume": true}));
        let training = Training::new(&data, &folder.path(model), &flags, &(), (2, ranks.is_first())).unwrap();
        let driver = Driver::new().device(Cpu::new().threads(1).ranks(ranks.clone()));
        driver.run(&mut training.among(ranks)).unwrap().unwrap().log_loss.unwrap()
    };
    let (to_second, from_first) = channel();
    let (to_first, from_second) = channel();
    let first = Peer { rank: 0, to_other: to_second, from_other: Mutex::new(from_second) };
    let second = Peer { rank: 1, to_other: to_first, from_other: Mutex::new(from_first) };
    let resumed = std::thread::scope(|scope| {
        scope.spawn(|| resume(second, "elsewhere/model"));
        resume(first, "model")
    });
    assert!((resumed - unbroken).abs() < 1e-4, "{resumed} {unbroken}");
}
