//! Counts what passes between the host and a device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

/// What has passed between the host and a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes sent to the device.
    pub uploaded: u64,
    /// Bytes read back from it.
    pub downloaded: u64,
    /// How often the host has waited for it.
    pub waits: u64,
}

/// Where some work ran, as its report gives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// `cpu`, `gpu` or `model`.
    pub device: &'static str,
    /// The name of the GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    /// The bytes that went to the GPU and came back from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transferred_bytes: Option<u64>,
}

impl Usage {
    #[doc(hidden)]
    pub const CPU: Self = Self { device: "cpu", adapter: None, transferred_bytes: None };
    #[doc(hidden)]
    pub const MODEL: Self = Self { device: "model", adapter: None, transferred_bytes: None };
}

/// The running counts of one piece of work. They also go to the meter of the work that it is a part of.
#[derive(Default)]
pub(crate) struct Meter {
    uploaded: AtomicU64,
    downloaded: AtomicU64,
    waits: AtomicU64,
    whole: Option<Arc<Meter>>,
}

impl Meter {
    pub(crate) fn within(whole: &Arc<Self>) -> Self {
        Self { whole: Some(Arc::clone(whole)), ..Self::default() }
    }

    pub(crate) fn add(&self, traffic: Traffic) {
        self.uploaded.fetch_add(traffic.uploaded, Ordering::Relaxed);
        self.downloaded.fetch_add(traffic.downloaded, Ordering::Relaxed);
        self.waits.fetch_add(traffic.waits, Ordering::Relaxed);
        if let Some(whole) = &self.whole {
            whole.add(traffic);
        }
    }

    pub(crate) fn read(&self) -> Traffic {
        Traffic {
            uploaded: self.uploaded.load(Ordering::Relaxed),
            downloaded: self.downloaded.load(Ordering::Relaxed),
            waits: self.waits.load(Ordering::Relaxed),
        }
    }
}
