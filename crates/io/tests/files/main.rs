//! Reads and writes real files through the public interface.

mod delimited;
mod matrix_market;
mod npy;
mod output;
mod properties;
mod streams;
mod support;
