//! Windows: its figures for memory and caches, and its flush of new code.

use windows_sys::Win32::System::Diagnostics::Debug::FlushInstructionCache;
use windows_sys::Win32::System::SystemInformation::{
    GetLogicalProcessorInformation, GlobalMemoryStatusEx, MEMORYSTATUSEX, RelationCache,
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

pub(crate) use super::absent::{
    affinity, at_fork, collapse_to_huge_pages, current_core, is_forked_copy, loaded_libraries, loaded_symbol,
    node_of_core, performance_core_count, prefer_huge_pages, prefer_performance_cores, process_room,
    set_affinity,
};
#[cfg(target_arch = "aarch64")]
pub(crate) use super::absent::{core_identity, has_sve_bf16};

/// Bytes that can be used without paging.
pub(crate) fn machine_room() -> Option<u64> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the system writes one status, whose length it has been told.
    let has_succeeded = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
    if has_succeeded { Some(status.ullAvailPhys) } else { None }
}

/// The size of the first core's second-level cache.
pub(crate) fn l2_bytes() -> Option<usize> {
    type Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
    /// The call describes at most 64 cores, each with a few caches.
    const MOST_RECORDS: usize = 512;
    let mut records = vec![Record::default(); MOST_RECORDS];
    let mut bytes = size_of_val(&records[..]) as u32;
    // SAFETY: the system writes at most the given number of bytes.
    if unsafe { GetLogicalProcessorInformation(records.as_mut_ptr(), &mut bytes) } == 0 {
        return None;
    }
    records.truncate(bytes as usize / size_of::<Record>());
    records.retain(|record| record.Relationship == RelationCache);
    // SAFETY: the relationship says that this field of the union is set.
    let mut caches = records.iter().map(|record| unsafe { record.Anonymous.Cache });
    caches.find(|cache| cache.Level == 2).map(|cache| cache.Size as usize)
}

/// Windows makes room for AMX's registers when a thread first uses them, without being asked.
pub(crate) fn may_use_amx() -> bool {
    true
}

/// Makes newly written code visible to the fetching of instructions.
pub(super) fn flush_instructions(code: &[u8]) {
    // SAFETY: the range can be read, and the calls change no value.
    unsafe { FlushInstructionCache(GetCurrentProcess(), code.as_ptr().cast(), code.len()) };
}
