//! Reads the matrices of `solve` and `lstsq`, and passes on what the reader has to say.

use std::ops::ControlFlow;
use std::path::Path;

use halfstep::Matrix;
use halfstep::io::{MatrixFile, read_matrix_with};
use halfstep_io::MatrixShape;

use crate::failure::Failure;
use crate::progress::Progress;
use crate::terminal::say;

/// The right-hand sides `b` from this `path`, for an A with so many `rows`.
pub(crate) fn as_columns(b: Matrix<'static>, rows: usize, path: &Path) -> Matrix<'static> {
    if !is_typed_as_row((&b).into(), rows, path) {
        return b;
    }
    say("note", format_args!("{}: its one row is taken as a column", path.display()));
    b.transposed()
}

pub(crate) fn read(path: &Path) -> Result<Matrix<'static>, Failure> {
    let progress = Progress::new();
    let file = read_matrix_with(path, &mut |done, size| {
        progress.show("reading".to_owned(), if size == 0 { 0.0 } else { done as f64 / size as f64 });
        ControlFlow::Continue(())
    })?;
    drop(progress);
    Ok(noted(file))
}

pub(crate) fn noted(file: MatrixFile) -> Matrix<'static> {
    file.notes.iter().for_each(|note| say("note", note));
    file.matrix
}

/// People type a vector on one line as often as in one column. A `.npy` file says what it means.
pub(crate) fn is_typed_as_row(shape: MatrixShape, n: usize, path: &Path) -> bool {
    let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    !is_npy && n > 1 && (shape.rows, shape.columns) == (1, n)
}
