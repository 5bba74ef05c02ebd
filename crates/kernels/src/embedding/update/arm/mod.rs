//! Generates the update for NEON and SVE, with the operations of the portable twin in their order.

mod generator;
mod registers;
mod store;

pub(super) use generator::generate;
