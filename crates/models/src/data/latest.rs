//! Holds out the latest rows by some column.

use halfstep_io::Token;
use halfstep_io::records::{Cell, is_missing};

use super::values::ValueReader;
use super::vocabulary::Fault;

/// The most values from which the threshold is found.
const MOST_SAMPLED: usize = 1 << 16;

/// Reads the column that orders the rows.
pub(super) struct Order {
    name: String,
    pub(super) reader: ValueReader,
}

impl Order {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), reader: ValueReader::new(name, super::Version::LATEST) }
    }

    /// The place of a row, unless its cell is missing.
    pub(super) fn read(&mut self, cell: Cell<'_>) -> Result<Option<f64>, Fault> {
        match self.reader.value(cell) {
            None if !is_missing(cell.text()) => {
                let text = Token::new(cell.text());
                let name = Token::new(&self.name);
                Err(Fault::Cell(
                    cell.line(),
                    format!("{text} is no number or date, which --holdout-by {name} needs"),
                ))
            }
            place => Ok(place.filter(|place| !place.is_nan())),
        }
    }
}

/// An even sample of the places of all rows.
#[derive(Default)]
pub(super) struct Places {
    kept: Vec<f64>,
    seen: u64,
    /// The logarithm of how many rows each kept one stands for.
    thinning: u32,
}

impl Places {
    pub(super) fn add(&mut self, place: f64) {
        if self.seen.trailing_zeros() >= self.thinning {
            self.kept.push(place);
        }
        self.seen += 1;
        if self.kept.len() == MOST_SAMPLED {
            self.kept = self.kept.iter().step_by(2).copied().collect();
            self.thinning += 1;
        }
    }

    /// The place from which on the rows come nearest to this `share`. Rows of one place stay together, and some
    /// stay for training, so there is none if all have the same.
    pub(super) fn threshold(mut self, share: f64) -> Option<f64> {
        self.kept.sort_by(f64::total_cmp);
        let wanted = (1.0 - share) * self.kept.len() as f64;
        let starts = (1..self.kept.len()).filter(|&first| self.kept[first] > self.kept[first - 1]);
        let nearest = starts.min_by(|&a, &b| (a as f64 - wanted).abs().total_cmp(&(b as f64 - wanted).abs()));
        nearest.map(|first| self.kept[first])
    }
}
