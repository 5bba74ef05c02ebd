//! Kernels on the rows of an embedding table: pooled look-up, and the fused backward pass and optimizer.
//!
//! They run on the calling thread, and every instruction set gives the same bits.

#[cfg(target_arch = "aarch64")]
mod arm;
mod bags;
mod format;
mod layout;
mod noise;
mod pool;
mod rounding;
mod rows;
#[cfg(test)]
mod testing;
mod update;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use bags::BagSlice;
pub use format::Format;
pub use noise::RandomKey;
pub use pool::Pooler;
pub use rounding::Rounding;
pub use rows::{LARGEST_DIM, Rows, RowsError, RowsMut};
pub use update::{
    Constants, Decay, RowState, RowUpdater, Rule, RuleDescription, Run, Runs, Step, Trainable, ValueState,
    sums_of_squares,
};
