//! The runtime. Values cross as arrays of bytes with the name of their type.

mod build;
mod engine;
mod step;

pub(crate) use build::{Factors, Graph, Tensor};
pub(crate) use engine::{Engine, Executable};
pub(crate) use step::{Program, Step};
