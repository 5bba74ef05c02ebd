//! NumPy arrays as matrices and back, without copies.

use halfstep::{Matrix, Order};
use numpy::ndarray::{Array2, ShapeBuilder};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::bad_input;

/// Borrows an array in C or Fortran order.
pub(crate) fn to_matrix<'a>(array: &'a PyReadonlyArray2<'_, f64>) -> PyResult<Matrix<'a>> {
    let order = if array.is_c_contiguous() { Order::RowMajor } else { Order::ColumnMajor };
    Matrix::new(array.as_slice()?, array.shape()[0], array.shape()[1], order).map_err(bad_input)
}

pub(crate) fn to_array<'py>(py: Python<'py>, matrix: Matrix<'_>) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let shape = (matrix.rows(), matrix.columns()).set_f(matrix.order() == Order::ColumnMajor);
    Ok(Array2::from_shape_vec(shape, matrix.into_values()).map_err(bad_input)?.into_pyarray(py))
}
