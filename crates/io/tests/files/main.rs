//! Reads and writes real files through the public interface.

mod delimited;
mod hpl;
mod limits;
mod matrix_market;
mod npy;
mod output;
#[cfg(unix)]
mod paths;
mod properties;
mod separators;
mod streams;
mod support;
