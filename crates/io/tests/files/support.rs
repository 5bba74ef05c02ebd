//! Files to read, and checks on what comes of them.

use std::fs;
use std::io::Write;
use std::ops::ControlFlow;

use flate2::{Compression, write::GzEncoder};
use halfstep_io::records::{Guide, Records, Rows};
use halfstep_io::{Matrix, MatrixFile, ReadError, read_matrix};

pub fn read(name: &str, content: impl AsRef<[u8]>) -> Result<MatrixFile, ReadError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    read_matrix(path)
}

/// Reads the array with this `name` from a file that holds several.
pub fn read_named(content: impl AsRef<[u8]>, name: &str) -> Result<MatrixFile, ReadError> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("arrays"), content).unwrap();
    read_matrix(folder.path().join(format!("arrays:{name}")))
}

/// All rows of `content` as a data set, and the notes on it.
pub fn read_records(content: &str, guide: &dyn Guide) -> Result<(Rows, String), ReadError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    let mut watch = |_, _| ControlFlow::Continue(());
    let mut records = Records::open_with(file.path(), &mut watch, guide)?;
    let rows = records.read(10_000)?;
    Ok((rows, records.notes().join("\n")))
}

/// Knows only whether there is a header, if that.
pub struct Header(pub Option<bool>);

impl Guide for Header {
    fn is_header(&self, _: &[&str]) -> Option<bool> {
        self.0
    }
}

pub fn rows_of(matrix: &Matrix) -> Vec<Vec<f64>> {
    (0..matrix.rows())
        .map(|row| (0..matrix.columns()).map(|column| matrix[(row, column)]).collect())
        .collect()
}

/// `note` is part of some note, or empty if there must be none.
#[track_caller]
pub fn assert_reads<const N: usize>(content: impl AsRef<[u8]>, expected: &[[f64; N]], note: &str) {
    let shown = content.as_ref().escape_ascii();
    let file = read("a", &content).unwrap_or_else(|error| panic!("{shown}: {error}"));
    assert_eq!(rows_of(&file.matrix), expected, "{shown}");
    let notes = file.notes.join("\n");
    assert!(notes.contains(note) && notes.is_empty() == note.is_empty(), "{shown}: {notes:?}");
}

#[track_caller]
pub fn assert_refused(content: impl AsRef<[u8]>, message: &str) {
    let result = read("a", &content);
    let said = result.as_ref().is_err_and(|error| error.to_string().contains(message));
    assert!(said, "{}: {:?}", content.as_ref().escape_ascii(), result.map_err(|error| error.to_string()));
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn npy(description: &str, fortran_order: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': {description}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), values].concat()
}
