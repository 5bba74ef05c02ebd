//! What the machine's GPUs offer, before any is attached.

use serde::Serialize;

use crate::{Error, driver};

/// One GPU, or a driver that emulates one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Adapter {
    /// Its place in [`adapters`].
    pub number: usize,
    /// Its maker's name for it.
    pub name: String,
    /// Where it computes.
    pub kind: AdapterKind,
    /// Vulkan or Metal, and the driver's name and version.
    pub driver: String,
    /// Its address on the PCI bus, where the driver tells.
    pub bus: Option<String>,
    /// Its own memory. Metal tells only the largest buffer, which stands in for it.
    pub memory_bytes: u64,
    /// The largest buffer that a kernel can address.
    pub binding_bytes: u64,
    /// The most buffers that one kernel can use.
    pub bindings: usize,
    /// Whether kernels can compute in `f64`.
    pub has_f64: bool,
    /// Whether kernels can compute with 64-bit integers.
    pub has_i64: bool,
    /// The sides of its square cooperative matrices that multiply `f16` into `f32`, the largest first.
    pub matrix_tiles: Vec<usize>,
    /// The most threads in a subgroup.
    pub subgroup: usize,
}

/// Where an adapter computes. The order is that of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AdapterKind {
    /// On a GPU with memory of its own.
    Discrete,
    /// On a GPU that shares the host's memory, or on one of an unknown kind.
    Integrated,
    /// On the CPU, far more slowly than the `cpu` device.
    Software,
}

/// The machine's adapters, the most capable kind first. There is at least one, or an error says why not.
pub fn adapters() -> Result<Vec<Adapter>, Error> {
    Ok(find()?.into_iter().map(|(adapter, _)| adapter).collect())
}

/// [`adapters`], each with the driver's handle.
pub(crate) fn find() -> Result<Vec<(Adapter, driver::Adapter)>, Error> {
    let mut found = driver::adapters()?;
    if found.is_empty() {
        return Err(Error::NoAdapter);
    }
    found.sort_by_key(|(adapter, _)| adapter.kind);
    for (number, (adapter, _)) in found.iter_mut().enumerate() {
        adapter.number = number;
    }
    Ok(found)
}
