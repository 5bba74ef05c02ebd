//! Generates the micro-kernel for x86-64, at either vector width.

mod generator;
mod winograd;

pub(super) use generator::generate;
