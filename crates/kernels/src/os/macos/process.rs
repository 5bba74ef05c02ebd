//! Whether the process is a fork, and the libraries that it has loaded.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Whether `fork` made this process, and it has started no program since.
pub(crate) fn is_forked_copy() -> bool {
    const PROC_FLAG_EXEC: u32 = 0x4000;
    const BYTES: c_int = size_of::<libc::proc_bsdinfo>() as c_int;
    // SAFETY: the description is plain data.
    let mut description: libc::proc_bsdinfo = unsafe { std::mem::zeroed() };
    let process = std::process::id().cast_signed();
    // SAFETY: the system writes at most the given number of bytes.
    let written = unsafe {
        libc::proc_pidinfo(process, libc::PROC_PIDTBSDINFO, 0, (&raw mut description).cast(), BYTES)
    };
    written == BYTES && description.pbi_flags & PROC_FLAG_EXEC == 0
}

/// The paths of the shared libraries that the process has loaded.
pub(crate) fn loaded_libraries() -> Vec<PathBuf> {
    unsafe extern "C" {
        safe fn _dyld_image_count() -> u32;
        safe fn _dyld_get_image_name(index: u32) -> *const c_char;
    }
    let names = (0.._dyld_image_count()).map(|index| _dyld_get_image_name(index));
    // SAFETY: the loader's names end with a zero.
    let names = names.filter(|name| !name.is_null()).map(|name| unsafe { CStr::from_ptr(name) });
    names.map(|name| OsStr::from_bytes(name.to_bytes()).into()).collect()
}
