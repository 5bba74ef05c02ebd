//! NumPy arrays as matrices and back, without copies.

use halfstep::{Complex64, Matrix, Order};
use numpy::ndarray::{Array2, ShapeBuilder};
use numpy::{IntoPyArray, PyReadonlyArrayDyn, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::bad_input;

/// A matrix in C or Fortran order, or a stack of them in C order.
#[derive(FromPyObject)]
pub(crate) enum Matrices<'py> {
    Real(PyReadonlyArrayDyn<'py, f64>),
    Complex(PyReadonlyArrayDyn<'py, Complex64>),
}

impl<'py> Matrices<'py> {
    pub(crate) fn array(&self) -> &Bound<'py, PyUntypedArray> {
        match self {
            Self::Real(array) => numpy::PyArrayMethods::as_untyped(&**array),
            Self::Complex(array) => numpy::PyArrayMethods::as_untyped(&**array),
        }
    }

    /// The only one.
    pub(crate) fn matrix(&self) -> PyResult<Matrix<'_>> {
        self.stack()?.pop().filter(|_| self.array().ndim() == 2).ok_or_else(|| bad_input("not a matrix"))
    }

    /// Borrows each.
    pub(crate) fn stack(&self) -> PyResult<Vec<Matrix<'_>>> {
        let (count, rows, columns, order) = match (self.array().shape(), self.array().is_c_contiguous()) {
            (&[count, rows, columns], true) => (count, rows, columns, Order::RowMajor),
            (&[rows, columns], true) => (1, rows, columns, Order::RowMajor),
            (&[rows, columns], false) => (1, rows, columns, Order::ColumnMajor),
            _ => return Err(bad_input("not a stack of matrices in C order")),
        };
        let each = |index: usize| {
            let own = index * rows * columns..(index + 1) * rows * columns;
            match self {
                Self::Real(array) => Matrix::new(&array.as_slice()?[own], rows, columns, order),
                Self::Complex(array) => Matrix::complex(&array.as_slice()?[own], rows, columns, order),
            }
            .map_err(bad_input)
        };
        (0..count).map(each).collect()
    }
}

pub(crate) fn to_array<'py>(py: Python<'py>, matrix: Matrix<'_>) -> PyResult<Bound<'py, PyAny>> {
    let shape = (matrix.rows(), matrix.columns()).set_f(matrix.order() == Order::ColumnMajor);
    match matrix.is_complex() {
        true => Array2::from_shape_vec(shape, matrix.into_complex_values())
            .map(|own| own.into_pyarray(py).into_any()),
        false => {
            Array2::from_shape_vec(shape, matrix.into_values()).map(|own| own.into_pyarray(py).into_any())
        }
    }
    .map_err(bad_input)
}
