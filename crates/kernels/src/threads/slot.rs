//! A place where one thread, the *host*, lends a closure on its stack to other threads, its *helpers*.
//!
//! The host offers *tickets*, and each lets one helper call the closure once. The host never waits for a ticket to be
//! taken, only for calls that have begun. So a short job costs no hand-over, and nothing is allocated.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::sync::{AtomicPtr, AtomicU64, Condvar, Mutex, Ordering, lock, spin_until, wait};

// The parts of a slot's state, which changes as one word.
/// A host has the slot.
const CLAIMED: u64 = 1;
/// The host has lent its job, and may have taken it back since.
const USED: u64 = 2;
/// Helpers may enter.
const OPEN: u64 = 4;
/// The host sleeps until its helpers have left.
const HOST_SLEEPS: u64 = 8;
const ONE_HELPER: u64 = 16;
const ONE_TICKET: u64 = 1 << 24;

fn helpers(state: u64) -> u64 {
    state % ONE_TICKET / ONE_HELPER
}

fn can_enter(state: u64) -> bool {
    state & OPEN != 0 && state >= ONE_TICKET
}

/// What helpers call, each with its own number.
pub(super) type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// Work, and the first panic that it raised on a helper.
pub(super) struct Job<'a> {
    work: Work<'a>,
    panic: std::sync::Mutex<Option<Box<dyn Any + Send>>>,
}

impl<'a> Job<'a> {
    pub(super) fn new(work: Work<'a>) -> Self {
        Self { work, panic: std::sync::Mutex::new(None) }
    }

    /// Calls the work, and keeps its panic for the host.
    pub(super) fn help(&self, helper: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.work)(helper)))
            && let Ok(mut first) = self.panic.lock()
        {
            first.get_or_insert(panic);
        }
    }

    pub(super) fn resume_panic(self) {
        if let Ok(Some(panic)) = self.panic.into_inner() {
            resume_unwind(panic);
        }
    }
}

/// Each has cache lines of its own, since idle threads keep reading it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Slot {
    state: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    /// Used only by a host that sleeps, and by the helper that wakes it.
    sleep_lock: Mutex<()>,
    helpers_left: Condvar,
}

impl Slot {
    /// Makes the calling thread the host, unless the slot has one.
    pub(super) fn claim(&self) -> Option<Claim<'_>> {
        self.state.compare_exchange(0, CLAIMED, Ordering::Acquire, Ordering::Relaxed).ok()?;
        Some(Claim { slot: self })
    }

    pub(super) fn has_ticket(&self) -> bool {
        can_enter(self.state.load(Ordering::Relaxed))
    }

    /// Takes a ticket if there is one, calls `on_entry`, and does the work. Returns whether there was a ticket.
    pub(super) fn help(&self, helper: usize, on_entry: impl FnOnce()) -> bool {
        let enter = |state| if can_enter(state) { Some(state - ONE_TICKET + ONE_HELPER) } else { None };
        if self.state.fetch_update(Ordering::Acquire, Ordering::Relaxed, enter).is_err() {
            return false;
        }
        on_entry();
        // SAFETY: the slot was open when this thread counted itself in. So the pointer is that of the present host,
        // whose `Claim::lend` keeps the job alive until this thread has counted itself out.
        let job = unsafe { &*self.job.load(Ordering::Relaxed) };
        job.help(helper);

        let before = self.state.fetch_sub(ONE_HELPER, Ordering::Release);
        if helpers(before) == 1 && before & HOST_SLEEPS != 0 {
            // The host holds this lock from its last look at the state until it sleeps.
            drop(lock(&self.sleep_lock));
            self.helpers_left.notify_all();
        }
        true
    }

    /// Lets no more helpers in, and waits until those inside have left.
    fn close(&self) {
        let is_empty = || helpers(self.state.load(Ordering::Acquire)) == 0;
        let before = self.state.fetch_and(!OPEN, Ordering::Acquire);
        if helpers(before) == 0 || spin_until(is_empty) {
            return;
        }
        let mut guard = lock(&self.sleep_lock);
        self.state.fetch_or(HOST_SLEEPS, Ordering::Relaxed);
        while !is_empty() {
            guard = wait(&self.helpers_left, guard);
        }
    }
}

/// A host's hold on a slot, for one job.
pub(super) struct Claim<'a> {
    slot: &'a Slot,
}

impl Claim<'_> {
    /// Runs `own` while helpers may call `work`, and returns once none is inside it. A helper's panic is raised here.
    pub(super) fn lend<R>(&self, work: Work<'_>, own: impl FnOnce() -> R) -> R {
        struct CloseOnDrop<'a>(&'a Slot);

        impl Drop for CloseOnDrop<'_> {
            fn drop(&mut self) {
                self.0.close();
            }
        }

        let slot = self.slot;
        assert!(slot.state.fetch_or(USED, Ordering::Relaxed) & USED == 0, "a claim serves one job");
        let job = Job::new(work);
        slot.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Ordering::Relaxed);
        // Should `own` panic, the helpers must still leave before this stack frame goes.
        let open = CloseOnDrop(slot);
        slot.state.fetch_or(OPEN, Ordering::Release);
        let result = own();
        drop(open);
        job.resume_panic();
        result
    }

    /// Offers `count` more calls of the work.
    pub(super) fn add_tickets(&self, count: usize) {
        self.slot.state.fetch_add(count as u64 * ONE_TICKET, Ordering::Relaxed);
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.slot.state.swap(0, Ordering::Release);
    }
}
