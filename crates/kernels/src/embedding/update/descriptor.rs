//! What an update kernel is generated from, and what it is called with.

use std::fmt;

use super::rule::Rule;
use super::runs::Run;
use super::step::{Constants, Decay, Step};
use crate::embedding::bags::RawEntries;
use crate::embedding::layout::Layout;
use crate::embedding::{Format, Rounding, Rows};
use crate::{Cpu, Isa};

/// Everything that decides the code of an update kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Update {
    pub(super) isa: Isa,
    pub(super) layout: Layout,
    pub(super) rule: Rule,
    /// `None` for an `f32` table.
    pub(super) rounding: Option<Rounding>,
    /// `None` if the weight decay is zero.
    pub(super) decay: Option<Decay>,
    /// Whether a step could overflow `f32`. If not, rounding an `f16` towards zero saturates by itself.
    pub(super) may_overflow: bool,
}

impl Update {
    pub(super) fn new(cpu: Cpu, rows: Rows<'_>, step: &Step) -> Self {
        Self {
            isa: cpu.isa(),
            layout: Layout::of(cpu, rows, step.prefetch),
            rule: step.rule,
            rounding: if rows.format() == Format::F32 { None } else { Some(step.rounding) },
            decay: if step.weight_decay == 0.0 { None } else { Some(step.decay) },
            may_overflow: step.may_overflow(),
        }
    }

    /// Whether the kernel needs a seed for each entry.
    pub(super) fn is_stochastic(self) -> bool {
        self.rounding == Some(Rounding::Stochastic)
    }

    /// Whether a row's own values join the gradient, so that a run's mean square does not serve.
    pub(super) fn has_l2_decay(self) -> bool {
        self.decay == Some(Decay::L2)
    }
}

impl fmt::Display for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "update-{}-{}-{:?}", self.isa, self.layout, self.rule)?;
        if self.may_overflow {
            write!(f, "-clamped")?;
        }
        if let Some(rounding) = self.rounding {
            write!(f, "-{rounding:?}")?;
        }
        if let Some(decay) = self.decay {
            write!(f, "-{decay:?}")?;
        }
        Ok(())
    }
}

/// The arguments of an update kernel, which reads them by their offsets.
#[repr(C)]
pub(super) struct Arguments {
    pub(super) entries: RawEntries,
    /// There is at least one run.
    pub(super) first_run: *const Run,
    pub(super) last_run: *const Run,
    pub(super) table: *mut u8,
    pub(super) row_state: *mut f32,
    pub(super) value_state: *mut f32,
    pub(super) gradient: *const f32,
    pub(super) gradient_stride_bytes: usize,
    pub(super) seeds: *const u16,
    pub(super) noise: *const u32,
    pub(super) constants: Constants,
}
