//! What the processor has, and which set of kernels that allows.

mod detected;
mod hardware;
mod isa;
mod sets;

pub use detected::Cpu;
pub(crate) use hardware::Prefetch;
pub use isa::{Isa, IsaError};
pub(crate) use sets::{ALL_TILES, Multiply};
