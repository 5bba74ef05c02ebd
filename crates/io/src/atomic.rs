//! Writes a file so that its path holds either the old content or all of the new.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Fails now if [`write`] would fail for want of a place to write, and leaves nothing behind.
pub(crate) fn check(path: &Path) -> io::Result<()> {
    match existing(path)? {
        Some(metadata) if !metadata.is_file() => Ok(()),
        _ => create_beside(&follow_links(path)?)?.1.close(),
    }
}

/// Lets `fill` write a new file beside `path`, syncs it and renames it into place.
pub(crate) fn write(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let old = existing(path)?;
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // Renaming would replace the pipe or the device itself.
        return fill(&mut File::options().write(true).open(path)?);
    }
    let target = follow_links(path)?;
    let (mut new, name) = match unnamed::create(folder_of(&target)) {
        Some(file) => (file, None),
        None => create_beside(&target).map(|(file, name)| (file, Some(name)))?,
    };
    if let Some(old) = old {
        new.set_permissions(old.permissions())?;
    }
    fill(&mut new)?;
    new.sync_all()?;
    let link = || name_beside(&target, |path| unnamed::link(&new, path)).map(|((), name)| name);
    name.map_or_else(link, Ok)?.persist(&target)?;
    // This makes the rename durable. Not every system can sync a folder, and the file is whole either way.
    let _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
    Ok(())
}

/// What is at `path` now, provided that it may be written.
fn existing(path: &Path) -> io::Result<Option<Metadata>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        result => Some(result?),
    };
    let names_folder = path.to_string_lossy().ends_with(std::path::is_separator);
    if names_folder || metadata.as_ref().is_some_and(Metadata::is_dir) {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a directory"));
    }
    // A rename ignores the mode of the file that it replaces.
    if metadata.as_ref().is_some_and(|metadata| metadata.permissions().readonly()) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    Ok(metadata)
}

/// Unlike `canonicalize`, this also follows a link to a file that does not exist yet.
pub(crate) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = folder_of(&path).join(fs::read_link(&path)?);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Like any other file, so that the umask sets its mode; tempfile's own files are private.
fn create_beside(target: &Path) -> io::Result<(File, TempPath)> {
    name_beside(target, |path| File::create_new(path))
}

fn name_beside<R>(target: &Path, make: impl FnMut(&Path) -> io::Result<R>) -> io::Result<(R, TempPath)> {
    let folder = folder_of(target);
    let created = tempfile::Builder::new().prefix(".halfstep-").make_in(folder, make);
    created.map(|created| created.into_parts()).map_err(|error| {
        let reason = match error.kind() {
            io::ErrorKind::NotFound => format!("the folder {} does not exist", folder.display()),
            _ => format!("no file can be created in the folder {}: {error}", folder.display()),
        };
        io::Error::new(error.kind(), reason)
    })
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that gets a name only when it is whole leaves nothing behind if the process is killed.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    use super::{File, Path, io};

    /// `None` where the file system has no such files, or they cannot be named later.
    pub(super) fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        Path::new(&handle(&file)).exists().then_some(file)
    }

    pub(super) fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(linkat(CWD, handle(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub(super) fn create(_folder: &Path) -> Option<File> {
        None
    }

    pub(super) fn link(_file: &File, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.csv");
        fs::write(&path, "old").unwrap();
        let result = write(&path, |file| file.write_all(b"new").and(Err(io::ErrorKind::StorageFull.into())));
        assert!(result.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
