//! The two C symbols through which threadpoolctl recognises this library, and limits its threads.

use std::ffi::c_int;

use halfstep_kernels::{default_threads, set_default_threads};

#[unsafe(no_mangle)]
extern "C" fn halfstep_get_num_threads() -> c_int {
    c_int::try_from(default_threads()).unwrap_or(c_int::MAX)
}

/// A number below one restores the default.
#[unsafe(no_mangle)]
extern "C" fn halfstep_set_num_threads(threads: c_int) {
    set_default_threads(usize::try_from(threads).unwrap_or(0));
}
