//! Executable memory from pages that are first writable and then executable, never both.

use std::io;

use memmap2::MmapMut;

/// A copy of `code` that can be executed, and lasts until the process ends.
pub(crate) fn executable_copy(code: &[u8]) -> io::Result<&'static [u8]> {
    let mut pages = MmapMut::map_anon(code.len())?;
    pages.copy_from_slice(code);
    let pages = Box::leak(Box::new(pages.make_exec()?));
    super::flush_instructions(pages);
    Ok(pages)
}
