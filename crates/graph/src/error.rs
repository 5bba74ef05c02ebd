//! Why a graph could not be built, compiled, loaded or run.

use halfstep_comm::CommError;
use halfstep_dense::{ErrorKind, Observer};
use halfstep_io::WriteError;
use halfstep_io::tensors::LoadError;
use halfstep_kernels::memory::MemoryError;
use halfstep_kernels::{Isa, IsaError, MachineError};

use crate::DType;
use crate::printable::printable;

/// Why a graph could not be built, compiled, loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// An operation cannot take tensors of these types and shapes.
    #[error("{operation} of {}: {reason}", describe(operands))]
    Operation { operation: &'static str, operands: Vec<(DType, Vec<usize>)>, reason: String },
    #[error("a tensor, factors or a step of another graph was used")]
    Foreign,
    #[error("there is already a {what} named {name:?}")]
    Duplicate { what: &'static str, name: String },
    #[error("there is no {what} named {name:?}; {}", list(known))]
    Unknown { what: &'static str, name: String, known: Vec<String> },
    #[error("program {program:?} {reason}")]
    Program { program: String, reason: String },
    /// The host's values do not fit a stream or a variable.
    #[error("{name:?} {reason}")]
    Binding { name: String, reason: String },
    /// An optimizer's step was refused, and has changed no variable on any replica.
    #[error("{variable:?} cannot take a step: {reason}")]
    Update { variable: String, reason: &'static str },
    #[error("the factors {0:?} are used before they have been computed")]
    NotFactored(String),
    #[error("the executable was compiled for {compiled}, and this CPU's best is {available}: {cause}")]
    Target { compiled: Isa, available: Isa, cause: IsaError },
    #[error("the executable was compiled for {compiled}, but the device is set to {asked}")]
    OtherTarget { compiled: Isa, asked: Isa },
    #[error("{0}")]
    Device(String),
    #[error("no set of {threads} among the {cores} cores is free")]
    Busy { threads: usize, cores: usize },
    #[error("other exclusive runs hold the GPUs with the numbers {adapters:?}, so none is free")]
    GpusBusy { adapters: Vec<usize> },
    #[error("cannot lock the device with {}: {cause}", printable(path))]
    Lock { path: String, cause: std::io::Error },
    #[error("the run was cancelled")]
    Cancelled,
    #[error(transparent)]
    Solver(#[from] halfstep_dense::Error),
    #[error(transparent)]
    Embedding(#[from] halfstep_embedding::Error),
    #[error(transparent)]
    Gpu(#[from] halfstep_gpu::Error),
    #[error("the executable {0}")]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    Machine(#[from] MachineError),
    #[error(transparent)]
    Communication(#[from] CommError),
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The path was refused before the work began.
    #[error(transparent)]
    Path(WriteError),
    #[error(transparent)]
    Save(#[from] WriteError),
}

impl Error {
    /// The class of the error, which gives a command's exit code.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Solver(error) => error.kind(),
            Self::Communication(CommError::Shape { .. }) => ErrorKind::BadInput,
            Self::Update { .. } | Self::Embedding(halfstep_embedding::Error::Gradient { .. }) => {
                ErrorKind::Untrustworthy
            }
            Self::Gpu(error) if error.is_bad_input() => ErrorKind::BadInput,
            Self::Busy { .. }
            | Self::GpusBusy { .. }
            | Self::Gpu(_)
            | Self::Lock { .. }
            | Self::Cancelled
            | Self::Communication(_)
            | Self::Save(_)
            | Self::Machine(MachineError::ThreadStart(..)) => ErrorKind::Other,
            _ => ErrorKind::BadInput,
        }
    }
}

pub(crate) fn check_cancelled(observer: &dyn Observer) -> Result<(), Error> {
    if observer.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}

fn list(known: &[String]) -> String {
    if known.is_empty() {
        "there are none".to_owned()
    } else {
        format!("there are: {}", printable(&known.join(", ")))
    }
}

fn describe(operands: &[(DType, Vec<usize>)]) -> String {
    let each: Vec<_> = operands.iter().map(|(dtype, shape)| format!("{dtype}{shape:?}")).collect();
    if each.is_empty() { "nothing".to_owned() } else { each.join(" and ") }
}
