//! The check that an option agrees with the executable that was loaded.

use std::fmt::Display;

/// An option was given with another value than the one that is stored.
#[derive(Debug, thiserror::Error)]
#[error("{option} is {given}, but the executable was compiled with {stored}")]
pub struct Contradiction {
    /// The option as a message names it, such as `--block`.
    pub option: String,
    /// The value that was asked for.
    pub given: String,
    /// The value in the file.
    pub stored: String,
}

impl Contradiction {
    /// Fails if the `option` was `given`, and not with the `stored` value.
    pub fn check<T: PartialEq + Display>(option: &str, given: Option<T>, stored: T) -> Result<(), Self> {
        match given {
            Some(given) if given != stored => {
                Err(Self { option: option.to_owned(), given: given.to_string(), stored: stored.to_string() })
            }
            _ => Ok(()),
        }
    }
}
