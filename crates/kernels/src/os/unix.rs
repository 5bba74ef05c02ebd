//! What Linux and macOS do alike.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

/// Registers the functions that a thread calls when it forks.
pub(crate) fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the functions are safe to call, and the C library forgets them if this library is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Looks for `name` in a library that is already loaded and in those that it needs, and keeps them loaded.
pub(crate) fn loaded_symbol(library: &Path, name: &CStr) -> Option<NonNull<c_void>> {
    let library = CString::new(library.as_os_str().as_bytes()).ok()?;
    // SAFETY: both strings end with a zero, and with `RTLD_NOLOAD` no library's code is run.
    unsafe {
        let handle = NonNull::new(libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
        NonNull::new(libc::dlsym(handle.as_ptr(), name.as_ptr()))
    }
}
