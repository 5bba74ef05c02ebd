//! An attached adapter, and its memory.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::kernel::Kernel;
use crate::traffic::Meter;
use crate::trailing::{self, UpdateKernel};
use crate::{Adapter, Error, Traffic, Usage, adapter, driver};

/// An attached adapter. Clones share it, and it is let go with the last of them.
#[derive(Clone)]
pub struct Gpu {
    shared: Arc<Shared>,
    update_kernel: UpdateKernel,
    pub(crate) meter: Arc<Meter>,
}

struct Shared {
    adapter: Adapter,
    driver: driver::Device,
    /// By their source.
    kernels: Mutex<HashMap<String, Kernel>>,
    /// The bytes in all buffers.
    allocated: Arc<AtomicU64>,
}

/// Makes an adapter look like a lesser one, so that one adapter can test the paths of all.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Restrictions {
    pub memory_bytes: Option<u64>,
    pub binding_bytes: Option<u64>,
    pub without_f64: bool,
    /// The kernels to try for the update in `f16`, in the place of those that suit the adapter.
    pub update_kernels: Option<Vec<UpdateKernel>>,
}

impl Gpu {
    /// Attaches the adapter with this `number` in [`adapters`](crate::adapters), and checks its products against a
    /// known one. Kernels are compiled once for each attachment, so keep it for the next call.
    pub fn attach(number: usize) -> Result<Self, Error> {
        Self::attach_restricted(number, &Restrictions::default())
    }

    #[doc(hidden)]
    pub fn attach_restricted(number: usize, restrictions: &Restrictions) -> Result<Self, Error> {
        let found = adapter::find()?;
        let count = found.len();
        let (mut adapter, handle) =
            found.into_iter().nth(number).ok_or(Error::NoSuchAdapter { number, count })?;
        let candidates =
            restrictions.update_kernels.clone().unwrap_or_else(|| UpdateKernel::suiting(&adapter));
        adapter.memory_bytes = restrictions.memory_bytes.unwrap_or(adapter.memory_bytes);
        adapter.binding_bytes = restrictions.binding_bytes.unwrap_or(adapter.binding_bytes);
        adapter.has_f64 &= !restrictions.without_f64;

        let shared =
            Shared { adapter, driver: handle.open()?, kernels: Mutex::default(), allocated: Arc::default() };
        let unchecked =
            Self { shared: Arc::new(shared), update_kernel: UpdateKernel::Tiled, meter: Arc::default() };
        let update_kernel = trailing::first_correct(&unchecked, &candidates)?;
        tracing::info!(
            "attached gpu:{number}, {}, with the {update_kernel} kernel",
            unchecked.adapter().name
        );
        Ok(Self { update_kernel, meter: Arc::default(), ..unchecked })
    }

    /// What was attached.
    pub fn adapter(&self) -> &Adapter {
        &self.shared.adapter
    }

    /// The kernel of the solver's update in `f16`.
    #[doc(hidden)]
    pub fn update_kernel(&self) -> UpdateKernel {
        self.update_kernel
    }

    /// Fails if the device has been lost, or belongs to the parent of a forked process.
    pub fn check(&self) -> Result<(), Error> {
        self.driver().check()
    }

    /// The same device with counts that start from zero. What they count is counted here too.
    #[doc(hidden)]
    pub fn metered(&self) -> Self {
        Self { meter: Arc::new(Meter::within(&self.meter)), ..self.clone() }
    }

    /// What has passed between the host and the device.
    pub fn traffic(&self) -> Traffic {
        self.meter.read()
    }

    #[doc(hidden)]
    pub fn usage(&self) -> Usage {
        let Traffic { uploaded, downloaded, .. } = self.traffic();
        let adapter = self.adapter().name.clone();
        Usage { device: "gpu", adapter: Some(adapter), transferred_bytes: Some(uploaded + downloaded) }
    }

    /// Checks that buffers of so many `bytes` in all have room. A driver may grant more, and then page.
    #[doc(hidden)]
    pub fn require(&self, bytes: u64) -> Result<(), Error> {
        let allocated = self.shared.allocated.load(Ordering::Relaxed);
        let available = self.adapter().memory_bytes.saturating_sub(allocated);
        if bytes > available {
            Err(Error::Memory { needed: bytes, available: Some(available) })
        } else {
            Ok(())
        }
    }

    /// A buffer of zeros. An error names it as `what`.
    #[doc(hidden)]
    pub fn allocate(&self, what: &str, bytes: usize) -> Result<Buffer, Error> {
        let bytes = bytes.max(1).next_multiple_of(size_of::<u32>()) as u64;
        let most = self.adapter().binding_bytes;
        if bytes > most {
            return Err(Error::TooLarge { what: what.to_owned(), bytes, most });
        }
        self.require(bytes)?;
        let raw = self.driver().buffer(bytes)?;
        let allocated = Arc::clone(&self.shared.allocated);
        allocated.fetch_add(bytes, Ordering::Relaxed);
        Ok(Buffer(Arc::new(Allocation { raw, bytes, allocated })))
    }

    /// Loses the device, as a reset of its driver would.
    #[doc(hidden)]
    pub fn lose(&self) {
        self.driver().destroy();
    }

    /// Refuses `what` unless the adapter `has` the `feature`.
    pub(crate) fn require_feature(&self, what: &str, feature: &'static str, has: bool) -> Result<(), Error> {
        if has {
            return Ok(());
        }
        Err(Error::Unsupported { what: what.to_owned(), feature, adapter: self.adapter().name.clone() })
    }

    /// Compiles `source`, unless that has been done.
    pub(crate) fn kernel(&self, name: &str, source: String) -> Result<Kernel, Error> {
        self.check()?;
        let mut kernels = self.shared.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = kernels.get(&source) {
            return Ok(kernel.clone());
        }
        let _span = tracing::debug_span!("compile kernel", name).entered();
        tracing::trace!("the {name} kernel:\n{source}");
        let for_f64 = if self.adapter().has_f64 { "enable wgpu_f64;\n" } else { "" };
        let kernel = Kernel(Arc::new(self.driver().pipeline(name, &[for_f64, &source].concat())?));
        kernels.insert(source, kernel.clone());
        Ok(kernel)
    }

    pub(crate) fn driver(&self) -> &driver::Device {
        &self.shared.driver
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gpu").field("adapter", &self.adapter().name).finish_non_exhaustive()
    }
}

/// Whole words of a device's memory. Clones share them.
#[derive(Clone)]
pub struct Buffer(Arc<Allocation>);

struct Allocation {
    raw: driver::Buffer,
    bytes: u64,
    /// The device's total, which includes these bytes.
    allocated: Arc<AtomicU64>,
}

impl Buffer {
    pub(crate) fn raw(&self) -> &driver::Buffer {
        &self.0.raw
    }

    /// Tells it from all other buffers that exist.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.allocated.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
