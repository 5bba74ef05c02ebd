//! What CPUID tells of an x86 processor.

use std::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv, CpuidResult};

use super::{Core, Hardware, OTHER, Prefetch};
use crate::os;

pub(super) fn detect() -> Hardware {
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
    let l2_bytes = l2_bytes_from_cpuid(__cpuid_count).or_else(os::l2_bytes);
    let features = features.into_iter().flatten().chain(amx_features()).collect();
    Hardware { features, core, l2_bytes, sve_bytes: 0 }
}

/// The standard library does not detect these yet.
fn amx_features() -> Vec<&'static str> {
    /// The bits of `XCR0` with which the system says that it saves AMX's shapes and values.
    const SAVED_STATE: u64 = 0b11 << 17;
    const BITS_OF_LEAF_7: [(&str, u32); 3] = [("amx-tile", 24), ("amx-int8", 25), ("amx-bf16", 22)];

    // SAFETY: AVX-512 is detected only where the system has turned on `xgetbv`.
    if !is_x86_feature_detected!("avx512f") || unsafe { _xgetbv(0) } & SAVED_STATE != SAVED_STATE {
        return Vec::new();
    }
    let flags = __cpuid_count(7, 0).edx;
    BITS_OF_LEAF_7.into_iter().filter(|(_, bit)| flags >> bit & 1 == 1).map(|(name, _)| name).collect()
}

/// The size of the second-level cache, from a function that answers a leaf and a sub-leaf of CPUID.
///
/// Intel describes its caches in leaf 4, which is empty on AMD. Both have leaf 0x8000_0006, but many of Intel's
/// server cores report 256 KiB there whatever they have.
fn l2_bytes_from_cpuid(cpuid: impl Fn(u32, u32) -> CpuidResult) -> Option<usize> {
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

#[cfg(test)]
mod tests {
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
