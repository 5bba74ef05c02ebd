//! The text that Octave's `save` writes by default. Comments give each variable's name, type and sizes.

use std::collections::HashMap;

use super::Choice;
use crate::draft::{Draft, Wanted};
use crate::error::{Fault, ReadErrorKind};
use crate::limits::{ARRAY_NAME, NESTING};
use crate::lines::{Lines, is_comment};
use crate::matrix_values::Numbers;
use crate::sparse::index;
use crate::{Complex64, Order};

/// The comments that give sizes.
const SIZES: [&str; 6] = ["rows", "columns", "nnz", "ndims", "size", "length"];

/// The value of a comment such as `# name: A`.
pub(crate) fn attribute<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let rest = line.strip_prefix(['#', '%'])?.trim_start().strip_prefix(key)?;
    Some(rest.strip_prefix(':')?.trim())
}

/// Whether `line` gives one of Octave's types. A comment of another program may have `type:` in it too.
pub(crate) fn is_type(line: &str) -> bool {
    const LAST_WORDS: [&str; 8] = ["matrix", "scalar", "range", "bool", "string", "struct", "cell", "handle"];
    let last_word = attribute(line, "type").and_then(|kind| kind.rsplit([' ', '_']).next());
    last_word.is_some_and(|word| LAST_WORDS.contains(&word))
}

/// Reads the file whose current line gives the type of its first variable, which is named `first`.
pub(crate) fn read(
    mut lines: Lines<'_>,
    first: String,
    name: Option<&str>,
    wanted: Wanted,
) -> Result<Draft, Fault> {
    lines.hold();
    let mut reader = Reader { lines, position: 0, numbers: Numbers::default(), wanted };
    let mut choice = Choice::new(name);
    let mut next = Some(first);
    while let Some(name) = next {
        reader.variable(&name, &mut choice, 0)?;
        next = reader.next_name()?;
    }
    choice.finish()
}

struct Reader<'a> {
    lines: Lines<'a>,
    /// The bytes of the current line whose values have been read.
    position: usize,
    numbers: Numbers,
    wanted: Wanted,
}

/// What the comments above a variable say.
#[derive(Default)]
struct Description {
    /// Such as `sparse complex matrix`.
    kind: String,
    sizes: HashMap<&'static str, u128>,
    /// Whether a permutation lists the column of each row, and not the row of each column.
    is_by_rows: bool,
}

impl Description {
    fn has(&self, word: &str) -> bool {
        self.kind.split([' ', '_']).any(|own| own == word)
    }

    fn size(&self, key: &str) -> Result<u128, ReadErrorKind> {
        let lacks = || ReadErrorKind::damaged("Octave file", format!("a {} has no {key}", self.kind));
        self.sizes.get(key).copied().ok_or_else(lacks)
    }
}

impl Reader<'_> {
    /// Offers the variable whose name has just been read, or else its parts.
    fn variable(&mut self, name: &str, choice: &mut Choice<'_>, depth: usize) -> Result<(), Fault> {
        ReadErrorKind::within(depth, NESTING, "levels of structs and cells")?;
        ReadErrorKind::within(name.len(), ARRAY_NAME, "bytes in the name of an array")?;
        let description = self.describe()?;
        if description.has("struct") || description.has("cell") {
            return self.parts(name, &description, choice, depth);
        }
        if description.has("range") {
            return self.range(name, choice);
        }
        if description.has("null") || !["matrix", "scalar", "bool"].iter().any(|word| description.has(word)) {
            return choice.pass_over(name, &format!("of Octave's type {}", description.kind));
        }
        let shape = self.shape(&description)?;
        choice.offer(name, &shape, || self.matrix(&description, &shape))
    }

    /// The fields of a struct are named `s.a`, and the elements of a cell array `c{1}`.
    fn parts(
        &mut self,
        name: &str,
        description: &Description,
        choice: &mut Choice<'_>,
        depth: usize,
    ) -> Result<(), Fault> {
        choice.pass_over(name, &format!("of Octave's type {}", description.kind))?;
        let shape = self.shape(description)?;
        let is_cell = description.has("cell");
        let count = if is_cell {
            shape.iter().fold(1, |count: u128, &len| count.saturating_mul(len))
        } else if description.sizes.contains_key("length") {
            description.size("length")?
        } else {
            self.describe()?.size("length")?
        };
        for number in 1..=count {
            let field =
                self.next_name()?.ok_or_else(|| self.unexpected("another part of a struct or cell", ""))?;
            let path = if is_cell { format!("{name}{{{number}}}") } else { format!("{name}.{field}") };
            self.variable(&path, choice, depth + 1)?;
        }
        Ok(())
    }

    fn shape(&mut self, description: &Description) -> Result<Vec<u128>, Fault> {
        if let Some(&dimensions) = description.sizes.get("ndims") {
            ReadErrorKind::within(dimensions.min(u64::MAX.into()) as usize, 64, "dimensions")?;
            return (0..dimensions).map(|_| Ok(self.index()? as u128)).collect();
        }
        if description.has("permutation") {
            return Ok(vec![description.size("size")?; 2]);
        }
        if description.has("matrix") || description.has("cell") {
            return Ok(vec![description.size("rows")?, description.size("columns")?]);
        }
        Ok(vec![1, 1])
    }

    fn matrix(&mut self, description: &Description, shape: &[u128]) -> Result<Draft, Fault> {
        let &[rows, columns] = shape else {
            return Err(ReadErrorKind::TooManyDimensions(shape.len()).into());
        };
        let parts = 1 + usize::from(description.has("complex"));
        // Only a matrix that gives its rows and columns is written row by row.
        let order =
            if description.sizes.contains_key("ndims") { Order::ColumnMajor } else { Order::RowMajor };
        let mut matrix = Draft::zeros(rows, columns, parts, order, self.wanted)?;
        if self.wanted == Wanted::Shape {
            return Ok(matrix);
        }
        if description.has("sparse") {
            for _ in 0..description.size("nnz")? {
                let row = self.index()?;
                let column = self.index()?;
                let value = self.value(parts)?;
                self.add(&mut matrix, row, column, value)?;
            }
        } else if description.has("diagonal") {
            for row in 1..=matrix.rows.min(matrix.columns) {
                let value = self.value(parts)?;
                self.add(&mut matrix, row, row, value)?;
            }
        } else if description.has("permutation") {
            for own in 1..=matrix.rows {
                let listed = self.index()?;
                let (row, column) = if description.is_by_rows { (own, listed) } else { (listed, own) };
                self.add(&mut matrix, row, column, 1.0.into())?;
            }
        } else {
            for place in 0..matrix.entries() {
                matrix.set(place, self.value(parts)?);
            }
        }
        if let Some(word) = self.word()? {
            return Err(self.unexpected("no more values than the comments declare", &self.lines.text()[word]));
        }
        Ok(matrix)
    }

    /// `row` and `column` count from 1.
    fn add(&self, matrix: &mut Draft, row: usize, column: usize, value: Complex64) -> Result<(), Fault> {
        let added = matrix.add(row.wrapping_sub(1), column.wrapping_sub(1), value);
        added.map_err(|kind| kind.at(self.lines.number()))
    }

    /// A range is stored as its first value, its limit and its step.
    fn range(&mut self, name: &str, choice: &mut Choice<'_>) -> Result<(), Fault> {
        let first = self.value(1)?.re;
        let limit = self.value(1)?.re;
        let step = self.value(1)?.re;
        // Rounding must not cost the last value, as it would in 0:0.1:0.3.
        let slack = 3.0 * f64::EPSILON * first.abs().max(limit.abs()) / step.abs();
        // With a step of zero, the limit is the count.
        let count = if step == 0.0 { limit } else { ((limit - first) / step + slack).floor() + 1.0 };
        let wanted = self.wanted;
        choice.offer(name, &[1, count as u128], || {
            let mut row = Draft::zeros(1, count as u128, 1, Order::RowMajor, wanted)?;
            for (steps, value) in row.values.iter_mut().enumerate() {
                *value = first + steps as f64 * step;
                if (*value - limit) * step > 0.0 {
                    *value = limit;
                }
            }
            row.check_finite()?;
            Ok(row)
        })
    }

    /// Moves past the next comment that names a variable.
    fn next_name(&mut self) -> Result<Option<String>, Fault> {
        while self.lines.advance()? {
            if let Some(name) = attribute(self.lines.text(), "name") {
                return Ok(Some(name.to_owned()));
            }
        }
        Ok(None)
    }

    /// Reads comments up to the values, or up to the next variable.
    fn describe(&mut self) -> Result<Description, Fault> {
        let mut description = Description::default();
        self.position = usize::MAX;
        while self.lines.advance()? {
            let text = self.lines.text();
            if attribute(text, "name").is_some() || !is_comment(text) && !text.trim().is_empty() {
                self.lines.hold();
                break;
            }
            if let Some(kind) = attribute(text, "type") {
                description.kind = kind.to_owned();
            }
            description.is_by_rows |= attribute(text, "orient") == Some("r");
            for key in SIZES {
                let Some(size) = attribute(text, key) else { continue };
                description.sizes.insert(key, size.parse().map_err(|_| self.unexpected("a size", size))?);
            }
        }
        Ok(description)
    }

    fn index(&mut self) -> Result<usize, Fault> {
        let value = self.value(1)?;
        index(value.re).map_err(|kind| kind.at(self.lines.number()))
    }

    /// A value of two `parts` reads `(1,2)`.
    fn value(&mut self, parts: usize) -> Result<Complex64, Fault> {
        let word =
            self.word()?.ok_or_else(|| self.unexpected("as many values as the comments declare", ""))?;
        let text = &self.lines.text()[word];
        let line = self.lines.number();
        let pair = text.strip_prefix('(').and_then(|text| text.strip_suffix(')')?.split_once(','));
        match pair {
            Some((real, imaginary)) if parts == 2 => {
                Ok(Complex64::new(self.numbers.parse(real, line)?, self.numbers.parse(imaginary, line)?))
            }
            _ => Ok(self.numbers.parse(text, line)?.into()),
        }
    }

    /// Where the variable's next word is in the current line. A comment ends the variable.
    fn word(&mut self) -> Result<Option<std::ops::Range<usize>>, Fault> {
        loop {
            let text = self.lines.text();
            let rest = text.get(self.position..).unwrap_or_default().trim_start();
            if let Some(word) = rest.split_whitespace().next() {
                let start = text.len() - rest.len();
                self.position = start + word.len();
                return Ok(Some(start..self.position));
            }
            self.position = usize::MAX;
            if !self.lines.advance()? {
                return Ok(None);
            }
            if is_comment(self.lines.text()) {
                self.lines.hold();
                return Ok(None);
            }
            self.position = 0;
        }
    }

    fn unexpected(&self, expected: &'static str, found: &str) -> Fault {
        ReadErrorKind::unexpected(expected, found).at(self.lines.number())
    }
}
