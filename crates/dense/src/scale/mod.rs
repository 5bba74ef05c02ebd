//! The scaled system Â·y = b̂, with Â = R·A·C, b̂ = 2ˢ·R·b and x = 2⁻ˢ·C·y.
//!
//! R and C are diagonal, and like 2ˢ they hold powers of two, which change no digit. So the scaled system has exactly
//! the solutions of the given one, and all its numbers are of order one. Â is never stored in `f64`: A stays where the
//! caller has it.

mod equilibrate;
mod errors;
mod factors;
mod hermitian_scan;
mod loader;
mod products;
mod rescale;
mod sample;
mod scaling;
mod scan;
mod symmetry;
mod system;

pub(crate) use equilibrate::Equilibration;
pub(crate) use errors::{Errors, Sizes, error_limit, ratio};
pub(crate) use factors::{MixedOutcome, Modification, ScaledFactors};
pub(crate) use rescale::{LEAST_GAIN, better_scaling};
pub(crate) use scaling::Scaling;
pub(crate) use scan::check_right_hand_sides;
pub(crate) use symmetry::equilibrate_hermitian;
pub(crate) use system::ScaledSystem;
