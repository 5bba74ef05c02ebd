//! Turns errors into a message and an exit code.

use std::fmt::Display;

use halfstep::io::ReadError;
use halfstep::{Error, ErrorKind, clicks, graph};
use halfstep_comm::CommError;
use halfstep_graph::Contradiction;
use halfstep_io::Escaped;

pub(crate) struct Failure {
    kind: ErrorKind,
    /// One line, whatever characters it holds.
    message: String,
    /// The lines that follow it.
    details: Vec<String>,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), details: Vec::new() }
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
        self.with_lines([format!("hint: {hint}")])
    }

    /// Adds lines below the message.
    pub(crate) fn with_lines(mut self, lines: impl IntoIterator<Item = impl Display>) -> Self {
        self.details.extend(lines.into_iter().map(|line| line.to_string()));
        self
    }

    /// All its lines. They are escaped before they are joined, so the only newlines are those between them.
    pub(crate) fn text(&self) -> String {
        let lines = std::iter::once(&self.message).chain(&self.details);
        lines.map(|line| Escaped(line).to_string()).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn exit_code(&self) -> u8 {
        self.kind.exit_code()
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

impl From<Contradiction> for Failure {
    fn from(contradiction: Contradiction) -> Self {
        Self::bad_input(contradiction)
    }
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        Self::bad_input(error)
    }
}
