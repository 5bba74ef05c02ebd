//! A few workers that stay with one caller, the *leader*, for many short rounds of work.
//!
//! Members wait awake between rounds and take no other work, so a round starts within a microsecond or two. Each
//! begins with the piece that has its own number, which keeps the same rows in the same core's cache. The leader does
//! the pieces of members that are late, so it never depends on them.

use super::board::Host;
use super::slot::Slot;
use super::sync::{AtomicBool, AtomicU64, AtomicUsize, Ordering, spin_until, yield_now};

/// The pieces in a round, each of which has a bit in one word.
pub(super) const MOST_PIECES: usize = u64::BITS as usize;

pub(super) struct Crew {
    /// The leader and the members that were asked for.
    size: usize,
    round: Slot,
    arrived: AtomicUsize,
    is_dismissed: AtomicBool,
}

impl Crew {
    pub(super) fn new(size: usize) -> Self {
        Self {
            size,
            round: Slot::default(),
            arrived: AtomicUsize::new(0),
            is_dismissed: AtomicBool::new(false),
        }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Gathers the members from the workers of `host`, and keeps them while `rounds` runs.
    pub(super) fn lead<R>(&self, host: &Host<'_>, rounds: impl FnOnce() -> R) -> R {
        struct DismissOnDrop<'a>(&'a Crew);

        impl Drop for DismissOnDrop<'_> {
            fn drop(&mut self) {
                self.0.is_dismissed.store(true, Ordering::Relaxed);
            }
        }

        host.lend(&|_| self.serve(), || {
            let _dismiss = DismissOnDrop(self);
            host.offer(self.size - 1);
            rounds()
        })
    }

    /// Calls `piece` once with each number below `count`, which is at most [`MOST_PIECES`].
    pub(super) fn run_round(&self, count: usize, piece: &(dyn Fn(usize) + Sync)) {
        assert!(count <= MOST_PIECES);
        // A piece that starts a round of its own finds the slot taken.
        let Some(claim) = self.round.claim() else {
            return (0..count).for_each(piece);
        };
        let taken = AtomicU64::new(0);
        let take_pieces = |member: usize| {
            let mut known_taken = 0;
            for index in (member..count).chain(0..member.min(count)) {
                let bit = 1 << index;
                if known_taken & bit == 0 {
                    known_taken = taken.fetch_or(bit, Ordering::Relaxed);
                    if known_taken & bit == 0 {
                        piece(index);
                    }
                }
            }
        };
        claim.lend(&take_pieces, || {
            claim.add_tickets(self.size - 1);
            take_pieces(0);
        });
    }

    fn serve(&self) {
        let member = self.arrived.fetch_add(1, Ordering::Relaxed) + 1;
        let is_dismissed = || self.is_dismissed.load(Ordering::Relaxed);
        while !is_dismissed() {
            if spin_until(|| self.round.has_ticket() || is_dismissed()) {
                self.round.help(member, || ());
            } else {
                yield_now();
            }
        }
    }
}

impl std::fmt::Debug for Crew {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Crew({})", self.size)
    }
}
