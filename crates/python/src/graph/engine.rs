//! Executables, and running them.

use std::ops::Range;
use std::path::PathBuf;

use halfstep::Matrix;
use halfstep::graph::{self, Binding, Cpu, Direction, Model, Signature};
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use crate::arrays::Matrices;
use crate::errors::{bad_input, from_graph, named};
use crate::interrupt::interruptible;
use crate::solver::as_json;

/// Type, shape, and whether there is one for each replica.
type Stream = (String, Vec<usize>, bool);

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Executable(pub(super) graph::Executable);

#[pymethods]
impl Executable {
    #[new]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| graph::Executable::load(path)).map(Self).map_err(from_graph)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(from_graph)
    }

    fn describe(&self) -> String {
        self.0.describe().to_string()
    }

    fn dot(&self) -> String {
        self.0.dot()
    }

    fn input(&self, name: &str) -> PyResult<Stream> {
        self.0.stream(name, Direction::Input).map(stream).map_err(from_graph)
    }

    /// The output streams of a program, each with its name and the number of steps that write it.
    fn outputs(&self, program: &str) -> PyResult<Vec<(String, Stream, u64)>> {
        let outputs = self
            .0
            .transfers(program)
            .map_err(from_graph)?
            .into_iter()
            .filter(|(own, _)| own.direction == Direction::Output);
        Ok(outputs.map(|(own, steps)| (own.name.clone(), stream(own), steps)).collect())
    }

    fn variable(&self, name: &str) -> PyResult<(String, Vec<usize>)> {
        self.0.variable(name).map(|(dtype, shape)| (dtype.to_string(), shape.into())).map_err(from_graph)
    }
}

fn stream(signature: &Signature) -> Stream {
    (signature.dtype.to_string(), signature.shape.clone(), signature.per_replica)
}

#[pyclass(module = "halfstep._native")]
pub(crate) struct Engine {
    engine: graph::Engine<'static>,
    /// The arrays that `engine` borrows, with their addresses. Declared last so that they are dropped last.
    lent: Vec<(Range<usize>, Py<PyAny>)>,
}

#[pymethods]
impl Engine {
    /// With a number of `replicas`, the device is the model.
    #[new]
    fn new(
        py: Python<'_>,
        executable: &Executable,
        replicas: Option<usize>,
        threads: Option<usize>,
        exclusive: bool,
    ) -> PyResult<Self> {
        let engine = py.detach(|| match replicas {
            Some(replicas) => graph::Engine::new(&executable.0, &Model::new(replicas).threads(threads)),
            None => graph::Engine::new(&executable.0, &Cpu::new().threads(threads).exclusive(exclusive)),
        });
        Ok(Self { engine: engine.map_err(from_graph)?, lent: Vec::new() })
    }

    /// Each array comes after the names of its stream and its type.
    fn run<'py>(
        &mut self,
        py: Python<'py>,
        program: &str,
        inputs: Vec<(String, String, PyReadonlyArray1<'py, u8>)>,
        mut outputs: Vec<(String, String, PyReadwriteArray1<'py, u8>)>,
    ) -> PyResult<()> {
        let inputs = inputs.iter().map(|(name, dtype, bytes)| {
            Ok(Binding::input_bytes(name, named("dtype", dtype)?, bytes.as_slice()?))
        });
        let outputs = outputs.iter_mut().map(|(name, dtype, bytes)| {
            Ok(Binding::output_bytes(name, named("dtype", dtype)?, bytes.as_slice_mut()?))
        });
        let mut bindings = inputs.chain(outputs).collect::<PyResult<Vec<_>>>()?;
        interruptible(py, |signals| self.engine.run_observed(program, &mut bindings, signals))?
            .map_err(from_graph)
    }

    fn lend(&mut self, name: &str, dtype: &str, array: PyReadonlyArray1<'_, u8>) -> PyResult<()> {
        // SAFETY: `keep` holds a reference to the array for as long as the engine borrows it. NumPy neither frees
        // nor moves the values of an array to which there is another reference.
        let bytes = unsafe { std::mem::transmute::<&[u8], &'static [u8]>(array.as_slice()?) };
        self.keep(bytes, array.as_any());
        self.engine.lend_bytes(name, named("dtype", dtype)?, bytes).map_err(from_graph)
    }

    fn lend_matrix(&mut self, name: &str, array: Matrices<'_>) -> PyResult<()> {
        // SAFETY: as in `lend`.
        let matrix = unsafe { std::mem::transmute::<Matrix<'_>, Matrix<'static>>(array.matrix()?) };
        self.keep(matrix.values(), array.array());
        self.engine.lend_matrix(name, matrix).map_err(from_graph)
    }

    fn get(&self, name: &str, dtype: &str, mut array: PyReadwriteArray1<'_, u8>) -> PyResult<()> {
        self.engine.get_bytes(name, named("dtype", dtype)?, array.as_slice_mut()?).map_err(from_graph)
    }

    fn set(&mut self, name: &str, dtype: &str, array: PyReadonlyArray1<'_, u8>) -> PyResult<()> {
        self.engine
            .set_bytes(name, named("dtype", dtype)?, array.as_slice().map_err(bad_input)?)
            .map_err(from_graph)
    }

    fn report(&self, name: &str) -> PyResult<String> {
        as_json(self.engine.report(name).map_err(from_graph)?)
    }

    fn warnings(&self) -> Vec<String> {
        self.engine.reports().flat_map(|report| report.warnings.clone()).collect()
    }
}

impl Engine {
    /// Keeps `array` alive, and lets go of those that are no longer borrowed.
    fn keep<T>(&mut self, values: &[T], array: &Bound<'_, PyAny>) {
        self.lent.retain(|(addresses, _)| self.engine.borrows(addresses.clone()));
        let Range { start, end } = values.as_ptr_range();
        if !self.lent.iter().any(|(addresses, _)| *addresses == (start.addr()..end.addr())) {
            self.lent.push((start.addr()..end.addr(), array.clone().unbind()));
        }
    }
}
