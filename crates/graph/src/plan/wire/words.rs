//! The format's word for each value of a plain choice.

use serde::{Deserialize, Serialize};

/// An option that another crate has gained, and for which the format has no word yet.
#[derive(Debug, thiserror::Error)]
#[error("the file format cannot hold {0}")]
pub(in crate::plan) struct Unstorable(String);

/// Defines the stored twin of an enum without fields, and the conversions in both directions.
///
/// A `closed` enum is matched exhaustively, so a new variant stops the build until it has a word. That cannot be done
/// for an `open` one, which is `non_exhaustive` in another crate, so saving a new variant of it is an error.
macro_rules! words {
    (closed $stored:ident for $own:ty { $($variant:ident = $word:literal,)* }) => {
        words!(readable $stored for $own { $($variant = $word,)* });

        impl From<$own> for $stored {
            fn from(own: $own) -> Self {
                match own {
                    $(<$own>::$variant => Self::$variant,)*
                }
            }
        }
    };
    (open $stored:ident for $own:ty { $($variant:ident = $word:literal,)* }) => {
        words!(readable $stored for $own { $($variant = $word,)* });

        impl TryFrom<$own> for $stored {
            type Error = Unstorable;

            fn try_from(own: $own) -> Result<Self, Unstorable> {
                match own {
                    $(<$own>::$variant => Ok(Self::$variant),)*
                    other => Err(Unstorable(format!("{}::{other:?}", stringify!($stored)))),
                }
            }
        }
    };
    (readable $stored:ident for $own:ty { $($variant:ident = $word:literal,)* }) => {
        #[derive(Serialize, Deserialize)]
        pub(super) enum $stored {
            $(#[serde(rename = $word)] $variant,)*
        }

        impl From<$stored> for $own {
            fn from(stored: $stored) -> Self {
                match stored {
                    $($stored::$variant => Self::$variant,)*
                }
            }
        }
    };
}

words!(open Isa for halfstep_kernels::Isa {
    Portable = "portable",
    Avx2 = "avx2",
    Avx512 = "avx512",
    Neon = "neon",
    Amx = "amx",
    Sve = "sve",
});

words!(closed DType for crate::DType {
    F32 = "f32",
    F64 = "f64",
    F16 = "f16",
    Bf16 = "bf16",
    I32 = "i32",
    I64 = "i64",
    C128 = "c128",
});

words!(closed Direction for crate::Direction {
    Input = "input",
    Output = "output",
});

words!(closed Unary for halfstep_kernels::elementwise::Unary {
    Negate = "negate",
    Abs = "abs",
    Square = "square",
    Sqrt = "sqrt",
    Exp = "exp",
    Log = "log",
    Tanh = "tanh",
    Sigmoid = "sigmoid",
    Relu = "relu",
    Softplus = "softplus",
});

words!(closed Binary for halfstep_kernels::elementwise::Binary {
    Add = "add",
    Subtract = "subtract",
    Multiply = "multiply",
    Divide = "divide",
    Maximum = "maximum",
    Minimum = "minimum",
    Greater = "greater",
    Equal = "equal",
    Gate = "gate",
});

words!(closed Reduction for halfstep_kernels::Reduction {
    Sum = "sum",
    Max = "max",
});

words!(open Rule for halfstep_kernels::embedding::Rule {
    Sgd = "sgd",
    Adagrad = "adagrad",
    RowwiseAdagrad = "rowwise_adagrad",
    RowwiseAdam = "rowwise_adam",
});

words!(open Decay for halfstep_kernels::embedding::Decay {
    L2 = "l2",
    Decoupled = "decoupled",
});

words!(open Rounding for halfstep_kernels::embedding::Rounding {
    Stochastic = "stochastic",
    Nearest = "nearest",
    Truncate = "truncate",
});

words!(open Duplicates for halfstep_embedding::Duplicates {
    Sum = "sum",
    Sequential = "sequential",
});

words!(open Precision for halfstep_kernels::Precision {
    I16 = "i16",
    Bf16 = "bf16",
    F16 = "f16",
    F32 = "f32",
    F64 = "f64",
});

words!(open Accuracy for halfstep_dense::Accuracy {
    Standard = "standard",
    Full = "full",
});

words!(open Assume for halfstep_dense::Assume {
    Auto = "auto",
    General = "general",
    PositiveDefinite = "positive-definite",
});

words!(closed BenchmarkMatrix for halfstep_hpl::Kind {
    Shifted = "shifted",
    Dominant = "dominant",
    Higham = "higham",
});

words!(closed LazySums for halfstep_hpl::Sums {
    F32 = "f32",
    F16 = "f16",
    F16Compensated = "f16-compensated",
});
