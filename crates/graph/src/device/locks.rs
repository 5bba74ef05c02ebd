//! Exclusive use of a core or a GPU, through a lock on a file. The system releases a lock when its process dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::Error;

pub(super) fn is_held(name: &str) -> bool {
    File::open(path(name)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The locked file, or `None` if another holds it.
pub(super) fn lock(name: &str) -> Result<Option<File>, Error> {
    let path = path(name);
    // Another user's file can be locked if it can be read.
    let opened = File::create_new(&path).or_else(|error| {
        if error.kind() == io::ErrorKind::AlreadyExists { File::open(&path) } else { Err(error) }
    });
    let locked = opened.and_then(|file| {
        for _ in 0..100 {
            match file.try_lock() {
                // A lock that can be shared is only that of `is_held`, which lets go at once.
                Err(TryLockError::WouldBlock) if !is_held(name) => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                Err(TryLockError::WouldBlock) => break,
                result => return Ok(result.map(|()| Some(file))?),
            }
        }
        Ok(None)
    });
    locked.map_err(|cause| Error::Lock { path: path.display().to_string(), cause })
}

/// Not under `TMPDIR`, which batch systems set apart for each job.
fn path(name: &str) -> PathBuf {
    let usual = || if cfg!(unix) { PathBuf::from("/tmp") } else { std::env::temp_dir() };
    std::env::var_os("HALFSTEP_LOCKS").map_or_else(usual, PathBuf::from).join(format!("halfstep-{name}.lock"))
}
