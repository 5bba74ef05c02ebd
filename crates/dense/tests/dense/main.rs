//! The dense solver through its public interface.

mod factors;
mod refusals;
mod solutions;
mod support;
