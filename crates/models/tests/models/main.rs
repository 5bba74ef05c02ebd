//! Training and prediction through their public interface.

mod checkpoints;
mod formats;
mod metrics;
mod refusals;
mod support;
mod training;
mod wide;
