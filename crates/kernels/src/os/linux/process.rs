//! Whether the process is a fork, and the libraries that it has loaded.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Whether `fork` made this process, and it has started no program since. That may have been before this library
/// was loaded, so only the system knows.
pub(crate) fn is_forked_copy() -> bool {
    const PF_FORKNOEXEC: u32 = 0x40;
    /// The place of the flags among the fields that follow the program's name, which may hold spaces.
    const FLAGS_FIELD: usize = 6;
    let status = std::fs::read("/proc/self/stat").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let fields = status.rsplit(')').next().unwrap_or_default();
    let flags = fields.split_whitespace().nth(FLAGS_FIELD).and_then(|flags| flags.parse::<u32>().ok());
    flags.is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
}

/// The paths of the shared libraries that the process has loaded.
pub(crate) fn loaded_libraries() -> Vec<PathBuf> {
    extern "C" fn collect(library: *mut libc::dl_phdr_info, _size: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `paths` is the vector given below.
        let (name, paths) = unsafe { ((*library).dlpi_name, &mut *paths.cast::<Vec<PathBuf>>()) };
        if !name.is_null() {
            // SAFETY: the loader's names end with a zero.
            let name = unsafe { CStr::from_ptr(name) };
            paths.push(OsStr::from_bytes(name.to_bytes()).into());
        }
        0
    }

    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `collect` has the signature that the loader calls, and `paths` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut paths).cast()) };
    paths
}
