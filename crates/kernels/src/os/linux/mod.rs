//! Linux: limits on memory, the affinity of threads, the processor, and the libraries of the process.

mod cores;
mod memory;
mod process;
mod processor;

pub(crate) use cores::*;
pub(crate) use memory::*;
pub(crate) use process::*;
pub(crate) use processor::*;

pub(crate) use super::absent::{performance_core_count, prefer_performance_cores};
pub(crate) use super::unix::*;
