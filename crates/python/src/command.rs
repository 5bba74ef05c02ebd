//! The command line, for the script that the wheel installs.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Returns the exit code.
#[pyfunction]
pub(crate) fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| halfstep_cli::run(arguments))
}
