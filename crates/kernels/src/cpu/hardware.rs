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
    /// Whether at least twice as many vector ports can add integers as can multiply them, so that Winograd's product pays.
    pub(crate) has_spare_adders: bool,
    /// With `vpmaddwd` and `vpaddd` on 256 bits, which gains only where they have more ports than FMA.
    pub(crate) paired_i16: f64,
    /// With `vdpbf16ps` or `BFMMLA`. Intel's and Apple's do no more than their FMA.
    pub(crate) dot_bf16: f64,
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
    memory_prefetch: Prefetch { lines_ahead: 192, to_second_level: true },
};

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
    let features = present!(
        "avx2" "fma" "f16c" "avxvnni" "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512vnni" "avx512bf16"
    );
    let signature = __cpuid(1).eax;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    let start_of_vendor = __cpuid(0).ebx.to_le_bytes();
    let zen = Core { name: "Zen3 or Zen4", has_spare_adders: true, paired_i16: 1.8, dot_bf16: 1.9, ..OTHER };
    let to_first_level = |lines_ahead| Prefetch { lines_ahead, to_second_level: false };
    let core = match (&start_of_vendor, family) {
        // These have one integer multiplier, so only Winograd's product is faster than FMA.
        (b"Auth", 0x17) => Core { name: "Zen or Zen2", paired_i16: 1.25, ..zen },
        (b"Auth", 0x19) if is_x86_feature_detected!("avx512f") => zen,
        // Zen3 waits for no more lines in its second level than in its first.
        (b"Auth", 0x19) => Core { memory_prefetch: to_first_level(128), ..zen },
        (b"Auth", 0x1a..) => Core { name: "Zen5 or later", memory_prefetch: to_first_level(192), ..zen },
        // Skylake brought both XSAVEC and a second integer multiplier.
        (b"Genu", _) if is_x86_feature_detected!("xsavec") => {
            Core { name: "Skylake or later", paired_i16: 1.5, ..OTHER }
        }
        _ => OTHER,
    };
    let l2_bytes = l2_bytes_from_cpuid(std::arch::x86_64::__cpuid_count);
    Hardware { features: features.into_iter().flatten().collect(), core, l2_bytes }
}

/// The size of the second-level cache, from a function that answers a leaf and a sub-leaf of CPUID.
///
/// Intel describes its caches in leaf 4, which is empty on AMD. Both have leaf 0x8000_0006, but many of Intel's
/// server cores report 256 KiB there whatever they have.
#[cfg(target_arch = "x86_64")]
fn l2_bytes_from_cpuid(cpuid: impl Fn(u32, u32) -> std::arch::x86_64::CpuidResult) -> Option<usize> {
    const MOST_CACHES: u32 = 16;
    const INSTRUCTION_CACHE: u32 = 2;

    if cpuid(0, 0).eax >= 4 {
        for index in 0..MOST_CACHES {
            let cache = cpuid(4, index);
            let kind = cache.eax & 0x1f;
            let level = cache.eax >> 5 & 0x7;
            if kind == 0 {
                break;
            }
            if level == 2 && kind != INSTRUCTION_CACHE {
                let line_bytes = (cache.ebx & 0xfff) as usize + 1;
                let partitions = (cache.ebx >> 12 & 0x3ff) as usize + 1;
                let ways = (cache.ebx >> 22) as usize + 1;
                let sets = cache.ecx as usize + 1;
                return Some(line_bytes * partitions * ways * sets);
            }
        }
    }
    if cpuid(0x8000_0000, 0).eax < 0x8000_0006 {
        return None;
    }
    let kilobytes = cpuid(0x8000_0006, 0).ecx as usize >> 16;
    if kilobytes > 0 { Some(kilobytes << 10) } else { None }
}

#[cfg(target_arch = "aarch64")]
fn detect() -> Hardware {
    use std::arch::is_aarch64_feature_detected;

    use crate::os::of_first_core;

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

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::arch::x86_64::CpuidResult;

    use super::*;

    /// A core whose older leaf says 256 KiB, with these registers for each sub-leaf of leaf 4.
    fn l2_bytes_with(caches: &[[u32; 3]]) -> Option<usize> {
        l2_bytes_from_cpuid(|leaf, index| {
            let [eax, ebx, ecx] = match leaf {
                0 => [0x16, 0, 0],
                4 => caches.get(index as usize).copied().unwrap_or_default(),
                0x8000_0000 => [0x8000_0008, 0, 0],
                _ => [0, 0, 256 << 16],
            };
            CpuidResult { eax, ebx, ecx, edx: 0 }
        })
    }

    #[test]
    fn leaf_four_is_believed_where_it_describes_the_cache() {
        let data = [0x121, 7 << 22 | 63, 63];
        let instructions = [0x122, 7 << 22 | 63, 63];
        let sixteen_ways_of_1024_lines = [0x143, 15 << 22 | 63, 1023];
        assert_eq!(l2_bytes_with(&[data, instructions, sixteen_ways_of_1024_lines]), Some(1 << 20));
        assert_eq!(l2_bytes_with(&[]), Some(256 << 10));
    }
}
