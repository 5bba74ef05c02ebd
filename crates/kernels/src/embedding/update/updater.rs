//! Checks the arguments of an update, and runs generated code or the portable twin.

#[cfg(target_arch = "aarch64")]
use super::arm;
use super::descriptor::{Arguments, Update};
use super::portable::Twin;
use super::runs::Runs;
use super::step::{Constants, Step};
use super::trainable::Trainable;
#[cfg(target_arch = "x86_64")]
use super::x86;
use crate::embedding::RandomKey;
use crate::embedding::bags::RawEntries;
use crate::embedding::noise::noise_len;
use crate::jit::{Cache, Code, Descriptor};
use crate::memory::Arena;
use crate::{Cpu, MatRef, Order};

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

/// Applies one step to rows of one table.
pub struct RowUpdater<'a> {
    cpu: Cpu,
    table: Trainable<'a>,
    update: Update,
    constants: Constants,
    /// Filled only for stochastic rounding.
    noise: &'a [u32],
    /// Two rows of `f32` for the portable twin.
    scratch: &'a mut [f32],
    /// `None` where the portable twin runs.
    pub(super) code: Option<Code>,
}

impl<'a> RowUpdater<'a> {
    /// Bytes that [`new`](Self::new) takes from its arena.
    pub fn room(dim: usize) -> usize {
        Arena::room::<u32>(noise_len(dim)) + Arena::room::<f32>(2 * dim)
    }

    /// Panics unless the states have the lengths that the rule needs.
    pub fn new(cpu: Cpu, table: Trainable<'a>, step: &Step, key: RandomKey, arena: &mut Arena<'a>) -> Self {
        static CACHE: Cache<Update> = Cache::new();
        let rows = table.rows.view();
        let (row_state_len, value_state_len) = step.rule.state_lens(rows.count(), rows.dim());
        assert_eq!(table.row_state.len(), row_state_len);
        assert_eq!(table.value_state.len(), value_state_len);
        let update = Update::new(cpu, rows, step);
        let constants = Constants::new(step, rows.dim());
        let noise = arena.take(noise_len(rows.dim()));
        if update.is_stochastic() {
            key.fill_noise(cpu, rows.format(), noise);
        }
        let scratch = arena.take(2 * rows.dim());
        Self { cpu, table, update, constants, noise, scratch, code: CACHE.get(update) }
    }

    /// Whether [`apply`](Self::apply) needs seeds.
    pub fn is_stochastic(&self) -> bool {
        self.update.is_stochastic()
    }

    /// Updates the rows of each run, one after another, with the run's row of the row-major `gradient`. `seeds`
    /// has one for each entry, from [`RandomKey::seeds`].
    pub fn apply(&mut self, runs: Runs<'_>, seeds: &[u16], gradient: MatRef<'_, f32>) {
        let Some(last_run) = runs.runs.last() else { return };
        let rows = self.table.rows.view();
        runs.assert_within(self.cpu, rows.count(), gradient.rows());
        assert_eq!(gradient.columns(), rows.dim());
        assert_eq!(gradient.order(), Order::RowMajor);
        assert!(!self.is_stochastic() || seeds.len() == runs.rows.len());
        let Some(code) = self.code else {
            let twin = Twin { update: self.update, constants: self.constants, noise: self.noise };
            return twin.apply(&mut self.table, runs, seeds, gradient, self.scratch);
        };
        let (first, stride) = gradient.raw();
        let arguments = Arguments {
            entries: RawEntries::of(runs.rows),
            first_run: runs.runs.as_ptr(),
            last_run,
            table: self.table.rows.bytes.as_mut_ptr(),
            row_state: self.table.row_state.as_mut_ptr(),
            value_state: self.table.value_state.as_mut_ptr(),
            gradient: first,
            gradient_stride_bytes: stride.wrapping_mul(size_of::<f32>()),
            seeds: seeds.as_ptr(),
            noise: self.noise.as_ptr(),
            constants: self.constants,
        };
        // SAFETY: the code is for this CPU, table and rule. `new` checked the states, and the noise holds whole
        // vectors after any seed. The runs, the gradient and the number of seeds were just checked.
        unsafe { code.call(&arguments) };
    }
}
