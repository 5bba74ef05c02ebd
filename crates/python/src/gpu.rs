//! The GPUs that the solver's calls have attached.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use halfstep::gpu::{self, Gpu};
use pyo3::prelude::*;

use crate::errors::from_solver;
use crate::reports::as_json;

/// By their numbers. Attaching compiles kernels, so a GPU stays attached until the process ends. The lock is only
/// taken with the GIL, so no fork finds it held.
static ATTACHED: Mutex<BTreeMap<usize, Gpu>> = Mutex::new(BTreeMap::new());

/// The adapter with this `number`. One that has been lost is attached anew.
pub(crate) fn attached(py: Python<'_>, number: usize) -> PyResult<Gpu> {
    let known = ATTACHED.lock().unwrap_or_else(PoisonError::into_inner).get(&number).cloned();
    if let Some(gpu) = known.filter(|gpu| gpu.check().is_ok()) {
        return Ok(gpu);
    }
    let gpu = py.detach(|| Gpu::attach(number)).map_err(from_gpu)?;
    ATTACHED.lock().unwrap_or_else(PoisonError::into_inner).insert(number, gpu.clone());
    Ok(gpu)
}

/// As JSON.
#[pyfunction]
pub(crate) fn gpu_adapters(py: Python<'_>) -> PyResult<String> {
    match py.detach(gpu::adapters) {
        Err(gpu::Error::NoDriver | gpu::Error::NoAdapter) => as_json(&[(); 0]),
        result => as_json(&result.map_err(from_gpu)?),
    }
}

/// The name of the kernel of the solver's update in `f16`, and its flops in a second on a matrix of order `n`.
#[pyfunction]
pub(crate) fn gpu_update_rate(
    py: Python<'_>,
    number: usize,
    n: usize,
    block: usize,
    repeats: usize,
) -> PyResult<(String, f64)> {
    let gpu = attached(py, number)?;
    let rate =
        py.detach(|| halfstep_gpu::trailing::update_rate(&gpu, n, block, repeats)).map_err(from_gpu)?;
    Ok((gpu.update_kernel().to_string(), rate))
}

fn from_gpu(error: gpu::Error) -> PyErr {
    from_solver(error.into())
}
