//! Kernels on the rows of an embedding table: pooled look-up, and the fused backward pass and optimizer.
//!
//! They run on the calling thread, and every instruction set gives the same bits.

#[cfg(target_arch = "aarch64")]
mod arm;
mod bags;
mod layout;
mod pool;
mod rounding;
mod rows;
#[cfg(test)]
mod testing;
mod update;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use bags::BagSlice;
pub use pool::Pooler;
pub use rounding::{RandomKey, Rounding};
pub use rows::{Format, LARGEST_DIM, Rows, RowsError, RowsMut};
pub use update::{Decay, RowUpdater, Rule, Step, Trainable};
