//! Exclusive use of cores, through a lock on one file for each. The system releases a lock when its process dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use halfstep_kernels::allowed_cores;

use crate::Error;

#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) cores: Vec<usize>,
    _locks: Vec<File>,
}

impl Claim {
    /// Sets are aligned, so that two processes that want as many cores compete for the same first lock.
    pub(super) fn first_free(threads: usize) -> Result<Self, Error> {
        let allowed = allowed_cores();
        if threads > allowed.len() {
            return Err(Error::Device(format!(
                "{threads} exclusive threads need as many cores, but there are {}",
                allowed.len()
            )));
        }
        for cores in allowed.chunks_exact(threads) {
            if let Some(locks) =
                cores.iter().map(|&core| lock(core).transpose()).collect::<Option<Result<_, _>>>()
            {
                return Ok(Self { cores: cores.into(), _locks: locks? });
            }
        }
        Err(Error::Busy { threads, cores: allowed.len() })
    }
}

pub(super) fn is_held(core: usize) -> bool {
    File::open(path(core)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The locked file, or `None` if another holds it.
fn lock(core: usize) -> Result<Option<File>, Error> {
    let path = path(core);
    // Another user's file can be locked if it can be read.
    let opened = File::create_new(&path).or_else(|error| {
        if error.kind() == io::ErrorKind::AlreadyExists { File::open(&path) } else { Err(error) }
    });
    let locked = opened.and_then(|file| {
        for _ in 0..100 {
            match file.try_lock() {
                // A lock that can be shared is only that of `is_held`, which lets go at once.
                Err(TryLockError::WouldBlock) if !is_held(core) => {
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
fn path(core: usize) -> PathBuf {
    let usual = || if cfg!(unix) { PathBuf::from("/tmp") } else { std::env::temp_dir() };
    std::env::var_os("HALFSTEP_LOCKS")
        .map_or_else(usual, PathBuf::from)
        .join(format!("halfstep-core-{core}.lock"))
}
