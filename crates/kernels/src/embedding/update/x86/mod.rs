//! Generates the update for x86-64, with the operations of the portable twin in their order.

mod coefficient;
mod generator;
mod registers;
mod store;
mod values;

pub(super) use generator::generate;
