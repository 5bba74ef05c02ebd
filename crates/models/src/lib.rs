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
mod onnx;
mod options;
mod overlap;
mod page;
mod predict;
mod report;
mod serving;
mod stored;
mod training;

pub use data::Data;
pub use error::Error;
pub use halfstep_frames::{Frame, arrow_array, arrow_schema};
pub use metrics::Metrics;
pub use model::{Embeddings, Model};
pub use onnx::OnnxInput;
pub use options::{Architecture, Dates, Decimal, InputOptions, Options, Task};
pub use predict::{Predicting, Scores, Scoring};
pub use report::{Column, Epoch, Prediction, Report, Watcher};
pub use training::{Training, train, train_data, train_on};
