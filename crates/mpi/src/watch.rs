//! Says whom a rank is waiting for, when that takes long.
//!
//! MPI notices a rank that has ended, but it may wait for ever behind a link that is down. Some of its calls do not
//! return meanwhile, so a thread of its own watches. It never ends the job, since the other rank may just be busy.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

/// How often the watching thread looks.
const GLANCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaited {
    Rank(usize),
    /// In one of MPI's collective calls.
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Wait {
    awaited: Awaited,
    since: Instant,
}

/// The current wait of this rank.
#[derive(Default)]
pub(crate) struct Watch(Arc<Mutex<Option<Wait>>>);

impl Watch {
    /// Calls `tell` when one wait has lasted `patience`, and again whenever its length has doubled.
    pub(crate) fn start(
        &self,
        patience: Duration,
        tell: impl Fn(Awaited, Duration) + Send + 'static,
    ) -> std::io::Result<()> {
        let current = Arc::downgrade(&self.0);
        let builder = std::thread::Builder::new().name("halfstep-watch".to_owned());
        builder.spawn(move || watch(&current, patience, tell)).map(drop)
    }

    /// Within a longer wait, `wait` takes its place for a while.
    pub(crate) fn during<R>(&self, awaited: Awaited, wait: impl FnOnce() -> R) -> R {
        let outer = lock(&self.0).replace(Wait { awaited, since: Instant::now() });
        let result = wait();
        *lock(&self.0) = outer;
        result
    }
}

fn watch(current: &Weak<Mutex<Option<Wait>>>, patience: Duration, tell: impl Fn(Awaited, Duration)) {
    let mut last_told: Option<(Wait, Duration)> = None;
    while let Some(current) = current.upgrade() {
        std::thread::sleep(GLANCE);
        let Some(wait) = *lock(&current) else { continue };
        let due = match last_told {
            Some((told, length)) if told == wait => 2 * length,
            _ => patience,
        };
        let length = wait.since.elapsed();
        if length >= due {
            tell(wait.awaited, length);
            last_told = Some((wait, length));
        }
    }
}

fn lock(current: &Mutex<Option<Wait>>) -> MutexGuard<'_, Option<Wait>> {
    current.lock().unwrap_or_else(PoisonError::into_inner)
}
