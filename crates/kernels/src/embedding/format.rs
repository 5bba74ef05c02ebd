//! The number formats in which a table is stored.

use std::fmt;

use bytemuck::cast_slice;

use crate::number::precision::{from_bf16, from_f16};

/// How the values of a table are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// bfloat16.
    Bf16,
}

impl Format {
    /// Bytes in one value.
    pub fn bytes(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }

    /// The values of a row that is stored in this format.
    pub(super) fn widen(self, row: &[u8], values: &mut [f32]) {
        let halves = values.iter_mut().zip(cast_slice::<u8, u16>(row));
        match self {
            Self::F16 => halves.for_each(|(value, &bits)| *value = from_f16(bits)),
            Self::Bf16 => halves.for_each(|(value, &bits)| *value = from_bf16(bits)),
            Self::F32 => values.copy_from_slice(cast_slice(row)),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
        })
    }
}
