//! What is particular to Cholesky: its pivots are square roots, and U₁₂ is L₂₁ᴴ and needs no solve.

mod pivot;
mod row;

pub(super) use pivot::pivot_of;
pub(super) use row::{copy_conjugate_transpose, pack_transpose, take_upper_block};
