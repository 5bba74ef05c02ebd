//! An AArch64 assembler. Every instruction is one word with its registers in fixed places, so it needs no library.

mod assembler;
mod instruction_cache;
pub(crate) mod ops;

pub(crate) use assembler::{Assembler, Condition, Forward, Label, SCRATCH, V, X};
pub(super) use instruction_cache::make_visible;
