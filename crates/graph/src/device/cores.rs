//! Exclusive use of cores, through a lock for each.

use std::fs::File;

use halfstep_kernels::allowed_cores;

use super::locks;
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
    locks::is_held(&format!("core-{core}"))
}

fn lock(core: usize) -> Result<Option<File>, Error> {
    locks::lock(&format!("core-{core}"))
}
