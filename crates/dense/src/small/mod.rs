//! The direct path for small systems: `f64` factors, and corrections from residuals in twice that precision.
//!
//! It accepts only what is clearly good: moderate scales, little growth, a condition well clear of any warning, and an
//! x that a fresh residual has verified. It *declines* everything else, which the general solver then starts anew. So
//! it has no errors and no warnings of its own.

mod condition;
mod factored;
mod lanes;
mod quality;
mod refine;
mod scratch;
mod sides;
mod single;

use halfstep_kernels::small::Shape;
use halfstep_kernels::{Cpu, Precision};

pub(crate) use factored::Factored;
pub(crate) use quality::{Quality, Tally};
pub(crate) use scratch::{with_factored, with_vectors};
pub(crate) use sides::{Layout, Sides};
pub(crate) use single::{Direct, solve};

use crate::Settings;

/// Beyond these orders, narrow factors and more threads repay the general solver's overhead.
const LARGEST_REAL: usize = 512;
const LARGEST_COMPLEX: usize = 320;

/// The shape in which the direct path takes a matrix of order `n`, if it does so under these `settings`.
pub(crate) fn shape_for(settings: Settings, cpu: Cpu, n: usize, is_complex: bool) -> Option<Shape> {
    let is_small = n <= if is_complex { LARGEST_COMPLEX } else { LARGEST_REAL };
    let is_free_to_choose =
        matches!(settings.precision, None | Some(Precision::F64)) && settings.block.is_none();
    if is_small && is_free_to_choose { Shape::new(cpu, n, is_complex) } else { None }
}
