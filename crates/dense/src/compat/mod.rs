//! The solver under other libraries' contracts.

pub mod lapack;
