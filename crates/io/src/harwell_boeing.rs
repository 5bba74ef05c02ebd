//! Harwell-Boeing and Rutherford-Boeing files: a header of four or five lines, and then the compressed columns of a
//! sparse matrix in Fortran's fixed widths.

use crate::draft::{Draft, Wanted};
use crate::error::{Fault, ReadErrorKind};
use crate::lines::Lines;
use crate::matrix_values::Numbers;
use crate::number::is_digits;
use crate::records::room;
use crate::sparse::Compressed;
use crate::{Complex64, Order};

/// Whether `head`, the start of a file, has the line of counts and the line of the type and sizes.
pub(crate) fn is_header(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head).replace("\r\n", "\n");
    let lines: Vec<_> = head.split(['\r', '\n']).take(4).collect();
    let [_, counts, sizes, formats] = lines[..] else { return false };
    counts.split_whitespace().all(is_digits) && Sizes::parse(sizes).is_some() && formats.contains('(')
}

pub(crate) fn read(lines: Lines<'_>, wanted: Wanted) -> Result<Draft, Fault> {
    let mut reader = Reader { lines, numbers: Numbers::default() };
    reader.next_line()?;
    let lines_of_right_hand_sides = reader.next_line()?.split_whitespace().nth(4).unwrap_or("0");
    let has_right_hand_sides = lines_of_right_hand_sides.parse() != Ok(0);
    let sizes =
        Sizes::parse(reader.next_line()?).ok_or_else(|| reader.unexpected("a type and three sizes"))?;
    let [field, symmetry, assembly] = sizes.kind;
    if assembly == b'E' {
        return Err(ReadErrorKind::OtherFormat("a Harwell-Boeing file of unassembled elements").into());
    }
    let parts = 1 + usize::from(field == b'C');
    let mut matrix = Draft::zeros(sizes.rows, sizes.columns, parts, Order::ColumnMajor, wanted)?;
    if wanted == Wanted::Shape {
        return Ok(matrix);
    }

    let formats: Vec<_> = reader.next_line()?.split_inclusive(')').take(3).map(Format::parse).collect();
    let format = |number: usize| formats.get(number).copied().flatten();
    let no_format = || ReadErrorKind::unexpected("Fortran formats such as (16I5) and (5E16.8)", "").at(4);
    if has_right_hand_sides {
        reader.next_line()?;
        matrix.notes.push("the right-hand sides in the file are not read".to_owned());
    }
    let starts = reader.section(format(0).ok_or_else(no_format)?, matrix.columns + 1)?;
    let indices = reader.section(format(1).ok_or_else(no_format)?, sizes.entries)?;
    let is_pattern = matches!(field, b'P' | b'Q');
    let mut values = Vec::new();
    if !is_pattern {
        values = reader.section(format(2).ok_or_else(no_format)?, parts * indices.len())?;
    }
    if starts[matrix.columns] != sizes.entries as f64 + 1.0 {
        return Err(damaged("its last pointer contradicts its count of entries").into());
    }

    let compressed = Compressed { starts: &starts, indices: &indices, first_index: 1 };
    // Whether there are entries below the diagonal, and above it.
    let mut has_triangle = [false; 2];
    compressed.visit(matrix.columns, indices.len(), |column, row, place| {
        let value = match parts {
            _ if is_pattern => 1.0.into(),
            1 => values[place].into(),
            _ => Complex64::new(values[2 * place], values[2 * place + 1]),
        };
        matrix.add(row, column, value)?;
        let mirrored = match symmetry {
            _ if row == column => return Ok(()),
            b'S' => value,
            b'H' => value.conj(),
            b'Z' => -value,
            _ => return Ok(()),
        };
        has_triangle[usize::from(row < column)] = true;
        matrix.add(column, row, mirrored)
    })?;
    if has_triangle == [true; 2] {
        return Err(damaged("it declares a symmetry, but has entries in both triangles").into());
    }
    Ok(matrix)
}

/// The third line.
struct Sizes {
    /// The field, the symmetry, and whether the matrix is assembled.
    kind: [u8; 3],
    rows: u128,
    columns: u128,
    entries: usize,
}

impl Sizes {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let kind: [u8; 3] = words.next()?.to_ascii_uppercase().as_bytes().try_into().ok()?;
        let is_known = b"RCIPQ".contains(&kind[0]) && b"SUHZR".contains(&kind[1]) && b"AE".contains(&kind[2]);
        if !is_known {
            return None;
        }
        let rows = words.next()?.parse().ok()?;
        let columns = words.next()?.parse().ok()?;
        let entries = words.next()?.parse().ok()?;
        Some(Self { kind, rows, columns, entries })
    }
}

/// A format such as `(16I5)` or `(1P,4E20.12)`.
#[derive(Clone, Copy)]
struct Format {
    per_line: usize,
    width: usize,
    /// The digits that are decimals in a value without a point.
    decimals: i32,
    /// The power of ten that divides a value without an exponent.
    scale: i32,
}

impl Format {
    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_uppercase().replace(['(', ')', ',', ' '], "");
        let (scale, text) = text.split_once('P').unwrap_or(("0", &text));
        let (per_line, text) = text.split_once(['I', 'E', 'D', 'F', 'G'])?;
        let mut sizes = text.trim_start_matches('S').split(['.', 'E']);
        let format = Self {
            per_line: if per_line.is_empty() { 1 } else { per_line.parse().ok()? },
            width: sizes.next()?.parse().ok()?,
            decimals: sizes.next().unwrap_or("0").parse::<u8>().ok()?.into(),
            scale: scale.parse::<i8>().ok()?.into(),
        };
        if format.per_line > 0 && format.width > 0 { Some(format) } else { None }
    }

    /// The first `count` fields of a line. Spaces are trusted before widths, which SciPy's files do not keep.
    fn fields(self, line: &str, count: usize) -> Vec<&str> {
        let words: Vec<_> = line.split_whitespace().collect();
        if words.len() == count {
            return words;
        }
        let mut rest = line;
        let mut fields = Vec::new();
        while fields.len() < count && !rest.is_empty() {
            let (field, after) = rest.split_at_checked(self.width).unwrap_or((rest, ""));
            fields.push(field.trim());
            rest = after;
        }
        fields
    }

    /// What Fortran divides a `field` by.
    fn divisor(self, field: &str) -> f64 {
        let has_exponent = field.contains(['e', 'E', 'd', 'D']) || field.rfind(['+', '-']) > Some(0);
        let scale = if has_exponent { 0 } else { self.scale };
        let decimals = if field.contains('.') { 0 } else { self.decimals };
        10f64.powi(scale + decimals)
    }
}

struct Reader<'a> {
    lines: Lines<'a>,
    numbers: Numbers,
}

impl Reader<'_> {
    /// `count` numbers, which start on a new line.
    fn section(&mut self, format: Format, count: usize) -> Result<Vec<f64>, Fault> {
        let mut values = Vec::new();
        while values.len() < count {
            self.next_line()?;
            let expected = format.per_line.min(count - values.len());
            let fields = format.fields(self.lines.text(), expected);
            if fields.len() < expected {
                return Err(self.unexpected("as many values as the format of the line has"));
            }
            room::reserve(&mut values, expected)?;
            for field in fields {
                // Old compilers wrote the sign of a positive exponent as a space.
                let value = self
                    .numbers
                    .parse(&field.replace("E ", "E+").replace("D ", "D+"), self.lines.number())?;
                values.push(value / format.divisor(field));
            }
        }
        Ok(values)
    }

    fn next_line(&mut self) -> Result<&str, Fault> {
        if self.lines.advance()? { Ok(self.lines.text()) } else { Err(damaged("it ends early").into()) }
    }

    fn unexpected(&self, expected: &'static str) -> Fault {
        ReadErrorKind::unexpected(expected, self.lines.text().trim()).at(self.lines.number())
    }
}

fn damaged(reason: &str) -> ReadErrorKind {
    ReadErrorKind::damaged("Harwell-Boeing file", reason)
}
