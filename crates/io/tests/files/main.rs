//! Reads and writes real files through the public interface.

mod containers;
mod delimited;
mod harwell_boeing;
mod hpl;
mod limits;
mod matrix_market;
mod npy;
mod octave;
mod output;
#[cfg(unix)]
mod paths;
mod properties;
mod ranges;
mod records;
mod separators;
mod streams;
mod support;
mod values;
