//! HPL's input file, `HPL.dat`. Each line starts with its values, and whatever follows them is a comment.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::error::{Fault, ReadError, ReadErrorKind};
use crate::limits::RECORD_LINE;
use crate::lines::Lines;
use crate::matrix_values::Numbers;
use crate::source::{Content, Source};

/// The most values in a list. HPL's own limit is 20.
const MOST_VALUES: usize = 64;
/// More than the lines that are used, so that an endless file is not read to its end.
const MOST_LINES: usize = 32;

/// Where the results go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Destination {
    StandardOutput,
    StandardError,
    File(PathBuf),
}

/// What lines 3 to 13 ask for. The later ones tune HPL's own algorithm.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Input {
    pub destination: Destination,
    pub sizes: Vec<usize>,
    pub blocks: Vec<usize>,
    /// Whether consecutive ranks go down the columns of a grid.
    pub by_columns: bool,
    pub grids: Vec<(usize, usize)>,
    pub threshold: f64,
}

/// Reads an `HPL.dat`.
pub fn read(path: &Path) -> Result<Input, ReadError> {
    filled_lines(path).and_then(parse).map_err(|fault| fault.in_file(path))
}

/// The first lines that are not blank, with their numbers.
fn filled_lines(path: &Path) -> Result<Vec<(u64, String)>, Fault> {
    let (mut watch, mut filled) = (|_, _| ControlFlow::Continue(()), Vec::new());
    let mut lines = Lines::new(Source::open(path, &mut watch, Content::Records)?, RECORD_LINE)?;
    while filled.len() < MOST_LINES && lines.advance()? {
        if !lines.text().trim().is_empty() {
            filled.push((lines.number(), lines.text().to_owned()));
        }
    }
    Ok(filled)
}

fn parse(lines: Vec<(u64, String)>) -> Result<Input, Fault> {
    let has_number =
        |index: usize| lines.get(index).is_some_and(|line| first_word(&line.1).parse::<i64>().is_ok());
    // The two lines of title are free text, which people leave blank or add to.
    let is_device = |&index: &usize| !has_number(index - 1) && has_number(index) && has_number(index + 1);
    let device = [3].into_iter().chain(1..lines.len()).find(is_device);
    let mut cursor = Cursor { rest: lines.get(device.unwrap_or(3) - 1..).unwrap_or_default(), line: 0 };
    let name = first_word(cursor.next("the name of the output file")?).into();
    let destination = match cursor.numbers(
        1,
        0..=usize::MAX,
        "the output device: 6, 7, or another number for a file",
    )?[0]
    {
        6 => Destination::StandardOutput,
        7 => Destination::StandardError,
        _ => Destination::File(name),
    };
    let count = cursor.count("the number of sizes, from 1 to 64")?;
    let sizes = cursor.numbers(count, 1..=usize::MAX, "as many positive sizes N as the line before says")?;
    let count = cursor.count("the number of block sizes, from 1 to 64")?;
    let blocks =
        cursor.numbers(count, 1..=usize::MAX, "as many positive block sizes NB as the line before says")?;
    let by_columns = cursor.numbers(1, 0..=1, "the order of the ranks: 0 by rows, or 1 by columns")?[0] == 1;
    let count = cursor.count("the number of grids, from 1 to 64")?;
    let rows = cursor.numbers(count, 1..=usize::MAX, "a positive P for each grid")?;
    let columns = cursor.numbers(count, 1..=usize::MAX, "a positive Q for each grid")?;
    let threshold = Numbers::default().parse(first_word(cursor.next("the threshold")?), cursor.line)?;
    Ok(Input {
        destination,
        sizes,
        blocks,
        by_columns,
        grids: rows.into_iter().zip(columns).collect(),
        threshold,
    })
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}

struct Cursor<'a> {
    rest: &'a [(u64, String)],
    /// The number of the line that was taken last.
    line: u64,
}

impl<'a> Cursor<'a> {
    fn next(&mut self, expected: &'static str) -> Result<&'a str, Fault> {
        let (line, text) = self
            .rest
            .split_off_first()
            .ok_or_else(|| ReadErrorKind::unexpected(expected, "").at(self.line + 1))?;
        self.line = *line;
        Ok(text)
    }

    fn count(&mut self, expected: &'static str) -> Result<usize, Fault> {
        Ok(self.numbers(1, 1..=MOST_VALUES, expected)?[0])
    }

    fn numbers(
        &mut self,
        count: usize,
        allowed: std::ops::RangeInclusive<usize>,
        expected: &'static str,
    ) -> Result<Vec<usize>, Fault> {
        let words = self.next(expected)?.split_whitespace().chain(std::iter::repeat("")).take(count);
        let number = |word: &str| word.parse().ok().filter(|number| allowed.contains(number));
        words
            .map(|word| number(word).ok_or_else(|| ReadErrorKind::unexpected(expected, word).at(self.line)))
            .collect()
    }
}
