use std::cell::RefCell;
use std::path::PathBuf;

use halfstep_models::generate::World;
use halfstep_models::{Error, Model, Options, Prediction, Report, Watcher, train};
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

    pub fn model(&self) -> Vec<u8> {
        std::fs::read(self.path("model")).unwrap()
    }
}

/// Keeps the warnings.
#[derive(Default)]
pub struct Listener {
    pub warnings: RefCell<Vec<String>>,
    pub cancels_when_warned: bool,
}

impl Watcher for Listener {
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

/// Each line made anew from its number and its cells.
pub fn rewritten(text: &str, line: impl Fn(usize, Vec<&str>) -> String) -> String {
    text.lines().enumerate().map(|(number, own)| line(number, own.split(',').collect()) + "\n").collect()
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, Error>, code: u8, message: &str) {
    let error = result.map(drop).unwrap_err();
    assert!(error.kind().exit_code() == code && error.to_string().contains(message), "{error}");
}
