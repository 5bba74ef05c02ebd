//! Messages between ranks, and the P×Q grid that the ranks form.

#![forbid(unsafe_code)]

mod grid;
mod in_process;

pub use grid::{Grid, Group};
pub use in_process::InProcess;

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
    /// The grid does not have one place for each rank.
    #[error("a {rows}x{columns} grid does not fit {ranks} ranks")]
    #[allow(missing_docs)]
    Shape { rows: usize, columns: usize, ranks: usize },
}

/// One rank's connection to the others. Messages between two ranks arrive in the order sent.
///
/// It is used from one thread, so it need not be `Send` or `Sync`.
pub trait Communicator {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;
    /// The number of ranks.
    fn size(&self) -> usize;
    /// Sends `bytes` without waiting for the receiver, which is what lets a rank run ahead.
    fn send(&self, to: usize, bytes: &[u8]) -> Result<(), CommError>;
    /// Waits for the next message from `from`, which must fill `bytes` exactly.
    fn receive(&self, from: usize, bytes: &mut [u8]) -> Result<(), CommError>;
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
}
