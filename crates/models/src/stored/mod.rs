//! The forms in which models, checkpoints and the notes of executables are stored. `docs/formats.md` describes them.
//!
//! Every name and order of fields in this folder's serialised types is part of a released format, and no type
//! elsewhere in the crate is stored. `Architecture` and `DType` are the exception: they are stored under the names
//! that the flags give them.

pub(crate) mod checkpoint;
mod encoder;
pub(crate) mod model;
pub(crate) mod network;
pub(crate) mod shards;

use std::collections::BTreeMap;

use halfstep_graph::{DType, Executable};
use halfstep_io::MemoryError;
use halfstep_io::records::room;
use halfstep_io::tensors::{Dtype, LoadError, Loaded, Tensor};
use halfstep_kernels::memory::Buffer;
use serde::{Deserialize, Serialize};

use crate::{Epoch, Error};

/// The bytes of tensors, by their names.
pub(crate) type Weights = BTreeMap<String, Buffer<u8>>;

/// Why the contents of a file that is whole cannot be used.
#[derive(Debug)]
enum Flaw {
    Content(String),
    Memory(MemoryError),
}

impl Flaw {
    fn in_file(self, path: &std::path::Path) -> Error {
        match self {
            Self::Content(reason) => LoadError::content(path, reason).into(),
            Self::Memory(error) => error.into(),
        }
    }
}

impl From<MemoryError> for Flaw {
    fn from(error: MemoryError) -> Self {
        Self::Memory(error)
    }
}

impl From<serde_json::Error> for Flaw {
    fn from(error: serde_json::Error) -> Self {
        Self::Content(error.to_string())
    }
}

#[derive(Serialize, Deserialize)]
struct StoredEpoch {
    epoch: usize,
    train_log_loss: Option<f64>,
    auc: Option<f64>,
    log_loss: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    train_rmse: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    rmse: Option<f64>,
}

impl From<&Epoch> for StoredEpoch {
    fn from(&Epoch { epoch, train_log_loss, auc, log_loss, train_rmse, rmse }: &Epoch) -> Self {
        Self {
            epoch,
            train_log_loss: Some(train_log_loss).filter(|loss| !loss.is_nan()),
            auc,
            log_loss,
            train_rmse,
            rmse,
        }
    }
}

impl From<StoredEpoch> for Epoch {
    fn from(StoredEpoch { epoch, train_log_loss, auc, log_loss, train_rmse, rmse }: StoredEpoch) -> Self {
        Self { epoch, train_log_loss: train_log_loss.unwrap_or(f64::NAN), auc, log_loss, train_rmse, rmse }
    }
}

/// What later versions have added is left out where it has its default, so that version 1 is written as it was.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn to_json(stored: &impl Serialize) -> String {
    serde_json::to_string(stored).expect("numbers and names serialise")
}

fn from_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Flaw> {
    // A short name in a list takes several times its text once it is a string of its own.
    room::require(8 * text.len())?;
    Ok(serde_json::from_str(text)?)
}

fn by_name(tensors: Vec<Loaded>) -> Weights {
    tensors.into_iter().map(|tensor| (tensor.name, tensor.bytes)).collect()
}

/// Removes a tensor, and returns its values. One that is missing has none.
fn take_values<T: bytemuck::Pod>(tensors: &mut Weights, name: &str) -> Result<Vec<T>, Flaw> {
    let bytes = tensors.remove(name).unwrap_or_default();
    if !bytes.len().is_multiple_of(size_of::<T>()) {
        return Err(Flaw::Content(format!("its tensor {name} is of another type")));
    }
    let mut values = room::zeros(bytes.len() / size_of::<T>())?;
    bytemuck::cast_slice_mut(&mut values).copy_from_slice(&bytes);
    Ok(values)
}

fn vector<'a, T: bytemuck::Pod>(name: &str, dtype: Dtype, values: &'a [T]) -> Tensor<&'a [u8]> {
    Tensor { name: name.to_owned(), dtype, shape: vec![values.len()], bytes: bytemuck::cast_slice(values) }
}

/// A variable's values under its name, after `prefix`.
fn variable<'a>(
    executable: &Executable,
    prefix: &str,
    name: &str,
    bytes: &'a [u8],
) -> Result<Tensor<&'a [u8]>, Error> {
    let (dtype, shape) = executable.variable(name)?;
    let dtype = match dtype {
        DType::F16 => Dtype::F16,
        DType::Bf16 => Dtype::BF16,
        DType::F64 => Dtype::F64,
        _ => Dtype::F32,
    };
    Ok(Tensor { name: format!("{prefix}{name}"), dtype, shape: shape.into(), bytes })
}
