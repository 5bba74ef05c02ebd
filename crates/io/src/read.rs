//! Recognises the format of a file and hands it to its reader.

use std::io::Cursor;
use std::ops::ControlFlow;
use std::path::Path;

use halfstep_kernels::DefaultFloatMode;
use halfstep_kernels::Part;

use crate::containers::{matlab, npz, octave, split_array_name};
use crate::draft::{Draft, Wanted};
use crate::error::{Fault, ReadError, ReadErrorKind, Token};
use crate::escape::Escaped;
use crate::lines::{Lines, is_comment};
use crate::output::format_extension;
use crate::source::{Content, Source, Watch, Watched};
use crate::{Matrix, delimited, harwell_boeing, limits, matrix_market, npy};

/// Files that people mistake for ones we read, by their first bytes.
const OTHER_FORMATS: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive, such as a NumPy .npz file or an Excel .xlsx workbook"),
    (b"PK\x05\x06", "an empty zip archive"),
    (b"MATLAB 5.0 MAT-file", "a MATLAB .mat file"),
    (b"MATLAB 7.3 MAT-file", "a MATLAB .mat file of version 7.3, which is HDF5"),
    (b"Octave-1-", "a binary file of Octave"),
    (b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
    (b"\xd0\xcf\x11\xe0", "an Excel .xls workbook or another Office document"),
    (b"PAR1\x15", "a Parquet file, which is read only as a data set, and not gzipped or from a pipe"),
    (b"ARROW1\0", "an Arrow or Feather file"),
    (b"\x80\x04\x95", "a Python pickle"),
    (b"\x80\x05\x95", "a Python pickle"),
    (b"%PDF-", "a PDF document"),
    (b"BZh91AY&SY", "compressed with bzip2, and only gzip is read"),
    (b"\xfd7zXZ\0", "compressed with xz, and only gzip is read"),
    (b"\x28\xb5\x2f\xfd", "compressed with Zstandard, and only gzip is read"),
    (b"\x1f\x8b", "compressed with gzip twice"),
    (b"\xff\xfe\0\0", "UTF-32 text, and only UTF-8 and UTF-16 are read"),
    (b"\0\0\xfe\xff", "UTF-32 text, and only UTF-8 and UTF-16 are read"),
];
const TAR_MAGIC_AT: usize = 257;

/// What was read from a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MatrixFile {
    /// Finite, not empty, and in the order of the file.
    pub matrix: Matrix<'static>,
    /// What the reader decided that a user should be told, such as `a.csv: line 1 is taken as a header`.
    /// Empty for a clean file.
    pub notes: Vec<String>,
}

/// Reads a NumPy, MATLAB, Octave, Matrix Market, Harwell-Boeing or delimited text file, which may be compressed with
/// gzip or be a pipe. The path `FILE:NAME` chooses among the arrays of a file that holds several.
///
/// The content decides the format. A vector becomes one column, and a scalar a 1×1 matrix.
pub fn read_matrix(path: impl AsRef<Path>) -> Result<MatrixFile, ReadError> {
    read_matrix_with(path, &mut |_, _| ControlFlow::Continue(()))
}

/// [`read_matrix`] for progress bars and Ctrl-C.
///
/// About once a megabyte, and at the end, `watch` receives the bytes of the file read so far and the file's
/// size, or 0 if that is unknown. `Break` ends the read with [`ReadErrorKind::Interrupted`].
pub fn read_matrix_with(
    path: impl AsRef<Path>,
    watch: &mut dyn FnMut(u64, u64) -> ControlFlow<()>,
) -> Result<MatrixFile, ReadError> {
    Ok(read(path.as_ref(), watch, Wanted::Matrix)?.0)
}

/// A file's values and their shape. A `.npy` file in C order may have any axes, of which all but the last are the
/// matrix's rows.
pub fn read_tensor(path: &Path) -> Result<(MatrixFile, Vec<usize>), ReadError> {
    read(path, &mut |_, _| ControlFlow::Continue(()), Wanted::Tensor)
}

/// What a matrix is, apart from its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct MatrixShape {
    pub rows: usize,
    pub columns: usize,
    pub is_complex: bool,
}

impl From<&Matrix<'_>> for MatrixShape {
    fn from(matrix: &Matrix<'_>) -> Self {
        Self { rows: matrix.rows(), columns: matrix.columns(), is_complex: matrix.is_complex() }
    }
}

/// The shape of a matrix. Only delimited text, which has no header for them, is read to its end.
pub fn read_shape(path: &Path) -> Result<MatrixShape, ReadError> {
    let draft = read_by_content(path, &mut |_, _| ControlFlow::Continue(()), Wanted::Shape);
    let Draft { rows, columns, parts, .. } = draft.map_err(|fault| fault.in_file(path))?;
    Ok(MatrixShape { rows, columns, is_complex: parts == 2 })
}

/// A `part` of a matrix that has this `shape`. Of a plain `.npy` file nothing else is read.
pub fn read_part(path: &Path, shape: (usize, usize), part: &Part) -> Result<MatrixFile, ReadError> {
    let _mode = DefaultFloatMode::enter();
    let names_an_array = split_array_name(path).1.is_some();
    if !names_an_array
        && let Some(matrix) = npy::read_part(path, shape, part).map_err(|fault| fault.in_file(path))?
    {
        return Ok(MatrixFile { matrix, notes: Vec::new() });
    }
    let MatrixFile { matrix, notes } = read_matrix(path)?;
    let own = match (matrix.rows(), matrix.columns()) == shape {
        true => part.of(&matrix).map_err(Fault::from),
        false => Err(ReadErrorKind::Changed.into()),
    };
    Ok(MatrixFile { matrix: own.map_err(|fault| fault.in_file(path))?, notes })
}

fn read(path: &Path, watch: Watch<'_>, wanted: Wanted) -> Result<(MatrixFile, Vec<usize>), ReadError> {
    let Draft { rows, columns, order, parts, values, notes, axes } =
        read_by_content(path, watch, wanted).map_err(|fault| fault.in_file(path))?;
    let file = MatrixFile {
        matrix: Matrix::from_parts(values, parts == 2, (rows, columns), order)
            .expect("every reader fills its shape"),
        notes: notes.iter().map(|note| format!("{}: {}", Escaped(path.display()), Escaped(note))).collect(),
    };
    Ok((file, axes.unwrap_or(vec![rows, columns])))
}

fn read_by_content(path: &Path, watch: Watch<'_>, wanted: Wanted) -> Result<Draft, Fault> {
    let _mode = DefaultFloatMode::enter();
    let (path, name) = split_array_name(path);
    let source = Source::open(&path, &mut *watch, Content::Matrix)?;
    let extension = format_extension(&path).0;
    if source.head().is_empty() {
        return Err(ReadErrorKind::Empty.into());
    }
    if source.head().starts_with(npz::MAGIC) {
        // A pipe or a gzipped file cannot be read from its end.
        if source.size().is_none() {
            return npz::read(&mut Cursor::new(source.into_bytes()?), name, wanted);
        }
        drop(source);
        return npz::read(&mut Watched::open(&path, watch)?, name, wanted);
    }
    if source.head().starts_with(matlab::MAGIC) {
        return matlab::read(source, name, wanted);
    }
    if source.head().starts_with(npy::MAGIC) {
        refuse_name(name)?;
        return npy::read(source, wanted);
    }
    if let Some(format) = other_format(source.head()) {
        return Err(ReadErrorKind::OtherFormat(format).into());
    }
    if extension == "npy" {
        return Err(ReadErrorKind::MissingSignature("the magic bytes of a .npy file").into());
    }
    // Level 4 has no signature, and starts with a small 32-bit number.
    if extension == "mat" && source.head().windows(2).take(3).any(|pair| pair == [0, 0]) {
        return Err(ReadErrorKind::OtherFormat("a MATLAB file of level 4").into());
    }
    read_text(source, &extension, name, wanted)
}

fn read_text(
    source: Source<'_>,
    extension: &str,
    name: Option<&str>,
    wanted: Wanted,
) -> Result<Draft, Fault> {
    let is_harwell_boeing = harwell_boeing::is_header(source.head());
    let mut lines = Lines::new(source, limits::MATRIX_LINE)?;
    if is_harwell_boeing {
        refuse_name(name)?;
        return harwell_boeing::read(lines, wanted);
    }
    let mut octave_name = None;
    while lines.advance()? {
        let text = lines.text();
        if matrix_market::is_banner(text) {
            refuse_name(name)?;
            return matrix_market::read(lines, wanted);
        }
        if text.trim().is_empty() {
            continue;
        }
        if let Some(first) = octave_name.filter(|_| octave::is_type(text)) {
            return octave::read(lines, first, name, wanted);
        }
        octave_name = octave::attribute(text, "name").map(str::to_owned);
        if is_comment(text) {
            continue;
        }
        if extension == "mtx" {
            return Err(ReadErrorKind::MissingSignature("a %%MatrixMarket banner").at(lines.number()));
        }
        refuse_name(name)?;
        lines.hold();
        return delimited::read(lines);
    }
    Err(ReadErrorKind::Empty.into())
}

/// For a format that holds one matrix.
fn refuse_name(name: Option<&str>) -> Result<(), ReadErrorKind> {
    name.map_or(Ok(()), |name| Err(ReadErrorKind::NameWithoutArrays(Token::new(name))))
}

pub(crate) fn other_format(head: &[u8]) -> Option<&'static str> {
    if head.contains(&0) && head.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(b"ustar")) {
        return Some("a tar archive, which must be unpacked first");
    }
    OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)).map(|&(_, format)| format)
}
