//! What the processor can do, as a value that only detection can build.

use std::fmt;
use std::str::FromStr;

use crate::hardware::hardware;
use crate::{Precision, jit};

/// Each distinct set of kernels: its name, and the extensions that it uses.
const VARIANTS: [(&str, Isa, &[&str]); 9] = [
    ("portable", Isa::Portable, &[]),
    ("avx2", Isa::Avx2, &[]),
    ("avx_vnni", Isa::Avx2, &["avxvnni"]),
    ("avx512", Isa::Avx512, &[]),
    ("avx512_vnni", Isa::Avx512, &["avx512vnni"]),
    ("avx512_bf16", Isa::Avx512, &["avx512vnni", "avx512bf16"]),
    ("neon", Isa::Neon, &[]),
    ("neon_fhm", Isa::Neon, &["fhm"]),
    ("neon_bf16", Isa::Neon, &["fhm", "bf16"]),
];

/// An instruction set for which there are kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, for any CPU.
    Portable,
    /// AVX2 with FMA and F16C, and AVX-VNNI where the CPU has it.
    Avx2,
    /// AVX-512 F, BW, DQ and VL, and VNNI and BF16 where the CPU has them.
    Avx512,
    /// AArch64's NEON, and FMLAL and BFMMLA where the CPU has them.
    Neon,
}

/// An instruction set cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IsaError {
    /// There are no kernels under this name.
    #[error(
        "there are no kernels for the instruction set {0:?}; choose auto, portable, avx2, avx512 or neon"
    )]
    Unknown(String),
    /// The CPU lacks these features of the set.
    #[error("the {0} kernels need features that this CPU lacks: {list}", list = .1.join(", "))]
    Missing(Isa, Vec<&'static str>),
}

impl Isa {
    /// Slowest first.
    const ALL: [Self; 4] = [Self::Portable, Self::Avx2, Self::Avx512, Self::Neon];

    /// The name used in flags and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        }
    }

    fn features(self) -> &'static [&'static str] {
        match self {
            Self::Portable => &[],
            Self::Avx2 => &["avx2", "fma", "f16c"],
            Self::Avx512 => &["avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl"],
            Self::Neon => &["neon"],
        }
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
    /// Its place in [`VARIANTS`].
    variant: usize,
}

impl Cpu {
    /// The portable kernels, which run anywhere.
    pub const PORTABLE: Self = Self { isa: Isa::Portable, variant: 0 };

    /// The instruction set asked for, else the one in `HALFSTEP_ISA`, else the fastest. Where the system forbids
    /// executable memory, the result is always the portable set.
    pub fn select(isa: Option<Isa>) -> Result<Self, IsaError> {
        let from_environment = || {
            let name = std::env::var("HALFSTEP_ISA").unwrap_or_default();
            (!name.is_empty() && !name.eq_ignore_ascii_case("auto")).then(|| name.parse())
        };
        let cpu = match isa.map(Ok).or_else(from_environment) {
            Some(isa) => Self::with(isa?)?,
            None => Self::usable().next_back().unwrap_or(Self::PORTABLE),
        };
        Ok(if cpu.isa == Isa::Portable || jit::can_execute() { cpu } else { Self::PORTABLE })
    }

    /// Every distinct set of kernels that this processor can run, slowest first.
    pub fn variants() -> Vec<Self> {
        Self::usable().collect()
    }

    /// The set of kernels with this name, if this processor can run it.
    pub fn variant(name: &str) -> Option<Self> {
        Self::usable().find(|cpu| cpu.name() == name)
    }

    fn usable() -> impl DoubleEndedIterator<Item = Self> {
        let has = |features: &[&str]| features.iter().all(|feature| hardware().features.contains(feature));
        let usable =
            VARIANTS.into_iter().enumerate().filter(move |(_, own)| has(own.1.features()) && has(own.2));
        usable.map(|(variant, (_, isa, _))| Self { isa, variant })
    }

    fn with(isa: Isa) -> Result<Self, IsaError> {
        let missing =
            || isa.features().iter().copied().filter(|feature| !hardware().features.contains(feature));
        Self::usable().rfind(|cpu| cpu.isa == isa).ok_or_else(|| IsaError::Missing(isa, missing().collect()))
    }

    /// The name of its set of kernels, such as `avx512_vnni`.
    pub fn name(self) -> &'static str {
        VARIANTS[self.variant].0
    }

    /// The instruction set in use.
    pub fn isa(self) -> Isa {
        self.isa
    }

    /// The features of this processor that kernels can use.
    pub fn features() -> &'static [&'static str] {
        &hardware().features
    }

    /// The kind of core, as far as it matters to the kernels.
    pub fn core() -> &'static str {
        hardware().core.name
    }

    /// How many times faster than in fp32 this core multiplies matrices in a 16-bit `precision`.
    pub fn speedup(self, precision: Precision) -> f64 {
        match precision {
            Precision::I16 if self.has_dot_i16() => 1.9,
            Precision::I16 if self.isa == Isa::Avx2 => hardware().core.paired_i16,
            Precision::Bf16 if self.has_dot_bf16() => hardware().core.dot_bf16,
            _ => 1.0,
        }
    }

    /// The fastest precision. Of equals, the most accurate, which may be `f32`.
    pub fn fastest(self) -> Precision {
        self.fastest_of([Precision::F32, Precision::I16, Precision::Bf16])
    }

    /// The fastest 16-bit floating-point format.
    pub fn fastest_half(self) -> Precision {
        self.fastest_of([Precision::F16, Precision::Bf16])
    }

    fn fastest_of<const N: usize>(self, choices: [Precision; N]) -> Precision {
        choices
            .into_iter()
            .fold(choices[0], |best, next| if self.speedup(next) > self.speedup(best) { next } else { best })
    }

    fn uses(self, extension: &str) -> bool {
        VARIANTS[self.variant].2.contains(&extension)
    }

    /// Whether `vpdpwssd` may be used.
    pub(crate) fn has_dot_i16(self) -> bool {
        self.uses("avx512vnni") || self.uses("avxvnni")
    }

    /// Whether `vdpbf16ps` or `BFMMLA` may be used.
    pub(crate) fn has_dot_bf16(self) -> bool {
        self.uses("avx512bf16") || self.uses("bf16")
    }

    /// Whether `FMLAL` may be used.
    pub(crate) fn has_long_f16(self) -> bool {
        self.uses("fhm")
    }

    pub(crate) fn has_deep_first_level(self) -> bool {
        hardware().core.deep_first_level
    }

    /// Bytes of second-level cache for one core.
    pub fn l2_bytes(self) -> usize {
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
                // SAFETY: `Cpu::usable` found every feature that the function enables.
                Isa::Avx2 => return unsafe { avx2(body) },
                // SAFETY: as above.
                Isa::Avx512 => return unsafe { avx512(body) },
                Isa::Portable | Isa::Neon => {}
            }
        }
        body()
    }
}
