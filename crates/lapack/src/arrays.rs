//! The callers' arrays as views. A view reaches only the entries, since the gaps may belong to another array.

use halfstep_kernels::{MatMut, MatRef, Order, Wide};

/// What is wrong with the description of an array.
#[derive(Clone, Copy)]
pub(crate) enum Flaw {
    /// An array with entries is null, misaligned or impossibly large.
    Pointer,
    /// The leading dimension is too small.
    Stride,
}

/// An array as the caller describes it.
#[derive(Clone, Copy)]
pub(crate) struct Array<W> {
    first: *mut W,
    rows: usize,
    columns: usize,
    stride: usize,
    order: Order,
}

impl<W: Wide> Array<W> {
    /// Checks the description as far as that can be done.
    pub(crate) fn new(
        first: *const W,
        rows: usize,
        columns: usize,
        stride: i64,
        order: Order,
    ) -> Result<Self, Flaw> {
        // LAPACK wants a leading dimension of at least 1, while LAPACKE allows 0 for empty rows.
        let (lines, least_stride) = match order {
            Order::ColumnMajor => (columns, rows.max(1)),
            Order::RowMajor => (rows, columns),
        };
        let stride = usize::try_from(stride).map_err(|_| Flaw::Stride)?;
        if stride < least_stride {
            return Err(Flaw::Stride);
        }
        if rows == 0 || columns == 0 {
            // Without entries the layout means nothing, and the caller's pointer may be null.
            let first = std::ptr::dangling_mut();
            return Ok(Self { first, rows, columns, stride: rows, order: Order::ColumnMajor });
        }
        let bytes = stride.saturating_mul(lines).saturating_mul(size_of::<W>());
        if first.is_null() || !first.is_aligned() || isize::try_from(bytes).is_err() {
            return Err(Flaw::Pointer);
        }
        Ok(Self { first: first.cast_mut(), rows, columns, stride, order })
    }

    /// # Safety
    /// The array is as described, and nothing changes its entries while the view lives.
    pub(crate) unsafe fn view<'a>(self) -> MatRef<'a, W> {
        // SAFETY: `new` checked the pointer and the stride, and the caller vouches for the rest.
        unsafe { MatRef::from_raw(self.first, self.rows, self.columns, self.stride, self.order) }
    }

    /// # Safety
    /// The array is as described and writable, and nothing else uses its entries while the view lives.
    pub(crate) unsafe fn view_mut<'a>(self) -> MatMut<'a, W> {
        // SAFETY: as in `view`.
        unsafe { MatMut::from_raw(self.first, self.rows, self.columns, self.stride, self.order) }
    }
}
