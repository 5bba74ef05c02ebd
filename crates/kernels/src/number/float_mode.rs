//! The floating-point mode in which all of halfstep's arithmetic runs.
//!
//! The mode is state of a thread, and other libraries change it: some flush tiny numbers to zero, and Fortran
//! programs often trap on overflow. Results, and the checks on them, hold only in IEEE 754's default mode.

use std::marker::PhantomData;

/// Keeps the calling thread in the default mode until it is dropped: rounding to nearest, gradual underflow, and
/// no traps. Dropping it restores the caller's mode and the caller's exception flags.
///
/// Every public entry point that computes holds one, and so does every worker thread.
#[derive(Debug)]
#[must_use = "the caller's mode returns when this is dropped"]
pub struct DefaultFloatMode {
    callers: register::State,
    same_thread: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    /// Switches to the default mode.
    pub fn enter() -> Self {
        let callers = register::read();
        register::write(register::DEFAULT);
        Self { callers, same_thread: PhantomData }
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        register::write(self.callers);
    }
}

// The assembly blocks are declared to touch memory, so that the compiler moves no load or store across them.

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    /// MXCSR, which holds the mode and the flags.
    pub(super) type State = u32;
    /// All six exceptions masked, and every other bit clear.
    pub(super) const DEFAULT: State = 0x1f80;

    pub(super) fn read() -> State {
        let mut state: State = 0;
        // SAFETY: the instruction writes the four bytes of `state`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack)) };
        state
    }

    pub(super) fn write(state: State) {
        // SAFETY: the value is the default or one that this thread had, so no reserved bit is set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const state, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(super) struct State {
        pub(super) control: u64,
        pub(super) flags: u64,
    }

    pub(super) const DEFAULT: State = State { control: 0, flags: 0 };

    pub(super) fn read() -> State {
        let mut state = DEFAULT;
        // SAFETY: every program may read these two registers.
        unsafe {
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) state.control, out(reg) state.flags, options(nostack));
        }
        state
    }

    pub(super) fn write(state: State) {
        // SAFETY: the values are the defaults or ones that this thread had.
        unsafe {
            asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) state.control, in(reg) state.flags, options(nostack));
        }
    }
}

/// Other processors keep the caller's mode.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    #[derive(Clone, Copy, Debug)]
    pub(super) struct State;

    pub(super) const DEFAULT: State = State;

    pub(super) fn read() -> State {
        State
    }

    pub(super) fn write(_state: State) {}
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use std::hint::black_box;
    use std::sync::Barrier;

    use super::*;
    use crate::Team;

    #[cfg(target_arch = "x86_64")]
    const FLUSH_TO_ZERO: register::State = register::DEFAULT | 0x8040;
    #[cfg(target_arch = "aarch64")]
    const FLUSH_TO_ZERO: register::State = register::State { control: 1 << 24, flags: 0 };

    fn underflow_is_gradual() -> bool {
        black_box(black_box(f64::MIN_POSITIVE) / 2.0).to_bits() != 0
    }

    #[test]
    fn the_callers_mode_is_set_aside_and_restored() {
        let _restore = DefaultFloatMode::enter();
        register::write(FLUSH_TO_ZERO);
        let mode = DefaultFloatMode::enter();
        assert!(underflow_is_gradual());
        drop(mode);
        assert_eq!(register::read(), FLUSH_TO_ZERO);
        assert!(!underflow_is_gradual());
    }

    #[test]
    fn workers_do_not_inherit_the_mode_of_the_thread_that_starts_them() {
        const THREADS: usize = 7;
        let _restore = DefaultFloatMode::enter();
        register::write(FLUSH_TO_ZERO);
        let team = Team::new(Some(THREADS)).unwrap();
        let _mode = DefaultFloatMode::enter();
        let all_have_a_task = Barrier::new(THREADS);
        team.for_each(0..THREADS, |_| {
            all_have_a_task.wait();
            assert!(underflow_is_gradual());
        });
    }
}
