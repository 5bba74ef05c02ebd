//! An AArch64 assembler for NEON and SVE. Every instruction is one word with its registers in fixed places, so it
//! needs no library.

mod assembler;
pub(crate) mod ops;
mod rows;
mod sve;

pub(crate) use assembler::{Assembler, Condition, Label, SCRATCH, V, X};
pub(crate) use sve::Lanes;
