//! Turns errors into a message and an exit code.

use std::fmt::Display;
use std::io::Write;

use halfstep::io::ReadError;
use halfstep::{Error, ErrorKind, clicks, graph};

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

    /// Prints the message, and returns the exit code.
    pub(crate) fn announce(self) -> u8 {
        say("error", &self.message);
        self.kind.exit_code()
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
    let _ = writeln!(std::io::stderr(), "{label}: {message}");
}
