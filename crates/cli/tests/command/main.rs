//! The `halfstep` binary as a user runs it.

mod runtime;
mod solve;
mod support;
