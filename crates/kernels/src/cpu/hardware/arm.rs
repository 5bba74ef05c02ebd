//! What the system tells of an AArch64 processor.

use std::arch::{asm, is_aarch64_feature_detected};

use super::{Core, Hardware, OTHER};
use crate::os;

const ARM: u64 = 0x41;
const FUJITSU: u64 = 0x46;
const MICROSOFT: u64 = 0x6d;

const A64FX: (u64, u64) = (FUJITSU, 0x001);
/// Twelve of its cores share 8 MiB.
const L2_BYTES_OF_A64FX: usize = (8 << 20) / 12;

pub(super) fn detect() -> Hardware {
    macro_rules! present {
        ($($name:tt)*) => { [$(is_aarch64_feature_detected!($name).then_some($name)),*] };
    }
    let mut features: Vec<_> = present!("neon" "fhm" "bf16").into_iter().flatten().collect();
    // SAFETY: the feature was detected.
    let sve_bytes = if is_aarch64_feature_detected!("sve") { unsafe { sve_bytes() } } else { 0 };
    // The architecture no longer allows other lengths, and no core was built with one.
    if sve_bytes.is_power_of_two() {
        features.push("sve");
        if os::has_sve_bf16() {
            features.push("svebf16");
        }
    }
    let maker_and_part = os::core_identity().map(|identity| (identity >> 24 & 0xff, identity >> 4 & 0xfff));
    // The rate of BFMMLA is half of its peak on these cores, since memory then sets the pace.
    let core = match maker_and_part {
        Some((ARM, 0xd40 | 0xd4f | 0xd84)) => Core { name: "Neoverse V1, V2 or V3", dot_bf16: 2.0, ..OTHER },
        Some((ARM | MICROSOFT, 0xd49)) => Core { name: "Neoverse N2", dot_bf16: 2.0, ..OTHER },
        Some(A64FX) => Core { name: "A64FX", wide_dot_i16: 1.8, ..OTHER },
        _ => OTHER,
    };
    let l2_bytes = if maker_and_part == Some(A64FX) { Some(L2_BYTES_OF_A64FX) } else { os::l2_bytes() };
    Hardware { features, core, l2_bytes, sve_bytes }
}

#[target_feature(enable = "sve")]
fn sve_bytes() -> usize {
    let bytes;
    // SAFETY: the instruction only sets the register.
    unsafe { asm!("cntb {}", out(reg) bytes, options(nomem, nostack, preserves_flags)) };
    bytes
}
