//! Messages between ranks, and the P×Q grid that the ranks form.

#![forbid(unsafe_code)]

mod grid;
mod in_process;
mod relay;

use std::sync::Arc;

pub use grid::{Grid, Group};
pub use in_process::InProcess;
pub use relay::Relay;

/// A message could not be delivered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CommError {
    /// The other rank has ended, or never existed.
    #[error("rank {0} is gone")]
    Gone(usize),
    /// The ranks disagree about what is being sent.
    #[error("expected {expected} bytes from rank {from}, but {received} came")]
    #[allow(missing_docs)]
    Length { from: usize, expected: usize, received: usize },
    /// The transport failed, or another rank did.
    #[error("{0}")]
    Failed(String),
    /// The transport cannot open a window between these ranks. All of them get this error, and may go on.
    #[error("the ranks cannot open one-sided windows to each other")]
    NoWindow,
    /// The grid does not have one place for each rank.
    #[error("a {rows}x{columns} grid does not fit {ranks} rank{}", if *ranks == 1 { "" } else { "s" })]
    #[allow(missing_docs)]
    Shape { rows: usize, columns: usize, ranks: usize },
}

/// One rank's connection to the others. Messages between two ranks arrive in the order sent.
pub trait Communicator: Send + Sync {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;
    /// The number of ranks.
    fn size(&self) -> usize;
    /// Sends `bytes` without waiting for the receiver, which is what lets a rank run ahead.
    fn send(&self, to: usize, bytes: &[u8]) -> Result<(), CommError>;
    /// Waits for the next message from `from`, which must fill `bytes` exactly.
    fn receive(&self, from: usize, bytes: &mut [u8]) -> Result<(), CommError>;
    /// Moves messages along that were sent earlier. Long computations call it now and then.
    fn poll(&self) -> Result<(), CommError> {
        Ok(())
    }
    /// Runs `wait`, which polls until `rank` has done something. A transport may tell the user if that takes long.
    fn wait_for(
        &self,
        _rank: usize,
        wait: &mut dyn FnMut() -> Result<(), CommError>,
    ) -> Result<(), CommError> {
        wait()
    }
    /// Opens `bytes` of this rank's memory to the first `ranks`, which all call this together.
    fn window(&self, ranks: usize, bytes: usize) -> Result<Box<dyn Window + '_>, CommError>;
    /// How many calls of [`window`](Self::window) have ended in [`CommError::NoWindow`] on this rank.
    fn refused_windows(&self) -> usize {
        0
    }
}

/// Memory that other ranks write into without a receive, and [`COUNTERS`] by which they say so.
pub trait Window {
    /// Writes into the memory of the rank `to`.
    fn put(&self, to: usize, offset: usize, bytes: &[u8]) -> Result<(), CommError>;
    /// Adds one to a counter of the rank `to`, once all that was put there has arrived.
    fn signal(&self, to: usize, counter: usize) -> Result<(), CommError>;
    /// One of this rank's own counters.
    fn count(&self, counter: usize) -> Result<u64, CommError>;
    /// Reads this rank's own memory, where a counter has shown that it is written.
    fn read(&self, offset: usize, bytes: &mut [u8]);
    /// All ranks call this together. After a failure, a window is dropped instead.
    fn close(self: Box<Self>) -> Result<(), CommError>;
}

/// The counters of a [`Window`].
pub const COUNTERS: usize = 2;

/// A shared connection to the other processes of a job. By default there are none.
#[derive(Clone)]
pub struct Ranks(pub Arc<dyn Communicator>);

impl Ranks {
    /// All of them, for collective operations.
    pub fn all(&self) -> Group<'_> {
        Group::of(&*self.0)
    }

    /// Whether this is the rank that speaks for the job and writes its files.
    pub fn is_first(&self) -> bool {
        self.0.rank() == 0
    }
}

impl Default for Ranks {
    fn default() -> Self {
        Self(Arc::new(Alone))
    }
}

impl std::fmt::Debug for Ranks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rank {} of {}", self.0.rank(), self.0.size())
    }
}

/// The only rank of a process that works alone.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

impl Communicator for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn send(&self, to: usize, _: &[u8]) -> Result<(), CommError> {
        Err(CommError::Gone(to))
    }

    fn receive(&self, from: usize, _: &mut [u8]) -> Result<(), CommError> {
        Err(CommError::Gone(from))
    }

    fn window(&self, _: usize, _: usize) -> Result<Box<dyn Window + '_>, CommError> {
        Err(CommError::Gone(1))
    }
}
