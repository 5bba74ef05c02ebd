//! The few calls that halfstep makes to a GPU's driver. A build without the feature `gpu` has a twin that finds none.

#[cfg(not(feature = "gpu"))]
mod absent;
#[cfg(feature = "gpu")]
mod discovery;
#[cfg(feature = "gpu")]
mod wgpu_device;

#[cfg(not(feature = "gpu"))]
pub(crate) use absent::{Adapter, Bindings, Buffer, Device, Encoder, Pipeline, Readback, Signal, adapters};
#[cfg(feature = "gpu")]
pub(crate) use {
    discovery::{Adapter, adapters},
    wgpu_device::{Bindings, Buffer, Device, Encoder, Pipeline, Readback, Signal},
};
