//! Allocations that fail with an error, and that leave room for the small ones which cannot.
//!
//! Near a limit such as `ulimit -v`, a buffer that only just fits would make the next name, message or line of text
//! abort the process. So the calls here also check that [`HEADROOM`] is left.

use std::cell::Cell;

use bytemuck::Pod;
use halfstep_kernels::memory::{self, MemoryError};

/// Enough for the longest line of a data set.
const HEADROOM: usize = crate::limits::RECORD_LINE;

/// Checks that `bytes` can be allocated now. It is for work that allocates in many pieces, or within a library.
pub fn require(bytes: usize) -> Result<(), MemoryError> {
    memory::require(bytes as u128 + HEADROOM as u128)
}

/// `len` zeros.
pub fn zeros<T: Pod>(len: usize) -> Result<Vec<T>, MemoryError> {
    let values = memory::zeros(len, 1)?;
    if !may_go_unchecked(size_of_val(&values[..])) {
        require(0)?;
    }
    Ok(values)
}

/// Makes room for `more` values at the end of `values`.
#[inline]
pub fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<(), MemoryError> {
    if more <= values.capacity() - values.len() {
        return Ok(());
    }
    let needed = values.len().saturating_add(more).saturating_mul(size_of::<T>());
    // A vector at least doubles as it grows.
    require_unless_small(more.max(values.capacity()).saturating_mul(size_of::<T>()))?;
    values.try_reserve(more).map_err(|_| refused(needed))
}

/// Makes room for `more` bytes at the end of `text`.
#[inline]
pub(super) fn reserve_text(text: &mut String, more: usize) -> Result<(), MemoryError> {
    if more <= text.capacity() - text.len() {
        return Ok(());
    }
    require_unless_small(more.max(text.capacity()))?;
    text.try_reserve(more).map_err(|_| refused(text.len() + more))
}

fn require_unless_small(bytes: usize) -> Result<(), MemoryError> {
    if may_go_unchecked(bytes) { Ok(()) } else { require(bytes) }
}

/// A check is a system call, so small requests share one. Together they take a small part of the headroom.
fn may_go_unchecked(bytes: usize) -> bool {
    const SMALL: usize = 4 << 10;
    const REQUESTS_FOR_A_CHECK: u32 = 16;
    thread_local!(static REQUESTS: Cell<u32> = const { Cell::new(0) });
    let count = REQUESTS.get();
    REQUESTS.set((count + 1) % REQUESTS_FOR_A_CHECK);
    bytes <= SMALL && count > 0
}

fn refused(bytes: usize) -> MemoryError {
    MemoryError { needed: bytes as u128, available: None }
}
