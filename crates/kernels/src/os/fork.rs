//! Keeps the process's shared locks usable in a child that `fork` made.
//!
//! A child has only the thread that forked. A lock that another thread held at that moment would stay held for ever.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

static GATE: RwLock<()> = RwLock::new(());
static GENERATION: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// The gate, while this thread forks.
    static CLOSED: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
}

/// Does `work`, which must be short and must not call this again, while no thread forks.
pub(crate) fn without_fork<R>(work: impl FnOnce() -> R) -> R {
    watch();
    let _open = GATE.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// A number that changes in a child. Threads that were started under another are gone.
pub(crate) fn generation() -> u32 {
    watch();
    GENERATION.load(Ordering::Relaxed)
}

fn watch() {
    extern "C" fn before() {
        let _ = CLOSED
            .try_with(|closed| closed.replace(Some(GATE.write().unwrap_or_else(PoisonError::into_inner))));
    }

    extern "C" fn in_parent() {
        let _ = CLOSED.try_with(RefCell::take);
    }

    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
        in_parent();
    }

    // Not a `Once`, which is a lock itself.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Ordering::Relaxed) && !IS_WATCHING.swap(true, Ordering::Relaxed) {
        crate::os::at_fork(before, in_parent, in_child);
    }
}
