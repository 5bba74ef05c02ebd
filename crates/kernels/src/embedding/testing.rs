//! What the tests of both kernels share.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use super::{BagSlice, Format, RowsMut};

pub(super) const FORMATS: [Format; 3] = [Format::F32, Format::F16, Format::Bf16];
pub(super) const ROWS: usize = 6;
pub(super) const ROWS_OF_ENTRIES: [u32; 10] = [9, 5, 0, 5, 5, 2, 1, 5, 3, 99];
/// Duplicates within a bag and across bags, empty bags, the last row, and entries that are in no bag.
pub(super) const BAGS: BagSlice<'static> = BagSlice { rows: &ROWS_OF_ENTRIES, bounds: &[1, 1, 5, 6, 6, 9] };

/// Every length of tail, and the sizes at which the generators change their method.
pub(super) fn dims() -> impl Iterator<Item = usize> {
    (1..=33).chain([64, 100, 104, 105, 128, 129, 209, 256, 257, 512, 531, 1030])
}

/// Values of either sign, from about 10⁻⁷ to 10.
pub(super) fn noise(len: usize, seed: usize) -> Vec<f32> {
    (0..len)
        .map(|i| ((i * 7 + seed * 1000) as f32).sin() * 10f32.powi(((i * 5 + seed) % 9) as i32 - 7))
        .collect()
}

/// Bytes that end at a page which cannot be touched, so that a kernel that runs past them crashes its test.
pub(super) struct Guarded {
    pages: MmapMut,
    bytes: std::ops::Range<usize>,
}

impl Guarded {
    pub(super) fn new(content: &[u8]) -> Self {
        const PAGE: usize = 64 << 10;
        let end = content.len().next_multiple_of(PAGE);
        let mut pages = MmapMut::map_anon(end + PAGE).unwrap();
        pages[end - content.len()..end].copy_from_slice(content);
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        // SAFETY: the page belongs to this mapping, and `deref` never reaches it.
        assert_eq!(unsafe { libc::mprotect(pages[end..].as_mut_ptr().cast(), PAGE, libc::PROT_NONE) }, 0);
        Self { pages, bytes: end - content.len()..end }
    }

    pub(super) fn table(format: Format, dim: usize) -> Self {
        let mut table = Self::new(&vec![0; ROWS * dim * format.bytes()]);
        let values = noise(ROWS * dim, 2);
        RowsMut::new(&mut table, format, dim).unwrap().fill_with(|row, column| values[row * dim + column]);
        table
    }
}

impl Deref for Guarded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.pages[self.bytes.clone()]
    }
}

impl DerefMut for Guarded {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.pages[self.bytes.clone()]
    }
}
