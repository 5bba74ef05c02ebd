//! Tables on huge pages as NumPy arrays, and their files.

use std::path::PathBuf;

use halfstep_embedding::Table;
use halfstep_embedding::file::{self, Settings};
use halfstep_kernels::memory::{self, Buffer};
use numpy::ndarray::ArrayViewMut1;
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;

use super::borrow::in_use;
use super::settings::{Optimizer, Spec, to_specs};
use crate::errors::{bad_input, from_embedding, named};

/// For each table, the bytes of its weights, its rows' state and its values' state.
type Parts<'py> = Vec<Vec<Bound<'py, PyArray1<u8>>>>;

/// The base object of an array, which frees its memory.
#[pyclass(frozen, module = "halfstep._native")]
struct Memory {
    _bytes: Buffer<u8>,
}

fn to_arrays(py: Python<'_>, tables: Vec<Table>) -> PyResult<Parts<'_>> {
    let to_array = |mut bytes: Buffer<u8>| {
        let (len, first) = (bytes.len(), bytes.as_mut_ptr());
        let owner = Bound::new(py, Memory { _bytes: bytes })?.into_any();
        // SAFETY: moving a buffer leaves its bytes where they are. The array keeps `owner` alive, and nothing else
        // can reach the buffer in it.
        Ok(unsafe { PyArray1::borrow_from_array(&ArrayViewMut1::from_shape_ptr(len, first), owner) })
    };
    tables.into_iter().map(|table| table.parts.into_iter().map(to_array).collect()).collect()
}

#[pyfunction]
pub(crate) fn new_tables<'py>(py: Python<'py>, specs: Vec<Spec>, rule: &str) -> PyResult<Parts<'py>> {
    to_arrays(py, Table::zeros(&to_specs(specs)?, named("optimizer", rule)?).map_err(from_embedding)?)
}

/// The parts of a file's tables, and as JSON their shapes and their settings.
#[pyfunction]
pub(crate) fn load_tables(py: Python<'_>, path: PathBuf) -> PyResult<(Parts<'_>, String)> {
    let (tables, settings) = py.detach(|| file::load(&path)).map_err(from_embedding)?;
    let specs: Vec<_> = tables.iter().map(|table| table.spec).collect();
    Ok((to_arrays(py, tables)?, serde_json::to_string(&(specs, settings)).map_err(bad_input)?))
}

/// `module` holds the settings of the PyTorch module as JSON, unless they are its defaults.
#[pyfunction]
pub(crate) fn save_tables<'py>(
    py: Python<'py>,
    path: PathBuf,
    specs: Vec<Spec>,
    parts: Vec<[Option<Bound<'py, PyArrayDyn<u8>>>; 3]>,
    optimizer: &Optimizer,
    steps: u64,
    module: Option<&str>,
) -> PyResult<()> {
    let module = module.map(serde_json::from_str).transpose().map_err(bad_input)?;
    let settings = Settings { optimizer: optimizer.0, steps, module };
    let borrowed =
        parts.iter().flatten().map(|part| part.as_ref().map(|part| part.try_readonly()).transpose());
    let borrowed = borrowed.collect::<Result<Vec<_>, _>>().map_err(in_use)?;
    let bytes = borrowed.iter().map(|part| part.as_ref().map_or(Ok(&[][..]), |part| part.as_slice()));
    let bytes = bytes.collect::<Result<Vec<_>, _>>()?;
    let tables: Vec<_> = to_specs(specs)?
        .into_iter()
        .zip(bytes.as_chunks().0)
        .map(|(spec, &parts)| Table { spec, parts })
        .collect();
    py.detach(|| file::save(&path, &tables, &settings)).map_err(from_embedding)
}

/// Returns whether the system did it.
#[pyfunction]
pub(crate) fn restore_huge_pages(bytes: Bound<'_, PyArrayDyn<u8>>) -> PyResult<bool> {
    let borrowed = bytes.try_readonly().map_err(in_use)?;
    let values = borrowed.as_slice()?;
    Ok(bytes.py().detach(|| memory::restore_huge_pages(values)))
}
