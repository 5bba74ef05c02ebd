//! Large allocations that fail with a message instead of ending the process.

use std::fmt;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::system;

/// Asking the system what is free costs more than a small allocation is worth.
const CHECKED_FROM: u128 = 16 << 20;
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
            Some(free) => write!(f, ", and {free} ({:.1} GB) are available", gigabytes(free as f64)),
            None => write!(f, ", which the system refused"),
        }
    }
}

impl std::error::Error for MemoryError {}

/// Checks that `bytes` more can be used. An allocation alone does not tell: Linux grants it, and kills the
/// process when the pages are touched.
pub fn require(bytes: u128) -> Result<(), MemoryError> {
    if bytes < CHECKED_FROM {
        return Ok(());
    }
    let available = system::available_memory();
    if bytes > available.map_or(isize::MAX as u128, u128::from) {
        return Err(MemoryError { needed: bytes, available });
    }
    Ok(())
}

/// `rows × columns` zeros, on huge pages where there are enough of them. The pages of a large vector are
/// untouched, so each lands near the thread that first writes it.
pub fn zeros<T: Pod>(rows: usize, columns: usize) -> Result<Vec<T>, MemoryError> {
    let needed = (rows as u128 * columns as u128).saturating_mul(size_of::<T>() as u128);
    require(needed)?;
    let refused = MemoryError { needed, available: None };
    let len = rows.checked_mul(columns).ok_or(refused)?;
    let mut values = bytemuck::allocation::try_zeroed_vec::<T>(len).map_err(|()| refused)?;
    system::prefer_huge_pages(bytemuck::cast_slice_mut(&mut values));
    Ok(values)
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
    fn buffers_are_zeroed_and_aligned() {
        for len in [0, 1, 17, 3_000_000] {
            let buffer = Buffer::<f32>::zeros(len, 1).unwrap();
            assert_eq!(buffer.len(), len);
            assert_eq!(buffer.as_ptr().addr() % CACHE_LINE, 0);
            assert!(buffer.iter().all(|&value| value == 0.0));
        }
    }
}
