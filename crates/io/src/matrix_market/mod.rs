//! Matrix Market files: a banner, a line of sizes, and one entry a line.

mod banner;
mod triangles;
mod words;

use std::io::{self, Write};

pub(crate) use self::banner::is_banner;
use self::banner::{Banner, Field, Layout, Object, Symmetry};
use self::triangles::Triangles;
use self::words::words;
use crate::draft::{Draft, Wanted};
use crate::error::{Fault, ReadErrorKind, Token};
use crate::limits::{MATRIX_ROWS, REPEATS};
use crate::lines::{Lines, is_comment};
use crate::matrix_values::Numbers;
use crate::number;
use crate::{Complex64, Matrix, Order};

const END_OF_ENTRY: &str = "the end of the line after one entry";

/// Reads the file whose banner is the current line.
pub(crate) fn read(lines: Lines<'_>, wanted: Wanted) -> Result<Draft, Fault> {
    let banner = Banner::parse(lines.text()).map_err(|kind| kind.at(lines.number()))?;
    let mut reader = Reader { lines, banner, numbers: Numbers::default() };
    if !reader.advance()? {
        return Err(ReadErrorKind::unexpected("a line of sizes", "").at(reader.lines.number()));
    }
    let (mut matrix, declared) =
        allocate(banner, reader.lines.text(), wanted).map_err(|kind| kind.at(reader.lines.number()))?;
    match banner.layout {
        _ if wanted == Wanted::Shape => {}
        Layout::Array => reader.read_array(&mut matrix, declared)?,
        Layout::Coordinate => reader.read_coordinates(&mut matrix, declared)?,
    }
    reader.numbers.refuse_doubtful_comma()?;
    Ok(matrix)
}

/// The zero matrix that a line of sizes asks for, and the number of entries to follow.
fn allocate(banner: Banner, line: &str, wanted: Wanted) -> Result<(Draft, u128), ReadErrorKind> {
    const END: &str = "the end of the line of sizes";
    let [rows, columns, entries] = match (banner.object, banner.layout) {
        (Object::Matrix, Layout::Coordinate) => words(line, END)?,
        (Object::Matrix, Layout::Array) => words(line, END).map(|[rows, columns]| [rows, columns, "0"])?,
        (Object::Vector, Layout::Coordinate) => {
            words(line, END).map(|[rows, entries]| [rows, "1", entries])?
        }
        (Object::Vector, Layout::Array) => words(line, END).map(|[rows]| [rows, "1", "0"])?,
    };
    let size = |word: &str, what| word.parse::<u128>().map_err(|_| ReadErrorKind::unexpected(what, word));
    let rows = size(rows, "the number of rows")?;
    let columns = size(columns, "the number of columns")?;
    let entries = size(entries, "the number of entries")?;
    if banner.symmetry != Symmetry::General && rows != columns {
        return Err(ReadErrorKind::unexpected(
            "as many rows as columns in a matrix with symmetry",
            line.trim(),
        ));
    }
    let matrix = Draft::zeros(
        rows,
        columns,
        1 + usize::from(banner.field == Field::Complex),
        Order::ColumnMajor,
        wanted,
    )?;
    let limit = rows.saturating_mul(columns).saturating_mul(REPEATS).saturating_add(MATRIX_ROWS as u128);
    if entries > limit {
        return Err(ReadErrorKind::OverLimit { limit, unit: "entries for a matrix of this size" });
    }
    let entries = match (banner.layout, banner.symmetry) {
        (Layout::Coordinate, _) => entries,
        (Layout::Array, Symmetry::General) => rows * columns,
        (Layout::Array, Symmetry::Symmetric | Symmetry::Hermitian) => rows * (rows + 1) / 2,
        (Layout::Array, Symmetry::Skew) => rows * (rows - 1) / 2,
    };
    Ok((matrix, entries))
}

struct Reader<'a> {
    lines: Lines<'a>,
    banner: Banner,
    numbers: Numbers,
}

impl Reader<'_> {
    /// Values come column by column, and with symmetry only for the lower triangle. Several on a line are
    /// refused: they suggest a matrix typed row by row, which would be read transposed.
    fn read_array(&mut self, matrix: &mut Draft, declared: u128) -> Result<(), Fault> {
        let symmetry = self.banner.symmetry;
        let mut found = 0;
        for column in 0..matrix.columns {
            let first_row = match symmetry {
                Symmetry::General => 0,
                Symmetry::Symmetric | Symmetry::Hermitian => column,
                Symmetry::Skew => column + 1,
            };
            for row in first_row..matrix.rows {
                let line = self.expect_entry(declared, found)?;
                let words = words(self.lines.text(), END_OF_ENTRY).map_err(|kind| kind.at(line))?;
                let value = parse_value(&mut self.numbers, self.banner, (row == column, words), line)?;
                if symmetry != Symmetry::General {
                    matrix.set(row * matrix.rows + column, symmetry.mirror(value));
                }
                matrix.set(column * matrix.rows + row, value);
                found += 1;
            }
        }
        self.expect_end(declared)
    }

    fn read_coordinates(&mut self, matrix: &mut Draft, declared: u128) -> Result<(), Fault> {
        let mut triangles = match self.banner.symmetry {
            Symmetry::General => None,
            symmetry => Some(Triangles::new(symmetry, matrix.rows)?),
        };
        for found in 0..declared {
            let line = self.expect_entry(declared, found)?;
            let (row, column, words) =
                split_entry(self.banner, self.lines.text(), matrix).map_err(|kind| kind.at(line))?;
            let place = column * matrix.rows + row;
            let sum = matrix.get(place)
                + parse_value(&mut self.numbers, self.banner, (row == column, words), line)?;
            if !sum.is_finite() {
                return Err(ReadErrorKind::SumOverflow(Token::new(words.join(" ").trim())).at(line));
            }
            matrix.set(place, sum);
            if let Some(triangles) = &mut triangles {
                triangles.record(matrix, place, line);
            }
        }
        self.expect_end(declared)?;
        triangles.map_or(Ok(()), |triangles| triangles.complete(matrix))
    }

    /// Moves to the next entry, and returns the number of its line.
    fn expect_entry(&mut self, declared: u128, found: u128) -> Result<u64, Fault> {
        if !self.advance()? {
            return Err(ReadErrorKind::TooShort { declared, found, unit: "entries" }.at(self.lines.number()));
        }
        Ok(self.lines.number())
    }

    fn expect_end(&mut self, declared: u128) -> Result<(), Fault> {
        if self.advance()? {
            return Err(ReadErrorKind::TooLong { declared, unit: "entries" }.at(self.lines.number()));
        }
        Ok(())
    }

    /// Moves to the next line that is neither blank nor a comment.
    fn advance(&mut self) -> Result<bool, Fault> {
        while self.lines.advance()? {
            let text = self.lines.text().trim_start();
            if !text.is_empty() && !is_comment(text) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The row and column of an entry, from 0, and the words for its value.
fn split_entry<'a>(
    banner: Banner,
    line: &'a str,
    matrix: &Draft,
) -> Result<(usize, usize, [&'a str; 2]), ReadErrorKind> {
    let [row, column, real, imaginary] = match banner.object {
        Object::Matrix => words(line, END_OF_ENTRY)?,
        Object::Vector => {
            words(line, END_OF_ENTRY).map(|[row, real, imaginary]| [row, "1", real, imaginary])?
        }
    };
    let (row, column) =
        (parse_index(row, "row", matrix.rows)?, parse_index(column, "column", matrix.columns)?);
    Ok((row, column, [real, imaginary]))
}

fn parse_index(word: &str, axis: &'static str, size: usize) -> Result<usize, ReadErrorKind> {
    match word.parse::<usize>() {
        Ok(index) if (1..=size).contains(&index) => Ok(index - 1),
        _ if number::is_digits(number::unsigned(word)) => {
            Err(ReadErrorKind::IndexOutOfRange { axis, index: Token::new(word), size })
        }
        _ => Err(ReadErrorKind::unexpected("a whole number as index", word)),
    }
}

fn parse_value(
    numbers: &mut Numbers,
    Banner { field, symmetry, .. }: Banner,
    (is_on_diagonal, words): (bool, [&str; 2]),
    line: u64,
) -> Result<Complex64, Fault> {
    let refuse = |expected, word| Err(ReadErrorKind::unexpected(expected, word).at(line));
    let value = match (field, words) {
        (Field::Pattern, ["", _]) => Complex64::ONE,
        (Field::Pattern, [extra, _]) => return refuse(END_OF_ENTRY, extra),
        (_, ["", _]) => return refuse("a value", ""),
        (Field::Complex, [_, ""]) => return refuse("an imaginary part", ""),
        (Field::Complex, [real, imaginary]) => {
            Complex64::new(numbers.parse(real, line)?, numbers.parse(imaginary, line)?)
        }
        (_, [real, ""]) => numbers.parse(real, line)?.into(),
        (_, [_, extra]) => return refuse(END_OF_ENTRY, extra),
    };
    match symmetry {
        _ if field == Field::Integer && value.re.fract() != 0.0 => {
            refuse("an integer, as the banner declares", words[0])
        }
        Symmetry::Skew if is_on_diagonal && value != Complex64::ZERO => {
            refuse("0 on the diagonal of a skew-symmetric matrix", words[usize::from(value.re == 0.0)])
        }
        // Products such as A·Aᴴ leave rounding there, and writers keep it.
        Symmetry::Hermitian if is_on_diagonal && value.im.abs() > 1e-12 * value.re.abs() => {
            refuse("no imaginary part on the diagonal of a Hermitian matrix", words[1])
        }
        _ => Ok(value),
    }
}

pub(crate) fn write(out: &mut impl Write, matrix: &Matrix<'_>) -> io::Result<()> {
    let field = if matrix.is_complex() { "complex" } else { "real" };
    writeln!(out, "%%MatrixMarket matrix array {field} general\n{} {}", matrix.rows(), matrix.columns())?;
    for column in 0..matrix.columns() {
        for Complex64 { re, im } in (0..matrix.rows()).map(|row| matrix.entry(row, column)) {
            if matrix.is_complex() { writeln!(out, "{re:?} {im:?}")? } else { writeln!(out, "{re:?}")? }
        }
    }
    Ok(())
}
