//! Finds adapters through wgpu, and opens them.

use std::process;
use std::sync::OnceLock;

use pollster::block_on;
use wgpu::{Backends, CooperativeScalarType, DeviceType, Features, InstanceDescriptor, InstanceFlags};

use super::Device;
use crate::{AdapterKind, Error};

const BACKEND: Backends = if cfg!(target_vendor = "apple") { Backends::METAL } else { Backends::VULKAN };
/// Kernels index with `u32`, and some drivers compute addresses in `i32`.
const LARGEST_BINDING: u64 = i32::MAX as u64 / 4 * 4;
const FOR_MATRICES: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16).union(Features::SUBGROUP);
/// Kernels take an `f64` apart as a 64-bit integer.
const FOR_F64: Features = Features::SHADER_F64.union(Features::SHADER_INT64);

/// The process that loaded the driver. A driver's threads are missing from a child of it.
static LOADED_BY: OnceLock<u32> = OnceLock::new();

pub(crate) struct Adapter(wgpu::Adapter);

pub(super) fn is_forked() -> bool {
    *LOADED_BY.get_or_init(process::id) != process::id()
}

/// In the driver's order, and not yet numbered.
pub(crate) fn adapters() -> Result<Vec<(crate::Adapter, Adapter)>, Error> {
    if is_forked() {
        return Err(Error::Forked);
    }
    let instance = wgpu::Instance::new(InstanceDescriptor {
        backends: BACKEND,
        flags: InstanceFlags::empty().with_env(),
        ..InstanceDescriptor::new_without_display_handle()
    });
    if !has_driver(&instance) {
        return Err(Error::NoDriver);
    }
    let all = block_on(instance.enumerate_adapters(BACKEND));
    let usable = all.into_iter().filter(|adapter| adapter.features().contains(Features::IMMEDIATES));
    Ok(usable.map(|adapter| (describe(&adapter), Adapter(adapter))).collect())
}

impl Adapter {
    pub(crate) fn open(self) -> Result<Device, Error> {
        let Self(adapter) = self;
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & (Features::IMMEDIATES | FOR_MATRICES | FOR_F64),
            required_limits: adapter.limits(),
            // SAFETY: the one experimental feature is cooperative matrices. Only halfstep's own kernels use them, on
            // buffers that are padded to whole tiles.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..wgpu::DeviceDescriptor::default()
        };
        match block_on(adapter.request_device(&descriptor)) {
            Ok((device, queue)) => Ok(Device::new(device, queue)),
            Err(cause) => Err(Error::Attach { adapter: adapter.get_info().name, cause: cause.to_string() }),
        }
    }
}

fn describe(adapter: &wgpu::Adapter) -> crate::Adapter {
    let info = adapter.get_info();
    let limits = adapter.limits();
    let kind = match info.device_type {
        DeviceType::DiscreteGpu => AdapterKind::Discrete,
        DeviceType::IntegratedGpu | DeviceType::VirtualGpu | DeviceType::Other => AdapterKind::Integrated,
        DeviceType::Cpu => AdapterKind::Software,
    };
    let driver = format!("{:?} {} {}", info.backend, info.driver, info.driver_info);
    crate::Adapter {
        number: 0,
        name: info.name,
        kind,
        driver: driver.trim_end().to_owned(),
        bus: Some(info.device_pci_bus_id).filter(|bus| !bus.is_empty()),
        memory_bytes: memory_bytes(adapter).unwrap_or(limits.max_buffer_size),
        binding_bytes: limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            .min(LARGEST_BINDING),
        bindings: limits.max_storage_buffers_per_shader_stage as usize,
        has_f64: adapter.features().contains(FOR_F64),
        has_i64: adapter.features().contains(Features::SHADER_INT64),
        matrix_tiles: matrix_tiles(adapter),
        subgroup: info.subgroup_max_size as usize,
    }
}

fn matrix_tiles(adapter: &wgpu::Adapter) -> Vec<usize> {
    if !adapter.features().contains(FOR_MATRICES) {
        return Vec::new();
    }
    let shapes = adapter.cooperative_matrix_properties();
    let is_offered = |&side: &usize| {
        shapes.iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [side as u32; 3]
                && shape.ab_type == CooperativeScalarType::F16
                && shape.cr_type == CooperativeScalarType::F32
        })
    };
    [16, 8].into_iter().filter(is_offered).collect()
}

#[cfg(not(target_vendor = "apple"))]
fn has_driver(instance: &wgpu::Instance) -> bool {
    // SAFETY: the handle is neither used nor destroyed.
    unsafe { instance.as_hal::<wgpu::hal::api::Vulkan>() }.is_some()
}

/// The largest heap on the device. wgpu does not tell it, so Vulkan is asked.
#[cfg(not(target_vendor = "apple"))]
fn memory_bytes(adapter: &wgpu::Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: the handle is only read, while `adapter` keeps it alive.
    let vulkan = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let instance = vulkan.shared_instance().raw_instance();
    // SAFETY: the physical device belongs to this instance.
    let memory = unsafe { instance.get_physical_device_memory_properties(vulkan.raw_physical_device()) };
    let heaps = memory.memory_heaps_as_slice().iter();
    heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0).map(|heap| heap.size).max()
}

/// Metal is part of the system.
#[cfg(target_vendor = "apple")]
fn has_driver(_: &wgpu::Instance) -> bool {
    true
}

#[cfg(target_vendor = "apple")]
fn memory_bytes(_: &wgpu::Adapter) -> Option<u64> {
    None
}
