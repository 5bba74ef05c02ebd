//! What the processor has, and which set of kernels that allows.

mod detected;
mod hardware;
mod isa;
mod multiply;
mod sets;

pub use detected::Cpu;
pub(crate) use hardware::Prefetch;
#[cfg(target_arch = "aarch64")]
pub(crate) use hardware::hardware;
pub use isa::{Isa, IsaError};
pub(crate) use multiply::Multiply;
pub(crate) use sets::ALL_TILES;
