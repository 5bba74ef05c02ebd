//! The runtime through its public interface.

mod building;
mod driver;
mod files;
mod gradients;
mod optimizers;
mod random;
mod random_graphs;
mod shards;
mod streams;
mod support;
