//! LU and Cholesky in `f64` for matrices that fit the cache, with the solves and residuals that go with them.
//!
//! All values lie in *blocks* of eight lanes. A complex block is eight real parts and then eight imaginary parts.
//! The order of the matrix decides what the lanes hold:
//!
//! | Layout | Orders | The lanes of a block hold | A *line* of blocks is |
//! |---|---|---|---|
//! | Lockstep | Up to [`LARGEST_IN_LOCKSTEP`] | One entry of each of eight matrices | A row |
//! | Strips | Larger | Eight rows of one column of one matrix | A strip of eight rows, padded with zeros |
//!
//! A call works on up to eight right-hand sides. Its [`Lanes`] and [`Mask`]s have one place for each of them. In
//! lockstep, each goes with the matrix in its own lane and is not affected by the others. In strips all go with the
//! one matrix, whose figures fill all eight places.
//!
//! These routines compute and measure, but judge nothing: a singular or non-finite matrix gives figures that are
//! infinite or NaN. Every instruction set gives the same bits.

mod columns;
mod factors;
mod lockstep;
mod number;
mod residual;
mod scaling;
mod shape;
mod strips;
#[cfg(test)]
mod tests;
mod tile;
mod vector;

pub use columns::{Columns, Norms, Places};
pub use factors::{Factors, Pivots};
pub use scaling::Scaling;
pub use shape::Shape;

/// The values in a block.
pub const LANES: usize = 8;
/// The largest order at which eight matrices share their blocks. Beyond it they would not fit the nearest cache.
pub const LARGEST_IN_LOCKSTEP: usize = 16;

/// One value for each lane.
pub type Lanes = [f64; LANES];
/// One bit for each lane, the first lane's lowest.
pub type Mask = u8;
/// Every lane.
pub const ALL_LANES: Mask = Mask::MAX;
