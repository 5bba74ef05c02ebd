//! The message for a command line that cannot be parsed.

use std::ffi::OsString;

use clap::Parser;
use halfstep_io::{Escaped, is_control};

use super::Arguments;
use crate::failure::Failure;

/// Turns the `error` that clap found in `words` into a failure.
///
/// Clap's message has several lines and quotes the user's words, whose newlines could not be told from its own.
/// So the message is that for the same words with their control characters escaped.
pub(crate) fn explain(error: clap::Error, words: &[OsString]) -> Failure {
    let error = match Arguments::try_parse_from(words.iter().map(escape)) {
        Err(escaped) if escaped.use_stderr() => escaped,
        _ => error,
    };
    let text = error.render().to_string();
    match text.trim_end().strip_prefix("error: ") {
        Some(text) => {
            let (message, details) = text.split_once('\n').unwrap_or((text, ""));
            Failure::bad_input(message).with_lines(details.lines())
        }
        None => {
            Failure::bad_input("a command is needed").with_lines([""]).with_lines(text.trim_end().lines())
        }
    }
}

fn escape(word: &OsString) -> OsString {
    let text = word.to_string_lossy();
    if text.contains(is_control) { Escaped(text).to_string().into() } else { word.clone() }
}
