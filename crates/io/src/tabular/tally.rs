//! Lines that a note is about.

use std::fmt;

const MOST_NAMED: usize = 5;

/// Counts lines, and keeps the numbers of the first few.
#[derive(Default)]
pub(crate) struct LineTally {
    first: Vec<u64>,
    count: u64,
}

impl LineTally {
    pub fn add(&mut self, line: u64) {
        if self.first.len() < MOST_NAMED {
            self.first.push(line);
        }
        self.count += 1;
    }

    /// A note such as `lines 3, 8: what`, unless no line was added.
    pub fn note(&self, what: &str) -> Option<String> {
        if self.count == 0 { None } else { Some(format!("{self}: {what}")) }
    }
}

impl fmt::Display for LineTally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<_> = self.first.iter().map(u64::to_string).collect();
        write!(f, "{} {}", if self.count == 1 { "line" } else { "lines" }, numbers.join(", "))?;
        match self.count - self.first.len() as u64 {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}
