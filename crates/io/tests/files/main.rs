//! Reads and writes real files through the public interface.

mod delimited;
mod hpl;
mod limits;
mod matrix_market;
mod npy;
mod output;
mod properties;
mod streams;
mod support;
