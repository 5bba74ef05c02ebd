//! Code generated at run time: a descriptor says what is wanted, and is the key under which the code is kept.

#[cfg(target_arch = "aarch64")]
pub(crate) mod arm;
mod cache;
mod executable;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

pub(crate) use cache::{Cache, Descriptor};
pub(crate) use executable::{Code, can_execute};
