//! The tables through their public interface.

mod files;
mod optimizers;
mod refusals;
mod rounding;
mod support;
mod threads;
