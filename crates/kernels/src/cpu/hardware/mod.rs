//! What this processor has: its features, its kind of core, and its cache.

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::OnceLock;

#[cfg(target_arch = "aarch64")]
use arm::detect;
#[cfg(target_arch = "x86_64")]
use x86::detect;

pub(crate) struct Hardware {
    pub(crate) features: Vec<&'static str>,
    pub(crate) core: Core,
    pub(crate) l2_bytes: Option<usize>,
    /// The length of SVE's vectors, or zero.
    pub(crate) sve_bytes: usize,
}

/// What feature flags do not tell. Rates are those of a product, as multiples of the rate in fp32.
#[derive(Clone, Copy)]
pub(crate) struct Core {
    pub(crate) name: &'static str,
    /// Whether at least twice as many vector ports can add integers as can multiply them, so that Winograd's product pays.
    pub(crate) has_spare_adders: bool,
    /// With `vpmaddwd` and `vpaddd` on 256 bits, which gains only where they have more ports than FMA.
    pub(crate) paired_i16: f64,
    /// With `vdpbf16ps` or `BFMMLA`. Intel's and Apple's do no more than their FMA.
    pub(crate) dot_bf16: f64,
    /// With SVE's `sdot`. Arm's own cores run it on half of their ports.
    pub(crate) wide_dot_i16: f64,
    pub(crate) memory_prefetch: Prefetch,
}

/// How a core best fetches scattered cache lines ahead of their use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prefetch {
    /// Lines that should be on their way at any time.
    pub(crate) lines_ahead: usize,
    /// Whether lines go to the second-level cache only. On most cores it can wait for several times as many lines
    /// from main memory as the first.
    pub(crate) to_second_level: bool,
}

const OTHER: Core = Core {
    name: "other",
    has_spare_adders: false,
    paired_i16: 1.0,
    dot_bf16: 1.0,
    wide_dot_i16: 1.0,
    memory_prefetch: Prefetch { lines_ahead: 192, to_second_level: true },
};

pub(crate) fn hardware() -> &'static Hardware {
    static DETECTED: OnceLock<Hardware> = OnceLock::new();
    DETECTED.get_or_init(detect)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn detect() -> Hardware {
    Hardware { features: Vec::new(), core: OTHER, l2_bytes: crate::os::l2_bytes(), sve_bytes: 0 }
}
