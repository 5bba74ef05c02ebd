//! Why there is no model, or there are no scores.

use std::path::{Path, PathBuf};

use halfstep_graph::ErrorKind;
use halfstep_io::tensors::LoadError;
use halfstep_io::{Escaped, MemoryError, PathClash, ReadError, ReadErrorKind, WriteError};

/// Why there is no model, or there are no scores. An earlier file is then as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// The file can be read, but its content does not serve.
    #[error("{}{}: {reason}", Escaped(path.display()), at_line(*line))]
    Data { path: PathBuf, line: Option<u64>, reason: String },
    /// An option is out of range, or contradicts an executable or a checkpoint.
    #[error("{0}")]
    Option(String),
    #[error("training diverged in epoch {epoch}: {symptom}; try a smaller --lr")]
    Diverged { epoch: usize, symptom: String },
    #[error("the model gives a score that is not a number")]
    NoScore,
    #[error("cannot use a temporary file: {0}; TMPDIR chooses its folder")]
    Spill(std::io::Error),
    #[error("cannot write the scores: {0}")]
    Scores(std::io::Error),
    #[error("this run {0}")]
    Memory(#[from] MemoryError),
    #[error("cannot start a thread: {0}; --threads 1 needs none")]
    Thread(std::io::Error),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The path was refused before the work began.
    #[error(transparent)]
    Path(WriteError),
    #[error(transparent)]
    Save(#[from] WriteError),
    #[error(transparent)]
    Runtime(#[from] halfstep_graph::Error),
}

impl Error {
    /// The class of the error, which gives a command's exit code.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Diverged { .. } | Self::NoScore => ErrorKind::Untrustworthy,
            Self::Spill(_) | Self::Scores(_) | Self::Save(_) => ErrorKind::Other,
            Self::Read(error) if matches!(error.kind(), ReadErrorKind::Interrupted) => ErrorKind::Other,
            Self::Runtime(error) => error.kind(),
            _ => ErrorKind::BadInput,
        }
    }

    pub(crate) fn data(path: &Path, line: impl Into<Option<u64>>, reason: impl ToString) -> Self {
        Self::Data { path: path.to_owned(), line: line.into(), reason: reason.to_string() }
    }
}

/// What follows a file's name in a message.
fn at_line(line: Option<u64>) -> String {
    line.map(|line| format!(", line {line}")).unwrap_or_default()
}

impl From<PathClash> for Error {
    fn from(clash: PathClash) -> Self {
        Self::Option(clash.to_string())
    }
}

impl From<halfstep_comm::CommError> for Error {
    fn from(error: halfstep_comm::CommError) -> Self {
        halfstep_graph::Error::from(error).into()
    }
}
