//! Training and prediction through their public interface.

mod bags;
mod checkpoints;
mod columns;
mod formats;
mod init;
mod labels;
mod metrics;
mod refusals;
mod scoring;
mod serving;
mod sources;
mod support;
mod targets;
mod training;
mod wide;
