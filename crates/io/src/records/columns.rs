//! Builds rows column by column, as a columnar format gives them.

use halfstep_kernels::memory::MemoryError;

use super::room;
use super::rows::Rows;
use crate::limits::{RECORD_COLUMNS, RECORD_LINE};

/// Places in the text of [`Rows`] have 32 bits.
const MOST_TEXT: usize = 1 << 31;

/// Why columns cannot become rows.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ColumnsError {
    #[error("reading it {0}")]
    Memory(#[from] MemoryError),
    #[error("the limit of {RECORD_COLUMNS} columns is passed")]
    TooWide,
    #[error(
        "in row {0}, the limit of {RECORD_LINE} bytes in a cell, or of 2 GiB in neighbouring rows, is passed"
    )]
    TooLong(u64),
}

/// Rows whose columns are being added.
pub struct Columns(Rows);

impl Columns {
    /// For so many `rows` of this `width`, whose numbers start at `first_row`.
    pub fn new(first_row: u64, rows: usize, width: usize) -> Result<Self, ColumnsError> {
        if width > RECORD_COLUMNS {
            return Err(ColumnsError::TooWide);
        }
        let mut empty = Rows::with_room(rows, width)?;
        room::reserve(&mut empty.starts, rows * width)?;
        empty.rows.extend((first_row..).zip(0..rows));
        empty.stride = rows;
        empty.width = Some(0);
        Ok(Self(empty))
    }

    /// Adds a column. `write` appends the text of the cell in some row.
    pub fn push(&mut self, mut write: impl FnMut(usize, &mut String)) -> Result<(), ColumnsError> {
        let Rows { text, starts, rows, width, .. } = &mut self.0;
        for (row, &(number, _)) in rows.iter().enumerate() {
            room::reserve_text(text, 64)?;
            let start = text.len();
            write(row, text);
            if text.len() - start > RECORD_LINE || text.len() > MOST_TEXT {
                return Err(ColumnsError::TooLong(number));
            }
            text.push(' ');
            starts.push(text.len() as u32);
        }
        *width = width.map(|columns| columns + 1);
        Ok(())
    }

    /// The rows.
    pub fn finish(self) -> Rows {
        self.0
    }
}
