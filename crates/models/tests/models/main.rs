//! Training and prediction through their public interface.

mod checkpoints;
mod columns;
mod formats;
mod labels;
mod metrics;
mod refusals;
mod scoring;
mod support;
mod training;
mod wide;
