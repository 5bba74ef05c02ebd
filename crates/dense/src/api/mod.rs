//! What callers see: the solver, its options, its results and its errors.

pub(crate) mod derived;
pub(crate) mod error;
pub(crate) mod factorization;
pub(crate) mod least_squares;
mod machine;
pub(crate) mod observer;
mod parts;
pub(crate) mod report;
pub(crate) mod settings;
pub(crate) mod solver;
pub(crate) mod stack;
mod warnings;
