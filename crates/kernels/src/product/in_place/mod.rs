//! The loops of products with a few columns, which read A once where it lies, without packing.
//!
//! A row-major A gives inner products of its rows with the columns of B, and a column-major A gives combinations of its
//! columns. The loops leave the arithmetic to a [`Sums`], so the plain and the compensated product share them.

#![allow(
    clippy::needless_range_loop,
    reason = "the indices name the rows and columns of a tile in registers"
)]

#[cfg(target_arch = "x86_64")]
mod avx2;
mod combinations;
mod inner_products;
mod simd;
mod sums;

#[cfg(target_arch = "x86_64")]
pub(super) use avx2::Avx2;
pub(super) use combinations::add_combinations;
pub(super) use inner_products::add_inner_products;
pub(super) use simd::{Arrays, Simd, with_simd};
pub(super) use sums::Sums;
