//! Training and prediction through their public interface.

mod formats;
mod metrics;
mod refusals;
mod support;
mod training;
