//! Turns errors into a message and an exit code.

use std::fmt::Display;
use std::io::Write;

use halfstep::io::ReadError;
use halfstep::{Error, ErrorKind, clicks, graph};
use halfstep_comm::CommError;

use crate::launch::is_silent;

pub(crate) struct Failure {
    kind: ErrorKind,
    message: String,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn bad_input(message: impl Display) -> Self {
        Self::new(ErrorKind::BadInput, message)
    }

    pub(crate) fn other(message: impl Display) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    /// Names the file that the failure is about.
    pub(crate) fn about(self, file: impl Display) -> Self {
        Self { message: format!("{file}: {}", self.message), ..self }
    }

    /// Adds what the user could try.
    pub(crate) fn with_hint(self, hint: &str) -> Self {
        Self { message: format!("{}\nhint: {hint}", self.message), ..self }
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn exit_code(&self) -> u8 {
        self.kind.exit_code()
    }

    /// Prints the message, and returns the exit code.
    pub(crate) fn announce(self) -> u8 {
        say_error(self.message());
        self.exit_code()
    }
}

impl From<CommError> for Failure {
    fn from(error: CommError) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<graph::Error> for Failure {
    fn from(error: graph::Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<clicks::Error> for Failure {
    fn from(error: clicks::Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        Self::bad_input(error)
    }
}

/// A line on standard error. If that is closed there is nobody to tell.
pub(crate) fn say(label: &str, message: impl Display) {
    if !is_silent() {
        let _ = writeln!(std::io::stderr(), "{label}: {message}");
    }
}

/// From any rank, and in one piece, so that the launcher's own words do not cut into it.
pub(crate) fn say_error(message: &str) {
    let _ = std::io::stderr().write_all(format!("error: {message}\n").as_bytes());
}
