//! The layer that touches the hardware.

pub mod memory;
mod system;
