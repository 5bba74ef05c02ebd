//! Large allocations that fail with a message instead of ending the process.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Once;

use bytemuck::Pod;

use crate::os;

/// Asking the system what is free costs more than a small allocation is worth.
const CHECKED_FROM: u128 = 16 << 20;
/// Under a `ulimit` even a small allocation can fail, and that would end the process.
const CHECKED_UNDER_ULIMIT_FROM: u128 = 128 << 10;
/// What a check keeps free under a `ulimit`, for the small allocations that follow it unchecked.
const HEADROOM: u64 = 4 << 20;
/// The variable that takes the place of what the system says is available.
const OVERRIDE: &str = "HALFSTEP_AVAILABLE_MEMORY";
const CACHE_LINE: usize = 64;

/// The work needs more memory than there is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryError {
    /// Bytes asked for.
    pub needed: u128,
    /// Bytes that were free, where the system tells.
    pub available: Option<u64>,
}

impl fmt::Display for MemoryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gigabytes = |bytes: f64| bytes / 1e9;
        write!(f, "needs {} bytes ({:.1} GB) of memory", self.needed, gigabytes(self.needed as f64))?;
        match self.available {
            Some(free) => {
                let free_gigabytes = gigabytes(free as f64);
                write!(
                    f,
                    ", and {free} ({free_gigabytes:.1} GB) are available ({OVERRIDE} overrides this figure)"
                )
            }
            None => write!(f, ", which the system refused"),
        }
    }
}

impl std::error::Error for MemoryError {}

/// Checks that `bytes` more can be used. An allocation alone does not tell: Linux grants it, and kills the
/// process when the pages are touched.
pub fn require(bytes: u128) -> Result<(), MemoryError> {
    require_for_each(bytes, 1)
}

/// As [`require`], when each of several `processes` on this machine is about to take `bytes`. They share the
/// machine's memory and that of their cgroup, but each has a `ulimit` of its own.
pub fn require_for_each(bytes: u128, processes: usize) -> Result<(), MemoryError> {
    require_address_space(bytes)?;
    let total = bytes.saturating_mul(processes as u128);
    if total < CHECKED_FROM {
        return Ok(());
    }
    check(total, stated_room().or_else(os::machine_room))
}

/// Checks `bytes` against the `ulimit` alone, which also counts pages that are never touched.
pub fn require_address_space(bytes: u128) -> Result<(), MemoryError> {
    if bytes < CHECKED_UNDER_ULIMIT_FROM {
        return Ok(());
    }
    check(bytes, os::process_room().map(|room| room.saturating_sub(HEADROOM)))
}

fn check(needed: u128, available: Option<u64>) -> Result<(), MemoryError> {
    if needed > available.map_or(isize::MAX as u128, u128::from) {
        return Err(MemoryError { needed, available });
    }
    Ok(())
}

/// The bytes that the user says are available.
fn stated_room() -> Option<u64> {
    static WARNING: Once = Once::new();
    let text = std::env::var(OVERRIDE).ok().filter(|text| !text.is_empty())?;
    let bytes = parse_size(&text);
    if bytes.is_none() {
        WARNING.call_once(|| {
            os::warn(format_args!(
                "{OVERRIDE} is ignored: {text:?} is not a size such as 800M or 64G, nor \"unlimited\""
            ));
        });
    }
    bytes
}

/// Bytes, or K, M, G or T for powers of 1024, as Slurm and Docker write sizes.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    if text == "unlimited" {
        return Some(isize::MAX as u64);
    }
    let number = text.trim_end_matches(char::is_alphabetic);
    let shift = match &text[number.len()..] {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    let count: f64 = number.trim().parse().ok()?;
    if count >= 0.0 { Some(libm::ldexp(count, shift) as u64) } else { None }
}

/// `rows × columns` zeros, on huge pages where there are enough of them. The pages of a large vector are
/// untouched, so each lands near the thread that first writes it.
pub fn zeros<T: Pod>(rows: usize, columns: usize) -> Result<Vec<T>, MemoryError> {
    let needed = (rows as u128 * columns as u128).saturating_mul(size_of::<T>() as u128);
    require(needed)?;
    let refused = MemoryError { needed, available: None };
    let len = rows.checked_mul(columns).ok_or(refused)?;
    let mut values = bytemuck::allocation::try_zeroed_vec::<T>(len).map_err(|()| refused)?;
    os::prefer_huge_pages(bytemuck::cast_slice_mut(&mut values));
    Ok(values)
}

/// Puts `bytes` back on huge pages, which writes after a `fork` split into small ones. Returns whether it could.
pub fn restore_huge_pages(bytes: &[u8]) -> bool {
    os::collapse_to_huge_pages(bytes)
}

/// Zeroed storage that starts on a cache line, so that no vector load straddles two.
#[derive(Debug, Default)]
pub struct Buffer<T> {
    values: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Pod> Buffer<T> {
    /// Room for `rows × columns` values, allocated like [`zeros`].
    pub fn zeros(rows: usize, columns: usize) -> Result<Self, MemoryError> {
        let spare = CACHE_LINE / size_of::<T>();
        let needed = (rows as u128 * columns as u128).saturating_mul(size_of::<T>() as u128);
        let padded = rows.checked_mul(columns).and_then(|len| len.checked_add(spare));
        let padded = padded.ok_or(MemoryError { needed, available: None })?;
        Ok(Self::aligned(zeros(padded, 1)?, padded - spare))
    }

    /// The first `len` values, after growing to hold them. For scratch of bounded size: growing discards the
    /// contents, and is not checked against free memory.
    pub fn at_least(&mut self, len: usize) -> &mut [T] {
        if self.len < len {
            *self = Self::aligned(bytemuck::zeroed_vec(len + CACHE_LINE / size_of::<T>()), len);
        }
        &mut self[..len]
    }

    /// As [`at_least`](Self::at_least), for scratch whose size the user's input decides.
    pub fn reserve(&mut self, len: usize) -> Result<(), MemoryError> {
        if self.len < len {
            *self = Self::zeros(len, 1)?;
        }
        Ok(())
    }

    fn aligned(values: Vec<T>, len: usize) -> Self {
        let start = values.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Self { values, start, len }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values[self.start..][..self.len]
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[self.start..][..self.len]
    }
}

/// Scratch that is handed out in pieces, each starting on a cache line and holding whatever was there before.
#[derive(Debug)]
pub struct Arena<'a>(&'a mut [u8]);

impl<'a> Arena<'a> {
    /// Bytes that a piece of `len` values takes.
    pub const fn room<T>(len: usize) -> usize {
        (len * size_of::<T>()).next_multiple_of(CACHE_LINE)
    }

    /// The whole of `buffer`.
    pub fn new(buffer: &'a mut Buffer<u8>) -> Self {
        Self(buffer)
    }

    /// The next `len` values. Panics if there is no [`room`](Self::room) for them.
    pub fn take<T: Pod>(&mut self, len: usize) -> &'a mut [T] {
        let piece = self.0.split_off_mut(..Self::room::<T>(len)).expect("the scratch was sized for its work");
        if len == 0 { &mut [] } else { bytemuck::cast_slice_mut(&mut piece[..len * size_of::<T>()]) }
    }

    /// An arena of the next `bytes`, for another thread.
    pub fn split_off(&mut self, bytes: usize) -> Self {
        Self(self.take(bytes))
    }

    /// The next values, set to `values`.
    #[inline(always)]
    pub fn collect<T: Pod>(&mut self, values: impl ExactSizeIterator<Item = T>) -> &'a mut [T] {
        let piece = self.take(values.len());
        piece.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        piece
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn impossible_sizes_give_the_bytes_needed() {
        let error = zeros::<f64>(1 << 32, 1 << 32).unwrap_err();
        assert_eq!(error.needed, 1 << 67);
        assert!(error.to_string().contains("147573952589676412928 bytes"));
        assert!(Buffer::<f64>::zeros(usize::MAX, usize::MAX).is_err());
        assert!(Buffer::<f32>::zeros(1 << 24, 1 << 24).is_err());
    }

    #[test]
    fn sizes_are_read_as_job_scripts_write_them() {
        assert_eq!(parse_size("1000"), Some(1000));
        assert_eq!(parse_size("800M"), Some(800 << 20));
        assert_eq!(parse_size(" 1.5 GiB"), Some(3 << 29));
        assert_eq!(parse_size("Unlimited"), Some(isize::MAX as u64));
        for text in ["lots", "-1G", "4 parsecs", "G"] {
            assert_eq!(parse_size(text), None);
        }
    }

    #[test]
    fn buffers_are_zeroed_and_aligned() {
        for len in [0, 1, 17, 3_000_000] {
            let buffer = Buffer::<f32>::zeros(len, 1).unwrap();
            assert_eq!(buffer.len(), len);
            assert_eq!(buffer.as_ptr().addr() % CACHE_LINE, 0);
            assert!(buffer.iter().all(|&value| value == 0.0));
        }
    }
}
