//! Files that hold several named arrays: NumPy's `.npz`, MATLAB's `.mat` and Octave's text.

mod choice;
pub(crate) mod matlab;
pub(crate) mod npz;
pub(crate) mod octave;
mod scipy_sparse;

use std::path::{Path, PathBuf};

pub(crate) use self::choice::Choice;

/// Splits `FILE:NAME` into the file and the name of an array in it. A path that exists as it stands has no name.
pub fn split_array_name(path: &Path) -> (PathBuf, Option<&str>) {
    let parts = path.file_name().and_then(|name| name.to_str()?.rsplit_once(':'));
    match parts {
        Some((file, name)) if !path.exists() && path.with_file_name(file).exists() => {
            (path.with_file_name(file), Some(name))
        }
        _ => (path.to_owned(), None),
    }
}
