//! Checks that no output of a run replaces another file of that run.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::atomic::{folder_of, follow_links};
use crate::containers::split_array_name;
use crate::escape::Escaped;

/// Checks that no two `outputs` are the same file, and that none is one of the `inputs`.
///
/// Paths are compared by the file that they lead to, through symbolic and hard links, whether or not it exists
/// yet. Pipes and devices never clash, since writing to them replaces nothing. A path that cannot be examined
/// passes, and fails with its own reason when it is opened.
pub fn check_paths(inputs: &[&Path], outputs: &[&Path]) -> Result<(), PathClash> {
    let mut read = HashMap::new();
    for &input in inputs {
        if let Some(target) = Target::of(&split_array_name(input).0) {
            read.entry(target).or_insert(input);
        }
    }
    let mut written = HashMap::new();
    for &output in outputs {
        let Some(target) = Target::of(output) else { continue };
        if let Some(&input) = read.get(&target) {
            return Err(PathClash::ReplacesInput { output: output.to_owned(), input: input.to_owned() });
        }
        if let Some(first) = written.insert(target, output) {
            return Err(PathClash::SharedOutput { first: first.to_owned(), second: output.to_owned() });
        }
    }
    Ok(())
}

/// Two paths of a run lead to one file, which would be lost. The paths are as the caller spelled them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathClash {
    /// An output is also an input.
    #[error("writing {} would replace the input {}", Escaped(output.display()), Escaped(input.display()))]
    ReplacesInput {
        /// The path that would be written.
        output: PathBuf,
        /// The path that is read.
        input: PathBuf,
    },
    /// Two outputs are the same file.
    #[error(
        "writing {} would replace {}, which is another output of this run",
        Escaped(second.display()),
        Escaped(first.display())
    )]
    SharedOutput {
        /// The earlier of the two in the list of outputs.
        first: PathBuf,
        /// The later one.
        second: PathBuf,
    },
}

/// What a path leads to, however it is spelled.
#[derive(PartialEq, Eq, Hash)]
enum Target {
    Existing(FileId),
    Missing { folder: FileId, name: OsString },
}

impl Target {
    /// `None` for anything but a regular file or a place for one.
    fn of(path: &Path) -> Option<Self> {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => Some(Self::Existing(FileId::of(path).ok()?)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let path = follow_links(path).ok()?;
                let folder = FileId::of(folder_of(&path)).ok()?;
                Some(Self::Missing { folder, name: path.file_name()?.to_owned() })
            }
            _ => None,
        }
    }
}

/// The identity of a file or a folder that exists.
#[cfg(unix)]
#[derive(PartialEq, Eq, Hash)]
struct FileId {
    device: u64,
    inode: u64,
}

#[cfg(unix)]
impl FileId {
    fn of(path: &Path) -> io::Result<Self> {
        use std::os::unix::fs::MetadataExt;

        let metadata = fs::metadata(path)?;
        Ok(Self { device: metadata.dev(), inode: metadata.ino() })
    }
}

/// The identity of a file or a folder that exists.
#[cfg(not(unix))]
#[derive(PartialEq, Eq, Hash)]
struct FileId(PathBuf);

#[cfg(not(unix))]
impl FileId {
    fn of(path: &Path) -> io::Result<Self> {
        path.canonicalize().map(Self)
    }
}
