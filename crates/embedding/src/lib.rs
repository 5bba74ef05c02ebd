//! Embedding tables: pooled look-up, and a backward pass with the optimizer fused into it.
//!
//! [`Tables`] owns its memory. [`Batch`], [`look_up`] and [`update`] do the same work on memory that the caller
//! owns, and allocate nothing once they have seen their sizes. Every call checks all its input before it changes
//! anything. `docs/embeddings.md` has the numerics.

#![forbid(unsafe_code)]

mod bags;
mod batch;
mod by_row;
mod entries;
mod error;
pub mod file;
mod gradient;
mod limits;
mod look_up;
mod optimizer;
mod partition;
mod repeats;
mod share;
mod table;
mod tables;
mod task;
mod update;
mod workspace;

pub use bags::{Bags, Integers};
pub use batch::Batch;
pub use error::Error;
pub use look_up::look_up;
pub use optimizer::{Duplicates, Optimizer};
pub use table::{Table, TableSpec};
pub use tables::Tables;
pub use update::update;
pub use workspace::Workspace;
