//! The GPU device: adapters, their memory, and kernels that are generated as WGSL.
//!
//! A [`Gpu`] is an attached adapter, and [`Commands`] records work for it. The kernels are in three families:
//! [`trailing`] for the solver, and [`tensor`] and [`table`] for the runtime. Only `driver` knows wgpu, and only the
//! feature `gpu` links it. `docs/gpu.md` is the manual.

mod adapter;
mod commands;
mod device;
mod driver;
mod error;
mod kernel;
mod spans;
pub mod table;
pub mod tensor;
mod traffic;
pub mod trailing;

pub use adapter::{Adapter, AdapterKind, adapters};
pub use commands::{Commands, Download};
pub use device::{Buffer, Gpu, Restrictions};
pub use error::Error;
pub use traffic::{Traffic, Usage};
