//! The worker threads themselves: starting them, and ending them.

use std::sync::Arc;

use super::board::{Board, Host};
use super::cores::Pinned;
use super::domains::Domains;
use crate::os::fork::generation;
use crate::{DefaultFloatMode, os};

/// The size of a worker's stack.
pub(super) const STACK_BYTES: usize = 2 << 20;

pub(super) struct Pool {
    board: Arc<Board>,
    /// The workers and the caller.
    pub(super) threads: usize,
    pub(super) domains: Domains,
    /// The generation of the process that started the workers.
    generation: u32,
}

impl Pool {
    /// Starts `threads` − 1 workers, which stay on `cores`.
    pub(super) fn new(threads: usize, cores: &[usize]) -> std::io::Result<Self> {
        let pool =
            Self { board: Arc::default(), threads, domains: Domains::of(cores), generation: generation() };
        let _inherited_by_workers = Pinned::to(cores);
        for number in 1..threads {
            let board = Arc::clone(&pool.board);
            let builder =
                std::thread::Builder::new().name(format!("halfstep-{number}")).stack_size(STACK_BYTES);
            builder.spawn(move || {
                let _mode = DefaultFloatMode::enter();
                os::prefer_performance_cores();
                board.serve();
            })?;
        }
        Ok(pool)
    }

    /// False in the child of a fork, where the workers are gone and their locks may be held for ever.
    pub(super) fn has_its_threads(&self) -> bool {
        self.generation == generation()
    }

    /// Makes the calling thread a host, if it can have helpers.
    pub(super) fn claim(&self) -> Option<Host<'_>> {
        if self.has_its_threads() { self.board.claim() } else { None }
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pool({})", self.threads)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.has_its_threads() {
            self.board.close();
        }
    }
}
