//! What differs between operating systems. `linux` and `other` have the same items.

pub(crate) mod fork;
#[cfg(target_os = "linux")]
mod linux;
pub mod memory;
#[cfg(not(target_os = "linux"))]
mod other;
mod warning;

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(crate) use other::*;

pub(crate) use warning::warn;
