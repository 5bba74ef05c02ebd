//! Warnings about the machine, which no caller could pass on.

use std::io::Write;

/// Writes a warning to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub(crate) fn warn(message: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "halfstep: {message}");
}
