//! Where rows come from: files, folders of parts, or a frame.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use halfstep_frames::Frame;
use halfstep_io::Escaped;

use crate::{Error, Watcher};

/// Folders within folders are followed so far. A loop of links ends here.
const DEEPEST_FOLDER: usize = 8;

/// The rows to train on, or to score.
#[derive(Clone, Debug)]
pub struct Data(Given);

#[derive(Clone, Debug)]
enum Given {
    Paths(Vec<PathBuf>),
    Frame(Frame),
}

/// One file, or the frame.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    File(PathBuf),
    Frame(Frame),
}

impl Data {
    /// The rows of some files, one after another. A folder stands for the files in it, in the order of their names.
    pub fn files(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self(Given::Paths(paths.into_iter().map(|path| path.as_ref().to_owned()).collect()))
    }

    /// What a message about all its rows calls it.
    pub(crate) fn title(&self) -> PathBuf {
        match &self.0 {
            Given::Frame(_) => Input::FRAME.into(),
            Given::Paths(paths) => match &paths[..] {
                [] => "the list of files".into(),
                [only] => only.clone(),
                [first, others @ ..] => format!("{} and {} more", first.display(), others.len()).into(),
            },
        }
    }

    /// The files that it reads, as far as they can be listed.
    pub fn paths(&self) -> Vec<PathBuf> {
        let inputs = self.inputs(&()).unwrap_or_default();
        inputs.iter().filter_map(Input::path).map(Path::to_owned).collect()
    }

    /// Its inputs, of which there is at least one.
    pub(crate) fn inputs(&self, watcher: &dyn Watcher) -> Result<Vec<Input>, Error> {
        let paths = match &self.0 {
            Given::Frame(frame) => return Ok(vec![Input::Frame(frame.clone())]),
            Given::Paths(paths) => paths,
        };
        let mut files = Vec::new();
        for path in paths {
            if !path.is_dir() {
                files.push(path.clone());
                continue;
            }
            let before = files.len();
            list(path, 0, &mut files).map_err(|error| Error::data(path, None, error))?;
            if files.len() == before {
                return Err(Error::data(path, None, "the folder has no file with anything in it"));
            }
            if files[before..].iter().any(|file| is_in_partition(path, file)) {
                let folder = Escaped(path.display());
                watcher.note(&format!(
                    "{folder}: the names of its folders, such as KEY=VALUE, are not read as columns"
                ));
            }
        }
        if files.is_empty() {
            return Err(Error::data(&self.title(), None, "it is empty"));
        }
        Ok(files.into_iter().map(Input::File).collect())
    }
}

impl From<Frame> for Data {
    fn from(frame: Frame) -> Self {
        Self(Given::Frame(frame))
    }
}

impl Input {
    /// What messages call a frame.
    pub(super) const FRAME: &str = "the frame";

    pub(super) fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// Whether it can be read a second time, as a pipe cannot.
    pub(super) fn is_repeatable(&self) -> bool {
        self.path().is_none_or(Path::is_file)
    }
}

/// Adds the parts in a `folder`. Spark and Hive keep their own notes under names that start with `_` or `.`.
fn list(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if depth > DEEPEST_FOLDER {
        return Err(io::Error::other(format!("its folders are nested more than {DEEPEST_FOLDER} deep")));
    }
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.push(entry?.file_name());
    }
    names.retain(|name| !name.to_string_lossy().starts_with(['.', '_']));
    names.sort_by_cached_key(|name| (with_padded_numbers(&name.to_string_lossy()), name.clone()));
    for path in names.into_iter().map(|name| folder.join(name)) {
        let metadata = path.metadata()?;
        if metadata.is_dir() {
            list(&path, depth + 1, files)?;
        } else if metadata.len() > 0 {
            files.push(path);
        }
    }
    Ok(())
}

/// A key by which `part-2` comes before `part-10`.
fn with_padded_numbers(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.resize(key.len() + 20usize.saturating_sub(run.len()), b'0');
        }
        key.extend(run);
    }
    key
}

fn is_in_partition(folder: &Path, file: &Path) -> bool {
    let between = file.strip_prefix(folder).ok().and_then(Path::parent);
    between.is_some_and(|folders| folders.to_string_lossy().contains('='))
}
