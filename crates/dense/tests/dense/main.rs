//! The dense solver through its public interface.

mod benchmark;
mod factors;
mod grids;
mod refusals;
mod solutions;
mod structured;
mod support;
