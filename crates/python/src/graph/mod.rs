//! The runtime. Values cross as arrays of bytes with the name of their type.

mod build;
mod engine;

pub(crate) use build::{Factors, Graph, Program, Step, Tensor};
pub(crate) use engine::{Engine, Executable};
