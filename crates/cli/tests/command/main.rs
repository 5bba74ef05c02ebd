//! The `halfstep` binary as a user runs it.

mod clicks;
mod hpl;
#[cfg(feature = "mpi")]
mod mpi;
mod runtime;
mod solve;
mod support;
