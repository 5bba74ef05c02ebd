//! The sparse matrix that `scipy.sparse.save_npz` spreads over the arrays of a `.npz` file.

use std::io::Read;

use rawzip::ReaderAt;

use super::npz::Archive;
use crate::Order;
use crate::draft::{Draft, Wanted};
use crate::error::{Fault, ReadErrorKind};
use crate::npy;
use crate::sparse::{Compressed, index};

const FORMAT: &str = "sparse matrix of SciPy";
/// The `.npy` file with the name of the layout has a header, and three letters.
const LONGEST_LAYOUT_FILE: u64 = 1024;

pub(super) fn is_in(archive: &Archive<impl ReaderAt>) -> bool {
    ["format", "shape", "data"].iter().all(|name| archive.find(name).is_some())
}

pub(super) fn read(archive: &Archive<impl ReaderAt>, wanted: Wanted) -> Result<Draft, Fault> {
    let (rows, columns) = match numbers(archive, "shape")?[..] {
        [rows] => (index(rows)?, 1),
        [rows, columns] => (index(rows)?, index(columns)?),
        ref shape => return Err(ReadErrorKind::TooManyDimensions(shape.len()).into()),
    };
    let data = array(archive, "data")?;
    let mut matrix = Draft::zeros(rows as u128, columns as u128, data.parts, Order::ColumnMajor, wanted)?;
    if wanted == Wanted::Shape {
        return Ok(matrix);
    }
    match layout(archive)?.as_str() {
        "coo" => add_coordinates(archive, &data, &mut matrix)?,
        "dia" => add_diagonals(archive, &data, &mut matrix)?,
        layout @ ("csr" | "csc" | "bsr") => add_compressed(archive, layout, &data, &mut matrix)?,
        other => {
            return Err(ReadErrorKind::unexpected("csr, csc, coo, dia or bsr as the format", other).into());
        }
    }
    Ok(matrix)
}

fn add_coordinates(archive: &Archive<impl ReaderAt>, data: &Draft, matrix: &mut Draft) -> Result<(), Fault> {
    let rows = numbers(archive, "row")?;
    let columns = numbers(archive, "col")?;
    if rows.len() != data.entries() || columns.len() != data.entries() {
        return Err(damaged("row, col and data differ in length"));
    }
    for (place, (&row, &column)) in rows.iter().zip(&columns).enumerate() {
        matrix.add(index(row)?, index(column)?, data.get(place))?;
    }
    Ok(())
}

/// Each row of `data` is a diagonal, whose entries stand in their own columns.
fn add_diagonals(archive: &Archive<impl ReaderAt>, data: &Draft, matrix: &mut Draft) -> Result<(), Fault> {
    let offsets = numbers(archive, "offsets")?;
    if offsets.len() != data.rows {
        return Err(damaged("offsets and data differ in length"));
    }
    for (diagonal, &offset) in offsets.iter().enumerate() {
        for column in 0..data.columns.min(matrix.columns) {
            let row = column as f64 - offset;
            if (0.0..matrix.rows as f64).contains(&row) {
                matrix.add(index(row)?, column, data.get(data.place(diagonal, column)))?;
            }
        }
    }
    Ok(())
}

/// `bsr` is `csr` with a block in the place of each entry.
fn add_compressed(
    archive: &Archive<impl ReaderAt>,
    layout: &str,
    data: &Draft,
    matrix: &mut Draft,
) -> Result<(), Fault> {
    let (height, width) = match data.axes.as_deref() {
        Some(&[_, height, width]) if layout == "bsr" => (height, width),
        Some([_]) | None => (1, 1),
        Some(_) => return Err(damaged("data has too many dimensions")),
    };
    let starts = numbers(archive, "indptr")?;
    let indices = numbers(archive, "indices")?;
    let lines = match layout {
        "csc" => matrix.columns,
        // An empty array does not tell the height of its blocks.
        "bsr" if data.entries() == 0 => starts.len().saturating_sub(1),
        _ => matrix.rows / height,
    };
    let compressed = Compressed { starts: &starts, indices: &indices, first_index: 0 };
    compressed.visit(lines, data.entries() / (height * width), |line, across, block| {
        let (block_row, block_column) = if layout == "csc" { (across, line) } else { (line, across) };
        for within in 0..height * width {
            let row = block_row * height + within / width;
            let column = block_column.saturating_mul(width).saturating_add(within % width);
            matrix.add(row, column, data.get(block * height * width + within))?;
        }
        Ok(())
    })?;
    Ok(())
}

/// The letters that end `format.npy`. They are bytes or UTF-32, by the version of SciPy.
fn layout(archive: &Archive<impl ReaderAt>) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    let file = archive.find("format").ok_or_else(|| damaged("it has no format"))?;
    archive.source(file)?.take(LONGEST_LAYOUT_FILE).read_to_end(&mut bytes)?;
    let after_header = bytes.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    Ok(String::from_utf8_lossy(after_header).replace('\0', ""))
}

fn numbers(archive: &Archive<impl ReaderAt>, name: &str) -> Result<Vec<f64>, Fault> {
    Ok(array(archive, name)?.values)
}

/// The arrays of a matrix of zeros are empty.
fn array(archive: &Archive<impl ReaderAt>, name: &str) -> Result<Draft, Fault> {
    let file = archive.find(name).ok_or_else(|| damaged(&format!("it has no array {name}")))?;
    match npy::read(archive.source(file)?, Wanted::Tensor) {
        Err(fault) if matches!(fault.kind(), ReadErrorKind::Empty) => Ok(Draft::empty()),
        result => result,
    }
}

fn damaged(reason: &str) -> Fault {
    ReadErrorKind::damaged(FORMAT, reason).into()
}
