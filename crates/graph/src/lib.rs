//! The runtime. A [`Graph`] describes work as named programs, a [`Compiler`] turns it into an [`Executable`], and an
//! [`Engine`] runs that on a [`Device`]. A [`Driver`] takes an [`Application`] through all of these stages.
//!
//! `docs/runtime.md` is the manual.

#![forbid(unsafe_code)]

mod application;
mod compile;
mod contradiction;
mod device;
mod dtype;
mod engine;
mod error;
mod graph;
mod plan;
mod printable;
mod view;

pub use application::{Application, Closures, Driver};
pub use compile::{Compiler, Progress};
pub use contradiction::Contradiction;
pub use device::{Cpu, Device, Gpu, Model};
pub use dtype::{DType, Element, convert};
pub use engine::{Binding, Engine};
pub use error::Error;
pub use graph::{Factors, Graph, Init, Operand, Optimizer, Pooling, Program, Rule, Step, Tensor};
pub use halfstep_dense::ErrorKind;
pub use halfstep_gpu::Usage;
pub use plan::{Direction, Executable, Signature};
