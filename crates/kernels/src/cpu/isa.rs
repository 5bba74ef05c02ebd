//! The instruction sets that users can name.

use std::fmt;
use std::str::FromStr;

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
    /// AVX-512, with Intel's matrix unit AMX for the products in `i16` and `bf16`.
    Amx,
    /// AArch64's SVE at any vector length, and BFMMLA where the CPU has it.
    Sve,
}

/// An instruction set cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IsaError {
    /// There are no kernels under this name.
    #[error(
        "there are no kernels for the instruction set {0:?}; choose auto, portable, avx2, avx512, amx, neon or sve"
    )]
    Unknown(String),
    /// The CPU lacks these features of the set.
    #[error("the {0} kernels need features that this CPU lacks: {list}", list = .1.join(", "))]
    Missing(Isa, Vec<&'static str>),
    /// The CPU has AMX, but the system does not let this process use it.
    #[error("the system refuses this process the use of AMX; choose auto or avx512")]
    AmxRefused,
}

impl Isa {
    /// Slowest first.
    const ALL: [Self; 6] = [Self::Portable, Self::Avx2, Self::Avx512, Self::Amx, Self::Neon, Self::Sve];

    /// The name used in flags and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Amx => "amx",
            Self::Neon => "neon",
            Self::Sve => "sve",
        }
    }

    /// The CPU features that every kernel of the set needs.
    pub(super) fn features(self) -> &'static [&'static str] {
        match self {
            Self::Portable => &[],
            Self::Avx2 => &["avx2", "fma", "f16c"],
            Self::Avx512 => &["avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl"],
            Self::Amx => &[
                "avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl", "amx-tile", "amx-int8",
                "amx-bf16",
            ],
            Self::Neon => &["neon"],
            Self::Sve => &["neon", "sve"],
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
