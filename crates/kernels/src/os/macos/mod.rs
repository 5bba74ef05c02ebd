//! macOS: its figures for memory and cores, the libraries of the process, and executable memory on Apple's chips.

#[cfg(target_arch = "aarch64")]
mod jit_region;
mod machine;
mod process;

#[cfg(target_arch = "aarch64")]
pub(crate) use jit_region::executable_copy;
pub(crate) use machine::*;
pub(crate) use process::*;

pub(crate) use super::absent::{
    affinity, collapse_to_huge_pages, current_core, may_use_amx, node_of_core, prefer_huge_pages,
    process_room, set_affinity,
};
#[cfg(target_arch = "aarch64")]
pub(crate) use super::absent::{core_identity, has_sve_bf16};
pub(crate) use super::unix::*;

/// Makes newly written code visible to the fetching of instructions.
pub(super) fn flush_instructions(code: &[u8]) {
    unsafe extern "C" {
        fn sys_icache_invalidate(start: *const u8, len: usize);
    }
    // SAFETY: the range can be read, and the call changes no value.
    unsafe { sys_icache_invalidate(code.as_ptr(), code.len()) };
}
