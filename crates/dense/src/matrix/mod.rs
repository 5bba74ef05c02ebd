//! How a matrix is dealt out to a process grid, and how a rank stores its share.

mod blocks;
mod cyclic;
mod mirror;
mod share;

pub use blocks::{BlockColumnMut, BlockMatrix};
pub(crate) use blocks::{Fill, fill_columns, filled_rows};
pub(crate) use cyclic::Run;
pub use cyclic::{Cyclic, Layout, part_on};
pub(crate) use mirror::mirror_lower;
pub(crate) use share::Share;
