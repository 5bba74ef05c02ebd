//! Cuts plain lines into cells on many threads.
//!
//! A plain line has the full width, no quote and no padding. Nearly all lines of a large file are plain.

use halfstep_kernels::Team;
use halfstep_kernels::memory::MemoryError;

use super::room;
use super::rows::Rows;
use crate::tabular::Line;

/// The lines that a thread cuts at a time.
const LINES_IN_A_TASK: usize = 256;

/// Lines that have been gathered, and not cut yet.
pub(super) struct Block {
    rows: Rows,
    width: usize,
    /// For each line, where it starts in the text, and in the file.
    starts: Vec<(u32, u64)>,
}

impl Block {
    pub fn new(most: usize, width: usize) -> Result<Self, MemoryError> {
        Ok(Self { rows: Rows::with_room(most, width)?, width, starts: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn is_large(&self) -> bool {
        self.rows.is_large()
    }

    /// Adds the line with this `number`, at this `offset` in the file.
    pub fn push(&mut self, number: u64, offset: u64, text: &str) -> Result<(), MemoryError> {
        room::reserve_text(&mut self.rows.text, text.len() + 1)?;
        room::reserve(&mut self.rows.rows, 1)?;
        self.rows.rows.push((number, self.len() * self.width));
        self.starts.push((self.rows.text.len() as u32, offset));
        self.rows.text.extend([text, " "]);
        Ok(())
    }

    /// The rows, if all lines are plain and `is_row` holds for the first cell of each. Otherwise the lines.
    pub fn cut(
        mut self,
        team: &Team,
        separator: u8,
        is_row: impl Fn(&str) -> bool + Sync,
    ) -> Result<Result<Rows, Vec<Line>>, MemoryError> {
        // No line has more cells than bytes and one, which bounds the room for their starts.
        if self.len() * self.width > self.rows.text.len() {
            return Ok(Err(self.lines()));
        }
        let mut starts = std::mem::take(&mut self.rows.starts);
        room::reserve(&mut starts, self.len() * self.width)?;
        starts.resize(1 + self.len() * self.width, 0);
        let tasks = starts[1..].chunks_mut(LINES_IN_A_TASK * self.width).enumerate();
        let are_plain = team.map(tasks, |(task, ends)| {
            let mut found = Vec::new();
            ends.chunks_mut(self.width).zip(task * LINES_IN_A_TASK..).all(|(ends, line)| {
                let text = self.line(line);
                let is_plain = cut_line(text, separator, &mut found) == self.width;
                if is_plain {
                    let start = self.starts[line].0;
                    ends.iter_mut().zip(&found).for_each(|(end, own)| *end = start + own);
                }
                is_plain && text.len() >= self.width && is_row(&text[..found[0] as usize - 1])
            })
        });
        if are_plain.contains(&false) {
            return Ok(Err(self.lines()));
        }
        self.rows.starts = starts;
        Ok(Ok(self.rows))
    }

    fn line(&self, line: usize) -> &str {
        let end = self.starts.get(line + 1).map_or(self.rows.text.len(), |next| next.0 as usize);
        &self.rows.text[self.starts[line].0 as usize..end - 1]
    }

    pub fn lines(&self) -> Vec<Line> {
        let line = |line: usize| Line {
            number: self.rows.line(line),
            offset: self.starts[line].1,
            text: self.line(line).to_owned(),
        };
        (0..self.len()).map(line).collect()
    }
}

/// Sets the first of `ends` to one past the end of each cell, and returns their number. It is zero if a cell is padded.
fn cut_line(text: &str, separator: u8, ends: &mut Vec<u32>) -> usize {
    if ends.len() <= text.len() {
        ends.resize(text.len() + 1, 0);
    }
    // Cells are short, so finding each separator on its own would mostly mispredict branches.
    let mut count = 0;
    for (byte, next) in text.bytes().zip(1..) {
        ends[count] = next;
        count += usize::from(byte == separator);
    }
    ends[count] = text.len() as u32 + 1;
    let may_be_padded =
        text.bytes().fold(false, |any, byte| any | (byte != separator) & !byte.is_ascii_graphic());
    let is_padded =
        may_be_padded && text.split(char::from(separator)).any(|cell| cell.trim().len() < cell.len());
    if is_padded { 0 } else { count + 1 }
}
