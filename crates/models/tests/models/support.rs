use std::cell::RefCell;
use std::path::PathBuf;

use halfstep_graph::Cpu;
use halfstep_models::generate::World;
use halfstep_models::{Data, Error, Model, Options, Prediction, Report, Watcher, train};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::Value;
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    pub fn train(&self, text: &str, flags: Value) -> Result<Report, Error> {
        train(self.write("data", text), self.path("model"), &options(flags), &())
    }

    pub fn predict(&self, text: &str) -> Result<(Vec<f32>, Prediction), Error> {
        Model::load(self.path("model"))?.predict(self.write("new", text), None, &())
    }

    /// The report, and the notes.
    pub fn train_noted(&self, text: &str, flags: Value) -> (Report, String) {
        let listener = Listener::default();
        let report = train(self.write("data", text), self.path("model"), &options(flags), &listener).unwrap();
        (report, listener.notes.take())
    }

    /// The scores, the report and the notes.
    pub fn predict_noted(&self, text: &str, flags: Value) -> Result<(Vec<f32>, Prediction, String), Error> {
        let listener = Listener::default();
        let options = serde_json::from_value(flags).unwrap();
        let model = Model::load(self.path("model"))?;
        let (scores, report) =
            model.predict_with(Cpu::new(), &Data::files([self.write("new", text)]), &options, &listener)?;
        Ok((scores, report, listener.notes.take()))
    }

    pub fn model(&self) -> Vec<u8> {
        std::fs::read(self.path("model")).unwrap()
    }
}

/// Keeps the notes and the warnings.
#[derive(Default)]
pub struct Listener {
    pub notes: RefCell<String>,
    pub warnings: RefCell<Vec<String>>,
    pub cancels_when_warned: bool,
}

impl Watcher for Listener {
    fn note(&self, text: &str) {
        *self.notes.borrow_mut() += &format!("{text}\n");
    }

    fn warning(&self, text: &str) {
        self.warnings.borrow_mut().push(text.to_owned());
    }

    fn is_cancelled(&self) -> bool {
        self.cancels_when_warned && !self.warnings.borrow().is_empty()
    }
}

pub fn options(flags: Value) -> Options {
    serde_json::from_value(flags).unwrap()
}

/// Rows of `user,ad,site,device,hour,visits,click`, with that header, and 5000 more.
pub fn clicks(rows: u64) -> [String; 2] {
    let mut world = World::new(1);
    [rows, 5000].map(|rows| {
        let mut text = Vec::new();
        world.write(&mut text, rows).unwrap();
        String::from_utf8(text).unwrap()
    })
}

/// A made-up sale. Dear things on late sites are clicked.
pub struct Sale {
    pub number: usize,
    pub click: u8,
    pub site: usize,
    pub price: u32,
}

/// The `header`, and then a line for each of so many sales.
pub fn sales(header: &str, rows: usize, line: impl Fn(Sale) -> String) -> String {
    let mut random = Pcg64Mcg::seed_from_u64(1);
    let mut text = if header.is_empty() { String::new() } else { format!("{header}\n") };
    for number in 0..rows {
        let site = random.random_range(0..6);
        let dearness: f64 = random.random_range(-2.0..2.0);
        let chance = 1.0 / (1.0 + (1.25 - site as f64 / 2.0 - 2.0 * dearness).exp());
        let price = 10 * (110.0 * dearness.exp()) as u32;
        text += &line(Sale { number, click: random.random_bool(chance).into(), site, price });
        text.push('\n');
    }
    text
}

/// Each line made anew from its number and its cells.
pub fn rewritten(text: &str, line: impl Fn(usize, Vec<&str>) -> String) -> String {
    text.lines().enumerate().map(|(number, own)| line(number, own.split(',').collect()) + "\n").collect()
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, Error>, code: u8, message: &str) {
    let error = result.map(drop).unwrap_err();
    assert!(error.kind().exit_code() == code && error.to_string().contains(message), "{error}");
}
