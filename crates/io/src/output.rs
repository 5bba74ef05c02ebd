//! Writes a matrix in the format that the extension of its path names.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use halfstep_kernels::DefaultFloatMode;

use crate::{Escaped, Matrix, atomic, delimited, matrix_market, npy};

/// An output path that has been checked before the work starts, so that no result is lost to a typo.
#[derive(Clone, Debug)]
pub struct OutputPath(PathBuf);

impl OutputPath {
    /// Checks that the folder exists and is writable, and that `path` is neither a directory nor read-only. It
    /// leaves no file behind.
    pub fn check(path: impl AsRef<Path>) -> Result<Self, WriteError> {
        let path = path.as_ref().to_owned();
        match atomic::check(&path) {
            Ok(()) => Ok(Self(path)),
            Err(cause) => Err(WriteError { path, cause }),
        }
    }

    /// Lets `fill` write beside the target, syncs that file and renames it into place. An existing file keeps its
    /// mode, and a symbolic link is written through.
    pub fn write(
        &self,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
    ) -> Result<(), WriteError> {
        atomic::write(&self.0, |file| fill(file)).map_err(|cause| WriteError { path: self.0.clone(), cause })
    }
}

/// A checked path for a matrix.
#[derive(Clone, Debug)]
pub struct MatrixOutput {
    path: OutputPath,
    format: Format,
    gzip: bool,
}

#[derive(Clone, Copy, Debug)]
enum Format {
    Npy,
    MatrixMarket,
    Delimited(char),
}

impl MatrixOutput {
    /// Checks that a matrix can be written to `path`, and leaves no file behind.
    ///
    /// The extension must be `.npy`, `.mtx`, `.csv`, `.tsv` or `.txt`, in any case and optionally followed by
    /// `.gz`. The folder must exist and be writable, and `path` must be neither a directory nor read-only.
    pub fn check(path: impl AsRef<Path>) -> Result<Self, WriteError> {
        let path = path.as_ref();
        let checked = OutputPath::check(path)?;
        let (extension, gzip) = format_extension(path);
        let format = match extension.as_str() {
            "npy" => Format::Npy,
            "mtx" => Format::MatrixMarket,
            "csv" => Format::Delimited(','),
            "tsv" => Format::Delimited('\t'),
            "txt" => Format::Delimited(' '),
            _ => {
                let reason =
                    "the name must end in .npy, .mtx, .csv, .tsv or .txt, optionally followed by .gz";
                return Err(WriteError::invalid(path, reason.to_owned()));
            }
        };
        Ok(Self { path: checked, format, gzip })
    }

    /// Writes the matrix beside the target, syncs it and renames it into place.
    ///
    /// An existing file keeps its mode, and a symbolic link is written through. In `.npy`, one column is a
    /// 1-D array. Text holds the fewest digits that read back as the same `f64`.
    pub fn write(&self, matrix: &Matrix<'_>) -> Result<(), WriteError> {
        let shape = [matrix.rows(), matrix.columns()];
        self.write_shaped(matrix, &shape[..if matrix.columns() == 1 { 1 } else { 2 }])
    }

    /// As [`write`](Self::write), but a `.npy` file gets `shape`, which has as many values.
    #[doc(hidden)]
    pub fn write_shaped(&self, matrix: &Matrix<'_>, shape: &[usize]) -> Result<(), WriteError> {
        let _mode = DefaultFloatMode::enter();
        self.path.write(|file| {
            if self.gzip {
                let mut compressed = GzEncoder::new(file, Compression::default());
                self.format.write(&mut compressed, matrix, shape)?;
                compressed.try_finish()
            } else {
                self.format.write(file, matrix, shape)
            }
        })
    }
}

impl Format {
    fn write(self, out: &mut dyn Write, matrix: &Matrix<'_>, shape: &[usize]) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        match self {
            Self::Npy => npy::write(&mut out, matrix, shape)?,
            Self::MatrixMarket => matrix_market::write(&mut out, matrix)?,
            Self::Delimited(separator) => delimited::write(&mut out, matrix, separator)?,
        }
        out.flush()
    }
}

/// The extension in lower case, looking past a final `.gz`, and whether there is one.
pub(crate) fn format_extension(path: &Path) -> (String, bool) {
    let extension = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match extension(path) {
        last if last == "gz" => (extension(&path.with_extension("")), true),
        last => (last, false),
    }
}

/// A file could not be written. The message names it.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {}", Escaped(path.display()), Escaped(cause))]
pub struct WriteError {
    pub(crate) path: PathBuf,
    pub(crate) cause: io::Error,
}

impl WriteError {
    /// The file, as the caller named it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The class of failure: `InvalidInput` for an unknown extension.
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }

    fn invalid(path: &Path, reason: String) -> Self {
        Self { path: path.to_owned(), cause: io::Error::new(io::ErrorKind::InvalidInput, reason) }
    }
}
