//! Turns errors into a message and an exit code.

use std::fmt::Display;
use std::io::Write;

use halfstep::io::ReadError;
use halfstep::{Error, ErrorKind};

const OTHER: u8 = 1;
pub(crate) const BAD_INPUT: u8 = 2;
const UNTRUSTWORTHY: u8 = 3;

pub(crate) struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    pub(crate) fn bad_input(message: impl Display) -> Self {
        Self { code: BAD_INPUT, message: message.to_string() }
    }

    pub(crate) fn other(message: impl Display) -> Self {
        Self { code: OTHER, message: message.to_string() }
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
        self.code
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::BadInput => BAD_INPUT,
            ErrorKind::Untrustworthy => UNTRUSTWORTHY,
            _ => OTHER,
        };
        Self { code, message: error.to_string() }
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
