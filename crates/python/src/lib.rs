//! `halfstep._native`. The package's Python code converts the arguments; this side gets clean `float64` arrays.

mod arrays;
mod errors;
mod files;
mod interrupt;
mod solver;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::files::read_matrix;
    #[pymodule_export]
    use crate::solver::{Factorization, Solver};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
