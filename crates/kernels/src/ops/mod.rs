//! Loops whose speed is bounded by memory. They are plain Rust, compiled once for each instruction set.

pub mod elementwise;
pub mod half_sums;
pub mod pairs;
mod reduction;
pub mod vector;

pub use reduction::Reduction;
