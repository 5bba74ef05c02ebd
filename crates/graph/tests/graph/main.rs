//! The runtime through its public interface.

mod building;
mod driver;
mod files;
mod gradients;
mod optimizers;
mod random;
mod shards;
mod streams;
mod support;
