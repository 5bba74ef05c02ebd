//! The backward pass of a look-up and the optimizer's step, in one pass over each row.
//!
//! Every rule is w ← d·w + c·direction, from parts that it shares with the others. `portable.rs` is the definition.

#[cfg(target_arch = "aarch64")]
mod arm;
mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::fmt;

use super::bags::RawBags;
use super::layout::Layout;
use super::rounding::column_multipliers;
use super::{BagSlice, Format, Rounding, RowsMut};
use crate::jit::{Cache, Code, Descriptor};
use crate::memory::Arena;
use crate::{Cpu, Isa, MatRef, Order};

/// An optimizer's rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rule {
    /// Plain gradient descent, without state.
    Sgd,
    /// Adagrad with a sum of squares for every value.
    Adagrad,
    /// Adagrad with one sum of mean squares for each row.
    RowwiseAdagrad,
    /// Adam with a momentum for every value, and one average of mean squares for each row.
    RowwiseAdam,
}

impl Rule {
    /// Whether the rule keeps one `f32` for each row.
    pub fn has_row_state(self) -> bool {
        matches!(self, Self::RowwiseAdagrad | Self::RowwiseAdam)
    }

    /// Whether the rule keeps one `f32` for each value.
    pub fn has_value_state(self) -> bool {
        matches!(self, Self::Adagrad | Self::RowwiseAdam)
    }

    /// The lengths of both states for a table of `rows × dim`.
    pub fn state_lens(self, rows: usize, dim: usize) -> (usize, usize) {
        (
            if self.has_row_state() { rows } else { 0 },
            if self.has_value_state() { rows.saturating_mul(dim) } else { 0 },
        )
    }
}

/// How weight decay acts. Either kind reaches only the rows in a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decay {
    /// `weight_decay · w` joins the gradient.
    #[default]
    L2,
    /// The row shrinks by `lr · weight_decay`, apart from the gradient.
    Decoupled,
}

/// The settings of one step.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Step {
    pub rule: Rule,
    pub rounding: Rounding,
    pub lr: f32,
    pub eps: f32,
    pub betas: (f32, f32),
    pub decay: Decay,
    pub weight_decay: f32,
    /// Steps before this one, for Adam's correction of its start from zero.
    pub number: u64,
    /// In entries. By default it follows the row's size.
    pub prefetch: Option<u8>,
}

/// A table with its optimizer's state. A state that the rule does not keep is empty.
#[derive(Debug)]
pub struct Trainable<'a> {
    /// The table.
    pub rows: RowsMut<'a>,
    /// One value for each row.
    pub row_state: &'a mut [f32],
    /// One value for each of the table's.
    pub value_state: &'a mut [f32],
}

impl Trainable<'_> {
    /// The same table for a shorter time.
    pub fn reborrow(&mut self) -> Trainable<'_> {
        Trainable { rows: self.rows.reborrow(), row_state: self.row_state, value_state: self.value_state }
    }

    /// The rows before `row`, and the others.
    pub fn split_at(self, row: usize) -> (Self, Self) {
        let values = row * self.rows.view().dim();
        let rows = self.rows.split_at(row);
        let row_state = self.row_state.split_at_mut(row.min(self.row_state.len()));
        let value_state = self.value_state.split_at_mut(values.min(self.value_state.len()));
        (
            Self { rows: rows.0, row_state: row_state.0, value_state: value_state.0 },
            Self { rows: rows.1, row_state: row_state.1, value_state: value_state.1 },
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Update {
    isa: Isa,
    layout: Layout,
    rule: Rule,
    /// `None` for an `f32` table.
    rounding: Option<Rounding>,
    decay: Option<Decay>,
    /// Whether a step could overflow `f32`. If not, rounding an `f16` towards zero saturates by itself.
    may_overflow: bool,
}

impl fmt::Display for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "update-{}-{}-{:?}{}",
            self.isa,
            self.layout,
            self.rule,
            if self.may_overflow { "-clamped" } else { "" }
        )?;
        self.rounding.iter().try_for_each(|rounding| write!(f, "-{rounding:?}"))?;
        self.decay.iter().try_for_each(|decay| write!(f, "-{decay:?}"))
    }
}

impl Descriptor for Update {
    fn generate(&self) -> Option<Vec<u8>> {
        #[cfg(target_arch = "x86_64")]
        return x86::generate(*self);
        #[cfg(target_arch = "aarch64")]
        return arm::generate(*self);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        return None;
    }
}

/// The numbers of a step, as the kernels use them.
#[derive(Clone, Copy)]
#[repr(C)]
struct Constants {
    /// −lr, with Adam's correction of the momentum.
    rate: f32,
    /// At least so large that `rate / eps` is finite: an infinite coefficient would turn a zero gradient into NaN.
    eps: f32,
    /// The weight decay for L2, or else what remains of a row after it.
    decay: f32,
    dim: f32,
    dim_reciprocal: f32,
    /// What Adam keeps of its old moments, and takes of the new.
    momentum_kept: f32,
    momentum_taken: f32,
    square_kept: f32,
    square_taken: f32,
    /// Adam's correction of the root of the mean square.
    root_correction: f32,
}

impl Constants {
    fn new(step: &Step, dim: usize) -> Self {
        let is_adam = step.rule == Rule::RowwiseAdam;
        let warmed =
            |beta: f32| if is_adam { 1.0 - libm::pow(beta.into(), step.number as f64 + 1.0) } else { 1.0 };
        let finite = |value: f32| value.clamp(f32::MIN, f32::MAX);
        let rate = finite((-f64::from(step.lr) / warmed(step.betas.0)) as f32);
        Self {
            rate,
            eps: step.eps.max((rate.abs() / f32::MAX).next_up()),
            decay: if step.decay == Decay::L2 {
                step.weight_decay
            } else {
                finite(1.0 - step.lr * step.weight_decay)
            },
            dim: dim as f32,
            dim_reciprocal: 1.0 / dim as f32,
            momentum_kept: step.betas.0,
            momentum_taken: 1.0 - step.betas.0,
            square_kept: step.betas.1,
            square_taken: 1.0 - step.betas.1,
            root_correction: warmed(step.betas.1).sqrt().recip() as f32,
        }
    }
}

#[repr(C)]
struct Arguments {
    bags: RawBags,
    table: *mut u8,
    row_state: *mut f32,
    value_state: *mut f32,
    gradient: *const f32,
    gradient_stride_bytes: usize,
    seeds: *const u32,
    multipliers: *const u32,
    constants: Constants,
}

/// Applies one step to rows of one table.
pub struct RowUpdater<'a> {
    cpu: Cpu,
    table: Trainable<'a>,
    update: Update,
    constants: Constants,
    multipliers: &'a [u32],
    /// For the portable twin: a widened row, and its direction.
    widened: &'a mut [f32],
    code: Option<Code>,
}

impl<'a> RowUpdater<'a> {
    /// Bytes that [`new`](Self::new) takes from its arena.
    pub fn room(dim: usize) -> usize {
        3 * Arena::room::<f32>(dim)
    }

    /// Panics unless the states have the lengths that the rule needs.
    pub fn new(cpu: Cpu, table: Trainable<'a>, step: &Step, arena: &mut Arena<'a>) -> Self {
        static CACHE: Cache<Update> = Cache::new();
        let rows = table.rows.view();
        assert_eq!(
            (table.row_state.len(), table.value_state.len()),
            step.rule.state_lens(rows.count(), rows.dim())
        );
        let update = Update {
            isa: cpu.isa(),
            layout: Layout::of(cpu, rows, step.prefetch),
            rule: step.rule,
            rounding: (rows.format() != Format::F32).then_some(step.rounding),
            decay: (step.weight_decay != 0.0).then_some(step.decay),
            // Callers bound the gradient, and only Adam can make the direction much larger than that.
            may_overflow: step.lr.abs() > 1e6 || step.weight_decay > 1.0 || step.rule == Rule::RowwiseAdam,
        };
        let (multipliers, widened) =
            (arena.collect(column_multipliers(rows.dim())), arena.take(2 * rows.dim()));
        let constants = Constants::new(step, rows.dim());
        Self { cpu, table, update, constants, multipliers, widened, code: CACHE.get(update) }
    }

    /// Whether [`apply`](Self::apply) needs seeds.
    pub fn is_stochastic(&self) -> bool {
        self.update.rounding == Some(Rounding::Stochastic)
    }

    /// Updates the rows of each bag, one after another, with the bag's row of the row-major `gradient`. `seeds`
    /// has one for each entry, from [`RandomKey::seeds`](super::RandomKey::seeds).
    pub fn apply(&mut self, bags: BagSlice<'_>, seeds: &[u32], gradient: MatRef<'_, f32>) {
        let rows = self.table.rows.view();
        bags.assert_within(self.cpu, rows.count());
        assert!(
            (gradient.rows(), gradient.columns(), gradient.order())
                == (bags.count(), rows.dim(), Order::RowMajor)
        );
        assert!(!self.is_stochastic() || seeds.len() == bags.rows.len());
        let Some(code) = self.code else { return self.apply_portably(bags, seeds, gradient) };
        let (first, stride) = gradient.raw();
        let arguments = Arguments {
            bags: bags.raw(),
            table: self.table.rows.bytes.as_mut_ptr(),
            row_state: self.table.row_state.as_mut_ptr(),
            value_state: self.table.value_state.as_mut_ptr(),
            gradient: first,
            gradient_stride_bytes: stride.wrapping_mul(size_of::<f32>()),
            seeds: seeds.as_ptr(),
            multipliers: self.multipliers.as_ptr(),
            constants: self.constants,
        };
        // SAFETY: the code is for this CPU, table and rule. `new` checked the states, the multipliers fill whole
        // vectors, and the bags, the gradient and the seeds were just checked.
        unsafe { code.call(&arguments) };
    }
}
