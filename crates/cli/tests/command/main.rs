//! The `halfstep` binary as a user runs it.

mod clicks;
mod runtime;
mod solve;
mod support;
