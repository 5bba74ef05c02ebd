//! The dense solver through its public interface.

mod accuracy;
mod derived;
mod factors;
mod forward_error;
mod grids;
mod least_squares;
mod many_columns;
mod mixed;
mod refusals;
mod reuse;
mod small;
mod solutions;
mod structured;
mod support;
