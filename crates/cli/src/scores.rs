//! Writes scores: one on each line, or as CSV beside the columns that are kept.

use std::borrow::Cow;
use std::io::{self, Write};

use halfstep::clicks::Watcher;
use halfstep_io::Escaped;
use halfstep_models::Scores;

use crate::summary::counted;

/// A spreadsheet runs a cell that starts with one of these, unless it is a number.
const STARTS_OF_FORMULAS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

pub(crate) struct ScoreWriter<'a, W: Write> {
    out: csv::Writer<W>,
    kept_columns: &'a [String],
    is_for_terminal: bool,
    has_begun: bool,
    /// The cells that were kept from becoming formulas.
    guarded_cells: usize,
}

impl<'a, W: Write> ScoreWriter<'a, W> {
    pub(crate) fn new(out: W, kept_columns: &'a [String], is_for_terminal: bool) -> Self {
        Self {
            out: csv::Writer::from_writer(out),
            kept_columns,
            is_for_terminal,
            has_begun: false,
            guarded_cells: 0,
        }
    }

    pub(crate) fn write(&mut self, Scores { scores, kept, .. }: Scores<'_>) -> io::Result<()> {
        let width = self.kept_columns.len();
        if width > 0 && !self.has_begun {
            self.write_row(self.kept_columns, "score")?;
        }
        self.has_begun = true;
        for (row, score) in scores.iter().enumerate() {
            self.write_row(&kept[row * width..][..width], &score.to_string())?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, watcher: &dyn Watcher) -> io::Result<()> {
        if self.guarded_cells > 0 {
            let cells = counted(self.guarded_cells, "kept cell");
            watcher.note(&format!("{cells} got a leading ', since a spreadsheet would run them as formulas"));
        }
        self.out.flush()
    }

    fn write_row(&mut self, kept: &[String], last: &str) -> io::Result<()> {
        for cell in kept {
            let mut text = as_text(cell);
            self.guarded_cells += usize::from(text.len() > cell.len());
            if self.is_for_terminal {
                text = Escaped(text).to_string().into();
            }
            self.out.write_field(text.as_bytes()).map_err(cause)?;
        }
        self.out.write_record([last]).map_err(cause)
    }
}

fn as_text(cell: &str) -> Cow<'_, str> {
    let is_formula = cell.len() > 1 && cell.starts_with(STARTS_OF_FORMULAS) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}").into() } else { cell.into() }
}

/// Keeps the kind of a failed write, by which a closed pipe is known.
fn cause(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => io::Error::other(error),
    }
}
