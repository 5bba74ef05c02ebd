//! Blocked LU and Cholesky factorization on any process grid, and solves with the factors.
//!
//! ```text
//! ┌ A₁₁ A₁₂ ┐    panel:   P·[A₁₁; A₂₁] = [L₁₁; L₂₁]·U₁₁     sent along rows:    P, L₁₁ and packed L₂₁
//! └ A₂₁ A₂₂ ┘    row:     U₁₂ = L₁₁⁻¹·(P·A)₁₂               sent down columns:  packed U₁₂
//!                update:  A₂₂ ← A₂₂ − L₂₁·U₁₂
//! ```
//!
//! A₂₂ is the *trailing matrix*, which the next step divides in the same way. For Cholesky's factors U₁₂ is L₂₁ᴴ,
//! which the panel brings along, and only the lower half is updated.
//!
//! The row exchanges of a step reach its own block column and those to the right, never the finished columns of
//! L. A solve therefore applies each step's exchanges just before it uses that step's block column.

mod block_column;
mod cholesky;
mod device;
mod driver;
mod elimination;
mod factors;
mod host;
mod inverse;
mod lu;
pub(crate) mod mixed;
mod options;
mod panel;
mod panel_factorizer;
mod schedule;
mod substitution;
mod trailing;
mod triangular;

pub use driver::factor;
pub use factors::{Factors, Phases};
pub use options::{Context, FactorOptions, Pivoting, check_gpu_precision};
pub use schedule::Schedule;
pub use trailing::LazySums;
pub(crate) use triangular::Triangle;
