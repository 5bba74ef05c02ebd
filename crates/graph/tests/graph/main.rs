//! The runtime through its public interface.

mod building;
mod driver;
mod files;
mod gradients;
mod optimizers;
mod random;
mod streams;
mod support;
