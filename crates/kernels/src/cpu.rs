//! What the processor can do, as a value that only detection can build.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use crate::jit;

/// An instruction set for which there are kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, for any CPU.
    Portable,
    /// AVX2 with FMA and F16C.
    Avx2,
    /// AVX-512 F, BW, DQ and VL, and VNNI and BF16 where the CPU has them.
    Avx512,
}

/// An instruction set cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IsaError {
    /// There are no kernels under this name.
    #[error("there are no kernels for the instruction set {0:?}; choose auto, portable, avx2 or avx512")]
    Unknown(String),
    /// The CPU lacks these features of the set.
    #[error("the {0} kernels need features that this CPU lacks: {list}", list = .1.join(", "))]
    Missing(Isa, Vec<&'static str>),
}

impl Isa {
    /// Slowest first.
    const ALL: [Self; 3] = [Self::Portable, Self::Avx2, Self::Avx512];

    /// The name used in flags and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    fn missing_features(self) -> Vec<&'static str> {
        let needed: &[&str] = match self {
            Self::Portable => &[],
            Self::Avx2 => &["avx2", "fma", "f16c"],
            Self::Avx512 => &["avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl"],
        };
        needed.iter().copied().filter(|feature| !hardware().features.contains(feature)).collect()
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Isa {
    type Err = IsaError;

    fn from_str(name: &str) -> Result<Self, IsaError> {
        let known = Self::ALL.into_iter().find(|isa| isa.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| IsaError::Unknown(name.to_owned()))
    }
}

/// Proof that this processor can run the kernels of one instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    isa: Isa,
    dot_i16: bool,
    dot_bf16: bool,
}

impl Cpu {
    /// The portable kernels, which run anywhere.
    pub const PORTABLE: Self = Self { isa: Isa::Portable, dot_i16: false, dot_bf16: false };

    /// The instruction set asked for, else the one in `HALFSTEP_ISA`, else the fastest. Where the system forbids
    /// executable memory, the result is always the portable set.
    pub fn select(isa: Option<Isa>) -> Result<Self, IsaError> {
        let from_environment = || {
            let name = std::env::var("HALFSTEP_ISA").unwrap_or_default();
            (!name.is_empty() && !name.eq_ignore_ascii_case("auto")).then(|| name.parse())
        };
        let cpu = match isa.map(Ok).or_else(from_environment) {
            Some(isa) => Self::with(isa?)?,
            None => Isa::ALL.into_iter().rev().find_map(|isa| Self::with(isa).ok()).unwrap_or(Self::PORTABLE),
        };
        Ok(if cpu.isa == Isa::Portable || jit::can_execute() { cpu } else { Self::PORTABLE })
    }

    /// Every distinct set of kernels that this processor can run, for tests and benchmarks.
    pub fn variants() -> Vec<Self> {
        let usable = Isa::ALL.into_iter().filter_map(|isa| Self::with(isa).ok());
        let mut all: Vec<Self> =
            usable.flat_map(|cpu| [Self { isa: cpu.isa, ..Self::PORTABLE }, cpu]).collect();
        all.dedup();
        all
    }

    fn with(isa: Isa) -> Result<Self, IsaError> {
        let missing = isa.missing_features();
        if !missing.is_empty() {
            return Err(IsaError::Missing(isa, missing));
        }
        let extension = |feature| isa == Isa::Avx512 && hardware().features.contains(&feature);
        Ok(Self { isa, dot_i16: extension("avx512vnni"), dot_bf16: extension("avx512bf16") })
    }

    /// The instruction set in use.
    pub fn isa(self) -> Isa {
        self.isa
    }

    /// The features of this processor that kernels can use.
    pub fn features() -> &'static [&'static str] {
        &hardware().features
    }

    /// How many times faster than fp32 this core multiplies matrices in i16.
    pub fn i16_speedup(self) -> f64 {
        match self.isa {
            Isa::Avx512 if self.dot_i16 => 1.9,
            Isa::Avx2 if hardware().fast_integers => 1.55,
            _ => 1.0,
        }
    }

    /// The fastest 16-bit floating-point format. Intel's `vdpbf16ps` does no more than its FMA.
    pub fn fastest_half(self) -> crate::Precision {
        if self.dot_bf16 && hardware().is_amd { crate::Precision::Bf16 } else { crate::Precision::F16 }
    }

    /// Whether `vpdpwssd` may be used.
    pub(crate) fn has_dot_i16(self) -> bool {
        self.dot_i16
    }

    /// Whether `vdpbf16ps` may be used.
    pub(crate) fn has_dot_bf16(self) -> bool {
        self.dot_bf16
    }

    /// Whether the first-level cache can wait for as many lines at once as main memory can deliver.
    pub(crate) fn has_deep_first_level(self) -> bool {
        hardware().deep_first_level
    }

    /// Bytes of second-level cache for one core.
    pub(crate) fn l2_bytes(self) -> usize {
        hardware().l2_bytes.unwrap_or(256 << 10)
    }

    /// Runs `body` compiled for this instruction set. Mark the closure and all that it calls `#[inline(always)]`:
    /// code that is not inlined stays portable. The results are the same bits on every set.
    #[inline(always)]
    pub fn vectorized<R>(self, body: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx2,fma,f16c")]
            fn avx2<R>(body: impl FnOnce() -> R) -> R {
                body()
            }

            #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
            fn avx512<R>(body: impl FnOnce() -> R) -> R {
                body()
            }

            match self.isa {
                // SAFETY: `Cpu::with` found every feature that the function enables.
                Isa::Avx2 => return unsafe { avx2(body) },
                // SAFETY: as above.
                Isa::Avx512 => return unsafe { avx512(body) },
                Isa::Portable => {}
            }
        }
        body()
    }
}

#[derive(Default)]
struct Hardware {
    features: Vec<&'static str>,
    /// Whether a `vpmaddwd` and its `vpaddd` can issue at about the rate of one FMA.
    fast_integers: bool,
    deep_first_level: bool,
    is_amd: bool,
    l2_bytes: Option<usize>,
}

fn hardware() -> &'static Hardware {
    static DETECTED: OnceLock<Hardware> = OnceLock::new();
    DETECTED.get_or_init(detect)
}

#[cfg(target_arch = "x86_64")]
fn detect() -> Hardware {
    use std::arch::x86_64::__cpuid;

    macro_rules! present {
        ($($name:tt)*) => { [$(is_x86_feature_detected!($name).then_some($name)),*] };
    }
    let features =
        present!("avx2" "fma" "f16c" "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512vnni" "avx512bf16");

    let signature = __cpuid(1).eax;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    let vendor = __cpuid(0).ebx.to_le_bytes();
    let fast_integers = match &vendor {
        // Zen3 and later.
        b"Auth" => family >= 0x19,
        // Skylake, which brought both XSAVEC and a second integer multiplier, and later.
        b"Genu" => is_x86_feature_detected!("xsavec"),
        _ => false,
    };
    let l2_kilobytes =
        if __cpuid(0x8000_0000).eax >= 0x8000_0006 { __cpuid(0x8000_0006).ecx >> 16 } else { 0 };
    Hardware {
        features: features.into_iter().flatten().collect(),
        fast_integers,
        is_amd: &vendor == b"Auth",
        // Zen5 and later.
        deep_first_level: &vendor == b"Auth" && family >= 0x1a,
        l2_bytes: (l2_kilobytes > 0).then_some(l2_kilobytes as usize * 1024),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn detect() -> Hardware {
    Hardware::default()
}
