//! The callers' column-major arrays as views.

use halfstep_kernels::{MatMut, MatRef, Order, Wide};

/// An array as the caller describes it.
#[derive(Clone, Copy)]
pub(crate) struct Array<W> {
    first: *mut W,
    rows: usize,
    columns: usize,
    stride: usize,
}

impl<W: Wide> Array<W> {
    /// `None` if the leading dimension is too small, or an array with entries is null, misaligned or impossibly large.
    pub(crate) fn new(first: *const W, rows: usize, columns: usize, stride: i64) -> Option<Self> {
        let stride = usize::try_from(stride).ok().filter(|&stride| stride >= rows.max(1))?;
        if rows == 0 || columns == 0 {
            return Some(Self { first: std::ptr::dangling_mut(), rows, columns, stride: rows });
        }
        let bytes = stride.checked_mul(columns)?.checked_mul(size_of::<W>())?;
        (!first.is_null() && first.is_aligned() && isize::try_from(bytes).is_ok()).then_some(Self {
            first: first.cast_mut(),
            rows,
            columns,
            stride,
        })
    }

    /// The last column need not have room for the whole leading dimension.
    fn len(self) -> usize {
        self.columns.checked_sub(1).map_or(0, |others| others * self.stride + self.rows)
    }

    /// # Safety
    /// The array is as described, and nothing changes it while the view lives.
    pub(crate) unsafe fn view<'a>(self) -> MatRef<'a, W> {
        // SAFETY: `new` checked the pointer and the size, and the caller vouches for the rest.
        let values = unsafe { std::slice::from_raw_parts(self.first, self.len()) };
        MatRef::with_stride(values, self.rows, self.columns, self.stride, Order::ColumnMajor)
            .expect("checked")
    }

    /// # Safety
    /// The array is as described and writable, and nothing else uses it while the view lives.
    pub(crate) unsafe fn view_mut<'a>(self) -> MatMut<'a, W> {
        // SAFETY: as in `view`.
        let values = unsafe { std::slice::from_raw_parts_mut(self.first, self.len()) };
        MatMut::with_stride(values, self.rows, self.columns, self.stride, Order::ColumnMajor)
            .expect("checked")
    }
}
