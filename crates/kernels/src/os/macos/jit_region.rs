//! Executable memory on Apple's chips: one region from `MAP_JIT`, since the hardened runtime allows no second.
//!
//! Each thread sees the region as either writable or executable, and switches that for itself.

use std::io;
use std::sync::{Mutex, PoisonError};

/// Room for some ten thousand kernels. Only pages that are written take memory.
const REGION_BYTES: usize = 256 << 20;
/// No cache line holds code of two kernels.
const CACHE_LINE: usize = 128;

/// The part of the region that holds no code yet.
static UNUSED: Mutex<Option<&'static mut [u8]>> = Mutex::new(None);

/// A copy of `code` that can be executed, and lasts until the process ends. No thread may fork meanwhile.
pub(crate) fn executable_copy(code: &[u8]) -> io::Result<&'static [u8]> {
    let mut unused = UNUSED.lock().unwrap_or_else(PoisonError::into_inner);
    let unused = match &mut *unused {
        Some(unused) => unused,
        None => unused.insert(map_region()?),
    };
    let room = unused.split_off_mut(..code.len().next_multiple_of(CACHE_LINE));
    let copy = &mut room.ok_or(io::ErrorKind::OutOfMemory)?[..code.len()];
    // SAFETY: this thread runs no generated code until it has switched back.
    unsafe { libc::pthread_jit_write_protect_np(0) };
    copy.copy_from_slice(code);
    // SAFETY: it only takes away this thread's right to write.
    unsafe { libc::pthread_jit_write_protect_np(1) };
    super::flush_instructions(copy);
    Ok(copy)
}

fn map_region() -> io::Result<&'static mut [u8]> {
    let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_JIT;
    // SAFETY: the system chooses the address, so no other mapping is replaced.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), REGION_BYTES, protection, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping has this length, reads as zeros, and is never removed.
    Ok(unsafe { std::slice::from_raw_parts_mut(start.cast(), REGION_BYTES) })
}
