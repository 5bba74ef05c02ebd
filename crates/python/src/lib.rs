//! `halfstep._native`. The package's Python code converts the arguments; this side gets arrays of the right types.

mod arrays;
mod clicks;
mod command;
mod data;
mod embedding;
mod errors;
mod factorization;
mod files;
mod gpu;
mod graph;
mod interrupt;
mod reports;
mod solver;
mod threads;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::clicks::{Model, train};
    #[pymodule_export]
    use crate::command::run_command;
    #[pymodule_export]
    use crate::data::Data;
    #[pymodule_export]
    use crate::embedding::{
        Batch, OpenMp, Optimizer, load_tables, new_tables, restore_huge_pages, save_tables,
    };
    #[pymodule_export]
    use crate::factorization::Factorization;
    #[pymodule_export]
    use crate::files::read_matrix;
    #[pymodule_export]
    use crate::gpu::{gpu_adapters, gpu_update_rate};
    #[pymodule_export]
    use crate::graph::{Engine, Executable, Factors, Graph, Program, Step, Tensor};
    #[pymodule_export]
    use crate::solver::Solver;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
