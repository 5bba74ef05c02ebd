//! Linux: limits on memory, the affinity of threads, and the libraries of the process.

mod cores;
mod memory;
mod process;

pub(crate) use cores::*;
pub(crate) use memory::*;
pub(crate) use process::*;
