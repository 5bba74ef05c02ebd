//! NumPy arrays as matrices and back, without copies.

use halfstep::{Complex64, Matrix, Order, Stack};
use numpy::ndarray::{Array2, ArrayD, ShapeBuilder};
use numpy::{
    IntoPyArray, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::errors::bad_input;

/// A vector, a matrix in C or Fortran order, or a stack of matrices in C order.
pub(crate) enum Matrices<'py> {
    Real(PyReadonlyArrayDyn<'py, f64>),
    Complex(PyReadonlyArrayDyn<'py, Complex64>),
}

// Not derived, since that would make an exception for each variant that does not fit.
impl<'py> FromPyObject<'_, 'py> for Matrices<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = object.cast::<PyArrayDyn<f64>>() {
            return Ok(Self::Real(array.try_readonly()?));
        }
        Ok(Self::Complex(object.cast::<PyArrayDyn<Complex64>>()?.try_readonly()?))
    }
}

impl<'py> Matrices<'py> {
    pub(crate) fn array(&self) -> &Bound<'py, PyUntypedArray> {
        match self {
            Self::Real(array) => PyArrayMethods::as_untyped(&**array),
            Self::Complex(array) => PyArrayMethods::as_untyped(&**array),
        }
    }

    pub(crate) fn matrix(&self) -> PyResult<Matrix<'_>> {
        let &[rows, columns] = self.array().shape() else {
            return Err(bad_input("not a matrix"));
        };
        self.in_shape(rows, columns)
    }

    /// The matrix, or the vector as one column.
    pub(crate) fn columns(&self) -> PyResult<Matrix<'_>> {
        match *self.array().shape() {
            [rows] => self.in_shape(rows, 1),
            _ => self.matrix(),
        }
    }

    pub(crate) fn stack(&self) -> PyResult<Stack<'_>> {
        let (&[count, rows, columns], true) = (self.array().shape(), self.array().is_c_contiguous()) else {
            return Err(bad_input("not a stack of matrices in C order"));
        };
        let stack = match self {
            Self::Real(array) => Stack::new(array.as_slice()?, count, rows, columns, Order::RowMajor),
            Self::Complex(array) => Stack::complex(array.as_slice()?, count, rows, columns, Order::RowMajor),
        };
        stack.map_err(bad_input)
    }

    fn in_shape(&self, rows: usize, columns: usize) -> PyResult<Matrix<'_>> {
        let order = if self.array().is_c_contiguous() { Order::RowMajor } else { Order::ColumnMajor };
        let matrix = match self {
            Self::Real(array) => Matrix::new(array.as_slice()?, rows, columns, order),
            Self::Complex(array) => Matrix::complex(array.as_slice()?, rows, columns, order),
        };
        matrix.map_err(bad_input)
    }
}

/// An array of NaN in the shape of `b`.
pub(crate) fn nan_array<'py>(b: &Matrices<'py>, is_complex: bool) -> Bound<'py, PyAny> {
    let py = b.array().py();
    let shape = b.array().shape();
    if is_complex {
        ArrayD::from_elem(shape, Complex64::new(f64::NAN, f64::NAN)).into_pyarray(py).into_any()
    } else {
        ArrayD::from_elem(shape, f64::NAN).into_pyarray(py).into_any()
    }
}

/// The entries of all the matrices, as one vector.
pub(crate) fn stack_to_array<'py>(py: Python<'py>, stack: Stack<'_>) -> Bound<'py, PyAny> {
    if stack.is_complex() {
        stack.into_complex_values().into_pyarray(py).into_any()
    } else {
        stack.into_values().into_pyarray(py).into_any()
    }
}

/// A vector if `b` is one, and else a matrix.
pub(crate) fn to_array_like<'py>(b: &Matrices<'py>, matrix: Matrix<'_>) -> PyResult<Bound<'py, PyAny>> {
    let py = b.array().py();
    match (b.array().ndim(), matrix.is_complex()) {
        (1, true) => Ok(matrix.into_complex_values().into_pyarray(py).into_any()),
        (1, false) => Ok(matrix.into_values().into_pyarray(py).into_any()),
        _ => to_array(py, matrix),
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
