//! The `halfstep` binary as a user runs it.

mod accuracy;
mod clicks;
mod gpu;
mod hpl;
mod lstsq;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(unix)]
mod paths;
mod runtime;
mod solve;
mod support;
#[cfg(unix)]
mod terminal;
