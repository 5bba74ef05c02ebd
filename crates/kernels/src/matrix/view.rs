//! Borrowed views of matrices. The raw pointers stay in this file.

use std::any::TypeId;
use std::marker::PhantomData;
use std::ops::{Bound, Index, IndexMut, Range, RangeBounds};

use crate::Scalar;

/// Which entries of a matrix are neighbours in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Each row is contiguous, as in C.
    RowMajor,
    /// Each column is contiguous, as in Fortran.
    ColumnMajor,
}

impl Order {
    /// The row and column of the value at `index` in a matrix without gaps.
    pub fn entry(self, index: usize, rows: usize, columns: usize) -> (usize, usize) {
        match self {
            Self::RowMajor => (index / columns, index % columns),
            Self::ColumnMajor => (index % rows, index / rows),
        }
    }

    #[inline(always)]
    pub(crate) fn other(self) -> Self {
        if self == Self::RowMajor { Self::ColumnMajor } else { Self::RowMajor }
    }
}

/// Contiguous lines (rows or columns, by `order`) that lie `stride` apart and do not overlap.
#[derive(Clone, Copy, Debug)]
struct Shape {
    rows: usize,
    columns: usize,
    stride: usize,
    order: Order,
}

impl Shape {
    fn new(len: usize, rows: usize, columns: usize, stride: usize, order: Order) -> Option<Self> {
        let shape = Self { rows, columns, stride, order };
        let (lines, line_len) = shape.lines();
        let span = if lines == 0 { 0 } else { (lines - 1).checked_mul(stride)?.checked_add(line_len)? };
        (stride >= line_len && span <= len).then_some(shape)
    }

    /// The number of lines, and the length of each.
    #[inline(always)]
    fn lines(self) -> (usize, usize) {
        match self.order {
            Order::RowMajor => (self.rows, self.columns),
            Order::ColumnMajor => (self.columns, self.rows),
        }
    }

    #[inline(always)]
    fn offset(self, row: usize, column: usize) -> usize {
        match self.order {
            Order::RowMajor => row * self.stride + column,
            Order::ColumnMajor => column * self.stride + row,
        }
    }

    #[inline(always)]
    fn checked_offset(self, (row, column): (usize, usize)) -> usize {
        assert!(row < self.rows && column < self.columns, "entry outside the matrix");
        self.offset(row, column)
    }

    #[inline(always)]
    fn part(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> (usize, Self) {
        let rows = within(rows, self.rows);
        let columns = within(columns, self.columns);
        (self.offset(rows.start, columns.start), Self { rows: rows.len(), columns: columns.len(), ..self })
    }

    #[inline(always)]
    fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, order: self.order.other(), ..self }
    }

    /// The same memory, with each entry as so many `parts` along its line.
    #[inline(always)]
    fn in_parts(self, parts: usize) -> Self {
        let stride = self.stride * parts;
        match self.order {
            Order::RowMajor => Self { columns: self.columns * parts, stride, ..self },
            Order::ColumnMajor => Self { rows: self.rows * parts, stride, ..self },
        }
    }
}

#[inline(always)]
fn within(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end + 1,
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    assert!(start <= end && end <= len, "range outside the matrix");
    start..end
}

/// A matrix that can be read.
#[derive(Debug)]
pub struct MatRef<'a, T> {
    /// Aligned and not null. With `shape`, it reaches only entries that are borrowed for `'a`.
    first: *const T,
    shape: Shape,
    borrow: PhantomData<&'a [T]>,
}

/// A matrix that can be changed.
#[derive(Debug)]
pub struct MatMut<'a, T> {
    /// As in [`MatRef`], and no other view reaches the same entries.
    first: *mut T,
    shape: Shape,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: the view allows what a `&[T]` allows.
unsafe impl<T: Sync> Send for MatRef<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for MatRef<'_, T> {}
// SAFETY: the view allows what a `&mut [T]` allows.
unsafe impl<T: Send> Send for MatMut<'_, T> {}

impl<T> Clone for MatRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for MatRef<'_, T> {}

impl<'a, T> MatRef<'a, T> {
    /// Views `values` as a matrix without gaps. Panics if they are too few.
    #[inline]
    pub fn new(values: &'a [T], rows: usize, columns: usize, order: Order) -> Self {
        let stride = if order == Order::RowMajor { columns } else { rows };
        Self::with_stride(values, rows, columns, stride, order).expect("too few values")
    }

    /// Views lines that start `stride` values apart, unless they would overlap or run past `values`.
    #[inline]
    pub fn with_stride(
        values: &'a [T],
        rows: usize,
        columns: usize,
        stride: usize,
        order: Order,
    ) -> Option<Self> {
        let shape = Shape::new(values.len(), rows, columns, stride, order)?;
        Some(Self { first: values.as_ptr(), shape, borrow: PhantomData })
    }

    /// Views lines that start `stride` values apart from `first` on, and borrows none of the gaps between them.
    ///
    /// # Safety
    /// `first` is aligned and not null, and `stride` is at least the length of a line. The entries lie in one
    /// allocation, and nothing changes them for `'a`.
    pub unsafe fn from_raw(
        first: *const T,
        rows: usize,
        columns: usize,
        stride: usize,
        order: Order,
    ) -> Self {
        Self { first, shape: Shape { rows, columns, stride, order }, borrow: PhantomData }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(self) -> usize {
        self.shape.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn columns(self) -> usize {
        self.shape.columns
    }

    /// Whether rows or columns are contiguous.
    #[inline(always)]
    pub fn order(self) -> Order {
        self.shape.order
    }

    /// The transpose, without moving anything.
    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { shape: self.shape.transposed(), ..self }
    }

    /// A submatrix.
    #[inline(always)]
    pub fn part(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> Self {
        let (offset, shape) = self.shape.part(rows, columns);
        Self { first: self.first.wrapping_add(offset), shape, borrow: PhantomData }
    }

    /// A row of a row-major matrix, or a column of a column-major one.
    #[inline(always)]
    pub fn line(self, index: usize) -> &'a [T] {
        let (lines, len) = self.shape.lines();
        assert!(index < lines, "line outside the matrix");
        // SAFETY: the line exists, so its entries are borrowed for `'a`.
        unsafe { std::slice::from_raw_parts(self.first.wrapping_add(index * self.shape.stride), len) }
    }

    /// All entries as one slice, if there are no gaps between the lines.
    pub fn without_gaps(self) -> Option<&'a [T]> {
        let (lines, len) = self.shape.lines();
        // SAFETY: the lines follow one another, so every entry in the range is borrowed for `'a`.
        (lines <= 1 || self.shape.stride == len)
            .then(|| unsafe { std::slice::from_raw_parts(self.first, lines * len) })
    }

    /// Every [`line`](Self::line), in order.
    #[inline(always)]
    pub fn lines(self) -> impl Iterator<Item = &'a [T]> {
        (0..self.shape.lines().0).map(move |index| self.line(index))
    }

    /// The first entry, and the distance between lines.
    #[inline(always)]
    pub(crate) fn raw(self) -> (*const T, usize) {
        (self.first, self.shape.stride)
    }
}

impl<'a, T> MatMut<'a, T> {
    /// Views `values` as a matrix without gaps. Panics if they are too few.
    #[inline]
    pub fn new(values: &'a mut [T], rows: usize, columns: usize, order: Order) -> Self {
        let MatRef { shape, .. } = MatRef::new(values, rows, columns, order);
        Self { first: values.as_mut_ptr(), shape, borrow: PhantomData }
    }

    /// As [`MatRef::with_stride`].
    pub fn with_stride(
        values: &'a mut [T],
        rows: usize,
        columns: usize,
        stride: usize,
        order: Order,
    ) -> Option<Self> {
        let shape = Shape::new(values.len(), rows, columns, stride, order)?;
        Some(Self { first: values.as_mut_ptr(), shape, borrow: PhantomData })
    }

    /// As [`MatRef::from_raw`].
    ///
    /// # Safety
    /// As there. The entries are also writable, and nothing else reads them for `'a`.
    pub unsafe fn from_raw(first: *mut T, rows: usize, columns: usize, stride: usize, order: Order) -> Self {
        Self { first, shape: Shape { rows, columns, stride, order }, borrow: PhantomData }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.shape.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.shape.columns
    }

    /// Whether rows or columns are contiguous.
    #[inline(always)]
    pub fn order(&self) -> Order {
        self.shape.order
    }

    /// The same entries, for reading.
    #[inline(always)]
    pub fn view(&self) -> MatRef<'_, T> {
        MatRef { first: self.first, shape: self.shape, borrow: PhantomData }
    }

    /// The same entries for a shorter time, to pass to a call that consumes its view.
    #[inline(always)]
    pub fn reborrow(&mut self) -> MatMut<'_, T> {
        MatMut { first: self.first, shape: self.shape, borrow: PhantomData }
    }

    /// A second view of the same entries.
    ///
    /// # Safety
    /// While both views exist, no entry is used through both.
    #[inline(always)]
    pub(super) unsafe fn alias(&self) -> Self {
        Self { first: self.first, shape: self.shape, borrow: PhantomData }
    }

    /// The transpose, without moving anything.
    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { shape: self.shape.transposed(), ..self }
    }

    /// A submatrix.
    #[inline(always)]
    pub fn part(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> Self {
        let (offset, shape) = self.shape.part(rows, columns);
        Self { first: self.first.wrapping_add(offset), shape, borrow: PhantomData }
    }

    /// The rows before `at`, and the others.
    #[inline(always)]
    pub fn split_rows(self, at: usize) -> (Self, Self) {
        // SAFETY: the two views are cut down at once to parts that share no entry.
        let twin = unsafe { self.alias() };
        (self.part(..at, ..), twin.part(at.., ..))
    }

    /// The columns before `at`, and the others.
    #[inline(always)]
    pub fn split_columns(self, at: usize) -> (Self, Self) {
        let (left, right) = self.transposed().split_rows(at);
        (left.transposed(), right.transposed())
    }

    /// Consecutive pieces of at most `size` rows, each with the rows that it covers.
    pub fn row_chunks(self, size: usize) -> impl Iterator<Item = (Range<usize>, Self)> {
        let rows = self.rows();
        let mut rest = Some(self);
        (0..rows).step_by(size).map_while(move |start| {
            let end = rows.min(start + size);
            let (chunk, below) = rest.take()?.split_rows(end - start);
            rest = Some(below);
            Some((start..end, chunk))
        })
    }

    /// Consecutive pieces of at most `size` columns, each with the columns that it covers.
    pub fn column_chunks(self, size: usize) -> impl Iterator<Item = (Range<usize>, Self)> {
        self.transposed().row_chunks(size).map(|(columns, chunk)| (columns, chunk.transposed()))
    }

    /// A row of a row-major matrix, or a column of a column-major one.
    #[inline(always)]
    pub fn line(&mut self, index: usize) -> &mut [T] {
        let len = self.view().line(index).len();
        // SAFETY: the line exists, and `self` stays borrowed while the slice lives.
        unsafe { std::slice::from_raw_parts_mut(self.first.wrapping_add(index * self.shape.stride), len) }
    }

    /// Exchanges two rows.
    #[inline]
    pub fn swap_rows(&mut self, a: usize, b: usize) {
        if a == b {
            return;
        }
        let low = a.min(b);
        let high = a.max(b);
        let (mut above, mut below) = self.reborrow().split_rows(high);
        if above.order() == Order::RowMajor {
            return above.line(low).swap_with_slice(below.line(0));
        }
        assert!(below.rows() > 0, "row outside the matrix");
        for column in 0..above.columns() {
            let start = column * above.shape.stride;
            // SAFETY: both rows and the column exist, and the two views share no entry.
            unsafe { std::ptr::swap(above.first.add(start + low), below.first.add(start)) };
        }
    }

    /// The first entry, and the distance between lines.
    #[inline(always)]
    pub(crate) fn raw(&mut self) -> (*mut T, usize) {
        (self.first, self.shape.stride)
    }
}

impl<'a, T: Scalar> MatRef<'a, T> {
    /// The same view under the name `U`, which must be that of `T`.
    ///
    /// Generic code calls functions for one type through this. Those are compiled once, in this crate, where a generic
    /// function is compiled again by every crate that uses it.
    #[inline(always)]
    pub(crate) fn with_type<U: Scalar>(self) -> MatRef<'a, U> {
        assert!(TypeId::of::<T>() == TypeId::of::<U>());
        MatRef { first: self.first.cast(), shape: self.shape, borrow: PhantomData }
    }

    /// The same memory as real numbers. Complex lines become twice as long.
    #[inline(always)]
    pub(crate) fn in_parts(self) -> MatRef<'a, T::Real> {
        MatRef { first: self.first.cast(), shape: self.shape.in_parts(T::PARTS), borrow: PhantomData }
    }
}

impl<'a, T: Scalar> MatMut<'a, T> {
    /// As [`MatRef::with_type`].
    #[inline(always)]
    pub(crate) fn with_type<U: Scalar>(self) -> MatMut<'a, U> {
        assert!(TypeId::of::<T>() == TypeId::of::<U>());
        MatMut { first: self.first.cast(), shape: self.shape, borrow: PhantomData }
    }

    /// As [`MatRef::in_parts`].
    #[inline(always)]
    pub(crate) fn in_parts(self) -> MatMut<'a, T::Real> {
        MatMut { first: self.first.cast(), shape: self.shape.in_parts(T::PARTS), borrow: PhantomData }
    }
}

impl<T> Index<(usize, usize)> for MatRef<'_, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, entry: (usize, usize)) -> &T {
        // SAFETY: the offset was checked against the shape.
        unsafe { &*self.first.add(self.shape.checked_offset(entry)) }
    }
}

impl<T> Index<(usize, usize)> for MatMut<'_, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, entry: (usize, usize)) -> &T {
        // SAFETY: the offset was checked against the shape.
        unsafe { &*self.first.add(self.shape.checked_offset(entry)) }
    }
}

impl<T> IndexMut<(usize, usize)> for MatMut<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, entry: (usize, usize)) -> &mut T {
        // SAFETY: the offset was checked against the shape, and the borrow is exclusive.
        unsafe { &mut *self.first.add(self.shape.checked_offset(entry)) }
    }
}
