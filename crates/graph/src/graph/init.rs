//! The first values of variables and constants.

use std::sync::Arc;

use halfstep_kernels::memory::{Buffer, MemoryError};

use crate::plan::Start;
use crate::{DType, Element};

/// The values that a variable has when its executable is attached. They must fit its type: a float may round them but
/// not overflow, and an integer must hold them exactly.
#[derive(Clone, Debug)]
pub struct Init {
    pub(super) start: Start,
    /// A copy that could not be made is reported when the variable is declared.
    pub(super) values: Option<(DType, Copied)>,
}

type Copied = Result<Arc<Buffer<u8>>, MemoryError>;

impl Init {
    /// Zeros.
    pub const ZEROS: Self = Self { start: Start::Fill(0.0), values: None };

    /// One value everywhere.
    pub fn fill(value: f64) -> Self {
        Self { start: Start::Fill(value), values: None }
    }

    /// Random values between −`bound` and `bound`, the same on every machine and replica.
    pub fn uniform(bound: f64, seed: u64) -> Self {
        Self { start: Start::Uniform { bound, seed }, values: None }
    }

    /// These values in row-major order, which the executable then holds.
    pub fn values<T: Element>(values: &[T]) -> Self {
        Self::bytes(T::DTYPE, bytemuck::cast_slice(values))
    }

    #[doc(hidden)]
    pub fn bytes(dtype: DType, bytes: &[u8]) -> Self {
        let copied = Buffer::zeros(bytes.len(), 1).map(|mut copy| {
            copy.copy_from_slice(bytes);
            Arc::new(copy)
        });
        Self { start: Start::Stored, values: Some((dtype, copied)) }
    }

    /// Gives the reason if `len` values of `dtype` cannot start from this.
    pub(super) fn check(&self, dtype: DType, len: usize) -> Result<(), String> {
        match (self.start, &self.values) {
            (_, Some((_, Err(error)))) => Err(format!("the copy of its first values {error}")),
            (_, Some((given, Ok(bytes)))) if *given != dtype || bytes.len() != len * dtype.bytes() => {
                Err(format!("it cannot start from {} values of {given}", bytes.len() / given.bytes()))
            }
            (Start::Fill(value) | Start::Uniform { bound: value, .. }, _) if !value.is_finite() => {
                Err("its first values must be finite".to_owned())
            }
            (Start::Fill(value), _) if !dtype.holds(value) => Err(format!("{value:?} does not fit {dtype}")),
            // Random integers are truncated, so their bound may have a fraction.
            (Start::Uniform { bound, .. }, _) if !dtype.holds(bound.abs().trunc()) => {
                Err(format!("the bound {bound:?} does not fit {dtype}"))
            }
            _ => Ok(()),
        }
    }
}
