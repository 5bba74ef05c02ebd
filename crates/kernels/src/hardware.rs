//! What this processor has: its features, its kind of core, and its cache.

use std::sync::OnceLock;

pub(crate) struct Hardware {
    pub(crate) features: Vec<&'static str>,
    pub(crate) core: Core,
    pub(crate) l2_bytes: Option<usize>,
}

/// What feature flags do not tell. Rates are those of a product, as multiples of the rate in fp32.
#[derive(Clone, Copy)]
pub(crate) struct Core {
    pub(crate) name: &'static str,
    /// With `vpmaddwd` and `vpaddd` on 256 bits, which gains only where they have more ports than FMA.
    pub(crate) paired_i16: f64,
    /// With `vdpbf16ps` or `BFMMLA`. Intel's and Apple's do no more than their FMA.
    pub(crate) dot_bf16: f64,
    /// Whether the first-level cache can wait for as many lines at once as main memory can deliver.
    pub(crate) deep_first_level: bool,
}

const OTHER: Core = Core { name: "other", paired_i16: 1.0, dot_bf16: 1.0, deep_first_level: false };

pub(crate) fn hardware() -> &'static Hardware {
    static DETECTED: OnceLock<Hardware> = OnceLock::new();
    DETECTED.get_or_init(detect)
}

#[cfg(target_arch = "x86_64")]
fn detect() -> Hardware {
    use std::arch::x86_64::__cpuid;

    macro_rules! present {
        ($($name:tt)*) => { [$(is_x86_feature_detected!($name).then_some($name)),*] };
    }
    let features = present!("avx2" "fma" "f16c" "avxvnni" "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512vnni" "avx512bf16");
    let signature = __cpuid(1).eax;
    let core = match (&__cpuid(0).ebx.to_le_bytes(), (signature >> 8 & 0xf) + (signature >> 20 & 0xff)) {
        (b"Auth", 0x19) => Core { name: "Zen3 or Zen4", paired_i16: 1.55, dot_bf16: 1.9, ..OTHER },
        (b"Auth", 0x1a..) => {
            Core { name: "Zen5 or later", paired_i16: 1.55, dot_bf16: 1.9, deep_first_level: true }
        }
        // Skylake brought both XSAVEC and a second integer multiplier.
        (b"Genu", _) if is_x86_feature_detected!("xsavec") => {
            Core { name: "Skylake or later", paired_i16: 1.5, ..OTHER }
        }
        _ => OTHER,
    };
    let l2_kilobytes =
        (__cpuid(0x8000_0000).eax >= 0x8000_0006).then(|| __cpuid(0x8000_0006).ecx as usize >> 16);
    let l2_bytes = l2_kilobytes.filter(|&size| size > 0).map(|size| size << 10);
    Hardware { features: features.into_iter().flatten().collect(), core, l2_bytes }
}

#[cfg(target_arch = "aarch64")]
fn detect() -> Hardware {
    use std::arch::is_aarch64_feature_detected;

    use crate::system::of_first_core;

    macro_rules! present {
        ($($name:tt)*) => { [$(is_aarch64_feature_detected!($name).then_some($name)),*] };
    }
    let identity = of_first_core("regs/identification/midr_el1")
        .and_then(|text| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok());
    // The rate is half of the peak that these cores have for BFMMLA, since memory then sets the pace.
    let core = match identity.map(|identity| (identity >> 24 & 0xff, identity >> 4 & 0xfff)) {
        Some((0x41, 0xd40 | 0xd4f | 0xd84)) => Core { name: "Neoverse V1, V2 or V3", dot_bf16: 2.0, ..OTHER },
        Some((0x41 | 0x6d, 0xd49)) => Core { name: "Neoverse N2", dot_bf16: 2.0, ..OTHER },
        _ => OTHER,
    };
    let l2_bytes = of_first_core("cache/index2/size")
        .and_then(|text| text.strip_suffix('K')?.parse::<usize>().ok())
        .map(|size| size << 10);
    Hardware { features: present!("neon" "fhm" "bf16").into_iter().flatten().collect(), core, l2_bytes }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn detect() -> Hardware {
    Hardware { features: Vec::new(), core: OTHER, l2_bytes: None }
}
