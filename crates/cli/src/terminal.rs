//! All that the command writes to standard output and standard error, but for its help and its scores.
//!
//! Names and messages hold text from users' arguments and files. Their control characters are escaped here, so
//! that such text can neither command the terminal nor forge a line.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use halfstep_io::{Escaped, is_control};
use serde::Serialize;

use crate::failure::Failure;

static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// Leaves all output but errors to another rank.
#[cfg(feature = "mpi")]
pub(crate) fn silence() {
    IS_SILENT.store(true, Ordering::Relaxed);
}

/// Whether another rank speaks for this one.
pub(crate) fn is_silent() -> bool {
    IS_SILENT.load(Ordering::Relaxed)
}

/// One line on standard error. If that is closed there is nobody to tell.
pub(crate) fn say(label: &str, message: impl Display) {
    if !is_silent() {
        let _ = writeln!(io::stderr(), "{}", Escaped(format_args!("{label}: {message}")));
    }
}

/// Tells the text of a [`Failure`] from any rank, and in one piece, so that the launcher's own words do not cut
/// into it.
pub(crate) fn say_error(text: &str) {
    let _ = io::stderr().write_all(escape_lines(format!("error: {text}").lines()).as_bytes());
}

/// Writes `lines` to standard output.
pub(crate) fn print_lines(lines: impl IntoIterator<Item = impl Display>) -> Result<(), Failure> {
    print_own_text(&escape_lines(lines))
}

/// Writes `fields` to standard output as one line of JSON.
pub(crate) fn print_json(fields: &impl Serialize) -> Result<(), Failure> {
    // JSON's writer escapes only the first 32 characters. The other controls can stand only within strings.
    let mut line = String::new();
    for character in serde_json::to_string(fields).map_err(Failure::other)?.chars() {
        if is_control(character) {
            line += &format!("\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    print_own_text(&(line + "\n"))
}

/// Writes to standard output a text that holds nothing of the user's.
pub(crate) fn print_own_text(text: &str) -> Result<(), Failure> {
    if is_silent() {
        return Ok(());
    }
    let mut out = io::stdout();
    let written = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    written.map_err(|error| Failure::other(format!("cannot write the report: {error}")))
}

/// Standard error for the log, which writes each event with one call and as one line.
pub(crate) struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(event.trim_ascii_end());
        io::stderr().write_all(escape_lines([line]).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

fn escape_lines(lines: impl IntoIterator<Item = impl Display>) -> String {
    lines.into_iter().map(|line| format!("{}\n", Escaped(line))).collect()
}
