//! What the processor can do, as a value that only detection can build.

use std::sync::OnceLock;

use super::hardware::{Prefetch, hardware};
use super::isa::{Isa, IsaError};
use super::sets::{KERNEL_SETS, KernelSet};
use crate::{Precision, jit, os};

/// Proof that this processor can run one set of kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// A copy of the set's own, since every vector loop asks for it.
    isa: Isa,
    /// The set's place in [`KERNEL_SETS`].
    set: usize,
}

impl Cpu {
    /// The portable kernels, which run anywhere.
    pub const PORTABLE: Self = Self { isa: Isa::Portable, set: 0 };

    /// The instruction set asked for, else the one in `HALFSTEP_ISA`, else the fastest. Where the system forbids
    /// executable memory, the result is always the portable set. Where it refuses AMX, the fastest is AVX-512.
    pub fn select(isa: Option<Isa>) -> Result<Self, IsaError> {
        let isa = match isa {
            Some(isa) => Some(isa),
            None => isa_from_environment()?,
        };
        let cpu = match isa {
            Some(isa) => Self::fastest_with(isa)?,
            None => Self::usable().next_back().unwrap_or(Self::PORTABLE),
        };
        Ok(if cpu.isa == Isa::Portable || jit::can_execute() { cpu } else { Self::PORTABLE })
    }

    /// Every set of kernels that this processor can run, slowest first.
    pub fn variants() -> Vec<Self> {
        Self::usable().collect()
    }

    /// The set of kernels with this name, if this processor can run it.
    pub fn variant(name: &str) -> Option<Self> {
        Self::usable().find(|cpu| cpu.name() == name)
    }

    /// These kernels, but with products in fp16 that round their sums to fp16, if that is faster here.
    pub fn with_f16_sums(self) -> Option<Self> {
        Self::present().find(|cpu| cpu.isa == self.isa && cpu.kernels().has_f16_sums())
    }

    /// The sets whose instructions the processor has. They are kept, since every small solve asks.
    fn present() -> impl DoubleEndedIterator<Item = Self> {
        static PRESENT: OnceLock<Vec<Cpu>> = OnceLock::new();
        let is_on_this_cpu = |set: &KernelSet| {
            let has_features = set.isa.features().iter().chain(set.extensions).all(is_present);
            has_features && (set.isa != Isa::Sve || set.tile.vector_bytes == hardware().sve_bytes)
        };
        let find = || {
            let sets = KERNEL_SETS.iter().enumerate().filter(|(_, set)| is_on_this_cpu(set));
            sets.map(|(index, set)| Self { isa: set.isa, set: index }).collect()
        };
        PRESENT.get_or_init(find).iter().copied()
    }

    fn usable() -> impl DoubleEndedIterator<Item = Self> {
        Self::present().filter(|cpu| cpu.is_usable())
    }

    /// For AMX this asks the system, so a process that never considers AMX is left as it was.
    fn is_usable(self) -> bool {
        !self.kernels().has_f16_sums() && (self.isa != Isa::Amx || os::may_use_amx())
    }

    fn fastest_with(isa: Isa) -> Result<Self, IsaError> {
        Self::present().rfind(|cpu| cpu.isa == isa && cpu.is_usable()).ok_or_else(|| {
            let missing: Vec<_> =
                isa.features().iter().copied().filter(|feature| !is_present(feature)).collect();
            if missing.is_empty() { IsaError::AmxRefused } else { IsaError::Missing(isa, missing) }
        })
    }

    /// Its entry in the table of kernel sets.
    pub(crate) fn kernels(self) -> &'static KernelSet {
        &KERNEL_SETS[self.set]
    }

    /// The name of its set of kernels, such as `avx512_vnni`.
    pub fn name(self) -> &'static str {
        self.kernels().name
    }

    /// The instruction set in use.
    pub fn isa(self) -> Isa {
        self.isa
    }

    /// The rows of the product's tile in `f32` and `f64`. A block of rows that is no multiple of this needs a slower
    /// kernel at its edge.
    pub fn tile_rows(self) -> usize {
        self.kernels().tile.rows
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
        self.kernels().speedup(precision, hardware().core)
    }

    /// Whether this core multiplies in `precision` by Winograd's inner product.
    pub(crate) fn uses_winograd(self, precision: Precision) -> bool {
        self.kernels().uses_winograd(precision, hardware().core)
    }

    /// The fastest precision. Of equals, the most accurate, which may be `f32`.
    pub fn fastest(self) -> Precision {
        self.first_of_fastest(&[Precision::F32, Precision::I16, Precision::Bf16])
    }

    /// The fastest 16-bit floating-point format.
    pub fn fastest_half(self) -> Precision {
        self.first_of_fastest(&[Precision::F16, Precision::Bf16])
    }

    fn first_of_fastest(self, choices: &[Precision]) -> Precision {
        let mut fastest = choices[0];
        for &choice in choices {
            if self.speedup(choice) > self.speedup(fastest) {
                fastest = choice;
            }
        }
        fastest
    }

    /// How scattered lines are best fetched from main memory.
    pub(crate) fn memory_prefetch(self) -> Prefetch {
        hardware().core.memory_prefetch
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
                // SAFETY: `Cpu::present` found every feature that the function enables.
                Isa::Avx2 => return unsafe { avx2(body) },
                // SAFETY: as above.
                Isa::Avx512 | Isa::Amx => return unsafe { avx512(body) },
                Isa::Portable | Isa::Neon | Isa::Sve => {}
            }
        }
        #[cfg(target_arch = "aarch64")]
        {
            #[target_feature(enable = "sve")]
            fn sve<R>(body: impl FnOnce() -> R) -> R {
                body()
            }

            // At NEON's own length, loops gain nothing from SVE.
            if self.isa == Isa::Sve && self.kernels().tile.vector_bytes > 16 {
                // SAFETY: `Cpu::present` found the feature that the function enables.
                return unsafe { sve(body) };
            }
        }
        body()
    }
}

fn is_present(feature: &&'static str) -> bool {
    hardware().features.contains(feature)
}

fn isa_from_environment() -> Result<Option<Isa>, IsaError> {
    let name = std::env::var("HALFSTEP_ISA").unwrap_or_default();
    if name.is_empty() || name.eq_ignore_ascii_case("auto") {
        return Ok(None);
    }
    name.parse().map(Some)
}
