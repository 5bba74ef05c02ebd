//! Why a graph could not be built, compiled, loaded or run.

use halfstep_comm::CommError;
use halfstep_dense::ErrorKind;
use halfstep_io::WriteError;
use halfstep_io::tensors::LoadError;
use halfstep_kernels::memory::MemoryError;
use halfstep_kernels::{Isa, IsaError, MachineError};

use crate::DType;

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
    #[error("there is no {what} named {name:?}; {}", if known.is_empty() { "there are none".to_owned() } else { format!("there are: {}", known.join(", ")) })]
    Unknown { what: &'static str, name: String, known: Vec<String> },
    #[error("program {program:?} {reason}")]
    Program { program: String, reason: String },
    /// The host's values do not fit a stream or a variable.
    #[error("{name:?} {reason}")]
    Binding { name: String, reason: String },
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
    #[error("cannot lock the cores with {path}: {cause}")]
    Lock { path: String, cause: std::io::Error },
    #[error("the run was cancelled")]
    Cancelled,
    #[error(transparent)]
    Solver(#[from] halfstep_dense::Error),
    #[error(transparent)]
    Embedding(#[from] halfstep_embedding::Error),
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
            Self::Embedding(halfstep_embedding::Error::Gradient { .. }) => ErrorKind::Untrustworthy,
            Self::Busy { .. }
            | Self::Lock { .. }
            | Self::Cancelled
            | Self::Communication(_)
            | Self::Save(_)
            | Self::Machine(MachineError::ThreadStart(..)) => ErrorKind::Other,
            _ => ErrorKind::BadInput,
        }
    }
}

fn describe(operands: &[(DType, Vec<usize>)]) -> String {
    let each: Vec<_> = operands.iter().map(|(dtype, shape)| format!("{dtype}{shape:?}")).collect();
    if each.is_empty() { "nothing".to_owned() } else { each.join(" and ") }
}

/// The position of `name` among `names`.
pub(crate) fn find<'a>(
    what: &'static str,
    name: &str,
    names: impl Iterator<Item = Option<&'a str>> + Clone,
) -> Result<usize, Error> {
    names.clone().position(|known| known == Some(name)).ok_or_else(|| Error::Unknown {
        what,
        name: name.to_owned(),
        known: names.flatten().map(str::to_owned).collect(),
    })
}
