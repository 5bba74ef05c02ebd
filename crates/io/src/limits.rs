//! What no reader goes beyond, so that an endless or absurd file is refused soon. `docs/formats.md` lists them.

/// Bytes in a line of a matrix: room for the most columns at full precision.
pub(crate) const MATRIX_LINE: usize = 64 << 20;
/// Columns of a matrix in delimited text.
pub(crate) const MATRIX_COLUMNS: usize = 1 << 21;
/// Its rows. Also the entries that a coordinate file may declare beyond [`REPEATS`] for each place.
pub(crate) const MATRIX_ROWS: usize = 1 << 24;
/// Assembled finite elements name a place this often at most, and then only a few of the places.
pub(crate) const REPEATS: u128 = 16;
/// Bytes in a line of a data set, or in a row that spans lines.
pub(crate) const RECORD_LINE: usize = 4 << 20;
/// Columns of a data set.
pub(crate) const RECORD_COLUMNS: usize = 1 << 16;
/// Bytes of blank lines and comments, beyond as many as all other lines have.
pub(crate) const FILLER: u64 = 32 << 20;
/// A gzipped data set may expand by this factor, and by [`GZIP_GRACE`] bytes more. Click logs stay far below that.
pub(crate) const GZIP_RATIO: u64 = 100;
pub(crate) const GZIP_GRACE: u64 = 64 << 20;
/// Variables in a `.npz`, MATLAB or Octave file, with the fields of its structs.
pub(crate) const ARRAYS: usize = 1 << 16;
/// Bytes in the name of one.
pub(crate) const ARRAY_NAME: usize = 1024;
/// Levels of structs within structs.
pub(crate) const NESTING: usize = 16;
