//! Borrows the memory of NumPy arrays, and makes sure that what is written overlaps nothing else.

use std::ops::Range;

use halfstep::embedding::Integers;
use halfstep_kernels::{MatRef, Order};
use numpy::ndarray::Dimension;
use numpy::{
    BorrowError, Element, PyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::errors::bad_input;

pub(super) enum IntegerArray<'py> {
    I32(PyReadonlyArray1<'py, i32>),
    I64(PyReadonlyArray1<'py, i64>),
}

impl<'py> IntegerArray<'py> {
    pub(super) fn new(array: &Bound<'py, PyAny>) -> PyResult<Self> {
        match array.cast::<PyArray1<i64>>() {
            Ok(array) => array.try_readonly().map(Self::I64),
            Err(_) => array.cast::<PyArray1<i32>>()?.try_readonly().map(Self::I32),
        }
        .map_err(in_use)
    }

    pub(super) fn span(&self) -> Range<usize> {
        match self {
            Self::I32(array) => span(array),
            Self::I64(array) => span(array),
        }
    }

    /// A reference that keeps the array alive.
    pub(super) fn owner(&self) -> Py<PyAny> {
        match self {
            Self::I32(array) => array.as_any().clone().unbind(),
            Self::I64(array) => array.as_any().clone().unbind(),
        }
    }

    pub(super) fn values(&self) -> PyResult<Integers<'_>> {
        Ok(match self {
            Self::I32(array) => array.as_slice()?.into(),
            Self::I64(array) => array.as_slice()?.into(),
        })
    }
}

/// NumPy's borrow flags miss arrays that reach the same memory through different owners, so this compares addresses.
pub(super) fn check_apart(mut written: Vec<Range<usize>>, read: &[Range<usize>]) -> PyResult<()> {
    let overlap = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start) < a.end.min(b.end);
    written.retain(|span| !span.is_empty());
    written.sort_by_key(|span| span.start);
    if written.windows(2).any(|pair| overlap(&pair[0], &pair[1])) {
        return Err(bad_input("a table and the optimizer's state must not overlap in memory"));
    }
    if written.iter().any(|a| read.iter().any(|b| overlap(a, b))) {
        return Err(bad_input("the gradient and the bags must not overlap a table or its state in memory"));
    }
    Ok(())
}

/// The addresses from an array's first value to the end of its last, for strides that are not negative.
pub(super) fn span<T: Element, D: Dimension>(array: &Bound<'_, PyArray<T, D>>) -> Range<usize> {
    let steps = array
        .shape()
        .iter()
        .zip(array.strides())
        .map(|(len, stride)| len.saturating_sub(1) * stride.unsigned_abs());
    let bytes = if array.is_empty() { 0 } else { steps.sum::<usize>() + size_of::<T>() };
    array.data().addr()..array.data().addr() + bytes
}

pub(super) fn in_use(error: BorrowError) -> PyErr {
    match error {
        BorrowError::NotWriteable => bad_input("a table or its state is read-only"),
        _ => bad_input("an array overlaps another argument, or another thread is updating it"),
    }
}

/// An array whose rows are contiguous, and may lie apart.
pub(super) fn strided_rows<'a>(array: &'a PyReadonlyArray2<'_, f32>) -> PyResult<MatRef<'a, f32>> {
    let (rows, columns, size) = (array.shape()[0], array.shape()[1], size_of::<f32>());
    if array.is_c_contiguous() {
        return Ok(MatRef::new(
            if array.is_empty() { &[] } else { array.as_slice()? },
            rows,
            columns,
            Order::RowMajor,
        ));
    }
    let unfit = || bad_input("the gradient's rows must be contiguous and aligned");
    let stride =
        usize::try_from(array.strides()[0]).ok().filter(|bytes| bytes % size == 0).ok_or_else(unfit)? / size;
    if !array.data().is_aligned() || columns > 1 && array.strides()[1] != size as isize {
        return Err(unfit());
    }
    if stride < columns {
        return Err(unfit());
    }
    // SAFETY: the pointer is aligned, and the rows lie `stride` apart in one allocation that lives for `'a`.
    // `check_apart` has shown that nothing to be written overlaps them.
    Ok(unsafe { MatRef::from_raw(array.data(), rows, columns, stride, Order::RowMajor) })
}
