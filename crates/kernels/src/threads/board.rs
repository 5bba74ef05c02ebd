//! The slots of a pool, and its workers' loop.
//!
//! A worker takes a ticket with one atomic operation, so no lock lies on the way to work. Only falling asleep and
//! waking take one. A host wakes two sleepers at most, and each that finds tickets left wakes two more.

use super::slot::{Claim, Slot, Work};
use super::sync::{AtomicBool, AtomicUsize, Condvar, Mutex, Ordering, SLOTS, fence, lock, spin_until, wait};

/// The sleepers that one thread wakes.
const FAN_OUT: usize = 2;

#[derive(Default)]
pub(super) struct Board {
    slots: [Slot; SLOTS],
    /// No slot from this index on has ever been claimed.
    used_slots: AtomicUsize,
    is_closed: AtomicBool,
    /// Workers that sleep and have not been called. It changes only under the lock of `wake_calls`.
    sleepers: AtomicUsize,
    /// Calls to wake up that no sleeper has answered yet.
    wake_calls: Mutex<usize>,
    woken: Condvar,
}

impl Board {
    /// Makes the calling thread a host, unless all slots are taken.
    pub(super) fn claim(&self) -> Option<Host<'_>> {
        for (index, slot) in self.slots.iter().enumerate() {
            if let Some(claim) = slot.claim() {
                if self.used_slots.load(Ordering::Relaxed) <= index {
                    self.used_slots.fetch_max(index + 1, Ordering::Relaxed);
                }
                return Some(Host { board: self, claim });
            }
        }
        None
    }

    /// The life of a worker, until the board is closed.
    pub(super) fn serve(&self) {
        while !self.is_closed.load(Ordering::Relaxed) {
            if !self.help_once() && !spin_until(|| self.has_ticket()) {
                self.sleep();
            }
        }
    }

    /// Ends the workers' loops.
    pub(super) fn close(&self) {
        let _calls = lock(&self.wake_calls);
        self.is_closed.store(true, Ordering::Relaxed);
        self.woken.notify_all();
    }

    fn slots_in_use(&self) -> &[Slot] {
        &self.slots[..self.used_slots.load(Ordering::Relaxed)]
    }

    fn has_ticket(&self) -> bool {
        self.slots_in_use().iter().any(Slot::has_ticket)
    }

    /// The last slot comes first. Its job was started inside the others, which are waiting for it.
    fn help_once(&self) -> bool {
        let wake_others = || {
            if self.has_ticket() {
                self.wake(FAN_OUT);
            }
        };
        self.slots_in_use().iter().rev().any(|slot| slot.help(0, wake_others))
    }

    fn sleep(&self) {
        let mut calls = lock(&self.wake_calls);
        self.sleepers.fetch_add(1, Ordering::Relaxed);
        // With the fence in `wake`: either that thread sees this sleeper, or this thread sees its tickets.
        fence(Ordering::SeqCst);
        if self.has_ticket() {
            self.sleepers.fetch_sub(1, Ordering::Relaxed);
            return;
        }
        while *calls == 0 && !self.is_closed.load(Ordering::Relaxed) {
            calls = wait(&self.woken, calls);
        }
        *calls = calls.saturating_sub(1);
    }

    fn wake(&self, most: usize) {
        fence(Ordering::SeqCst);
        if self.sleepers.load(Ordering::Relaxed) == 0 {
            return;
        }
        let mut calls = lock(&self.wake_calls);
        let count = most.min(self.sleepers.load(Ordering::Relaxed));
        self.sleepers.fetch_sub(count, Ordering::Relaxed);
        *calls += count;
        drop(calls);
        for _ in 0..count {
            self.woken.notify_one();
        }
    }
}

/// A thread that has one of the board's slots.
pub(super) struct Host<'a> {
    board: &'a Board,
    claim: Claim<'a>,
}

impl Host<'_> {
    /// See [`Claim::lend`].
    pub(super) fn lend<R>(&self, work: Work<'_>, own: impl FnOnce() -> R) -> R {
        self.claim.lend(work, own)
    }

    /// Asks for `count` more calls of the lent work.
    pub(super) fn offer(&self, count: usize) {
        if count > 0 {
            self.claim.add_tickets(count);
            self.board.wake(count.min(FAN_OUT));
        }
    }
}
