//! What stands in where a system has no means for a thing: no known limits, no affinity and no libraries.

use std::ffi::{CStr, c_void};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

pub(crate) fn machine_room() -> Option<u64> {
    None
}

pub(crate) fn process_room() -> Option<u64> {
    None
}

pub(crate) fn prefer_huge_pages(_bytes: &mut [u8]) {}

pub(crate) fn collapse_to_huge_pages(_bytes: &[u8]) -> bool {
    false
}

pub(crate) fn affinity() -> Option<Vec<usize>> {
    None
}

pub(crate) fn set_affinity(_cores: &[usize]) {}

pub(crate) fn current_core() -> Option<usize> {
    None
}

pub(crate) fn node_of_core(_core: usize) -> Option<usize> {
    None
}

pub(crate) fn performance_core_count() -> Option<usize> {
    None
}

pub(crate) fn prefer_performance_cores() {}

pub(crate) fn l2_bytes() -> Option<usize> {
    None
}

pub(crate) fn core_identity() -> Option<u64> {
    None
}

pub(crate) fn has_sve_bf16() -> bool {
    false
}

pub(crate) fn may_use_amx() -> bool {
    false
}

pub(crate) fn at_fork(_before: extern "C" fn(), _in_parent: extern "C" fn(), _in_child: extern "C" fn()) {}

pub(crate) fn is_forked_copy() -> bool {
    false
}

pub(crate) fn loaded_libraries() -> Vec<PathBuf> {
    Vec::new()
}

pub(crate) fn loaded_symbol(_library: &Path, _name: &CStr) -> Option<NonNull<c_void>> {
    None
}
