//! Click models as graphs on the runtime: from a file of labelled rows to a model, and from a model to scores.
//!
//! `docs/training.md` is the manual.

#![forbid(unsafe_code)]

mod data;
mod error;
pub mod generate;
mod metrics;
mod model;
mod network;
mod options;
mod overlap;
mod page;
mod predict;
mod report;
mod stored;
mod training;

pub use error::Error;
pub use metrics::Metrics;
pub use model::Model;
pub use options::{Architecture, Dates, Decimal, InputOptions, Options};
pub use predict::{Predicting, PredictingWith};
pub use report::{Column, Epoch, Prediction, Report, Watcher};
pub use training::{Training, train, train_on};
