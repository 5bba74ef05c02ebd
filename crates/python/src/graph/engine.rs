//! Executables, and running them.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use halfstep::Matrix;
use halfstep::graph::{self, Binding, Cpu, Direction, Gpu, Model, Signature};
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use crate::arrays::Matrices;
use crate::errors::{bad_input, from_graph, named};
use crate::interrupt::interruptible;
use crate::reports::as_json;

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
    /// The array that is lent to each stream. The arrays are declared after `engine` so that they outlive it.
    lent: HashMap<String, Kept>,
    /// Arrays that are no longer lent, but from which factors were made.
    factored: Vec<Kept>,
}

/// Keeps an array alive while the engine reads it.
struct Kept {
    addresses: Range<usize>,
    _array: Py<PyAny>,
}

impl Kept {
    fn new<T>(values: &[T], array: &Bound<'_, PyAny>) -> Self {
        let Range { start, end } = values.as_ptr_range();
        Self { addresses: start.addr()..end.addr(), _array: array.clone().unbind() }
    }
}

#[pymethods]
impl Engine {
    /// With a number of `replicas`, the device is the model. `adapter` is for a GPU.
    #[new]
    #[pyo3(signature = (executable, replicas, threads, exclusive, is_gpu = false, adapter = None))]
    fn new(
        py: Python<'_>,
        executable: &Executable,
        replicas: Option<usize>,
        threads: Option<usize>,
        exclusive: bool,
        is_gpu: bool,
        adapter: Option<usize>,
    ) -> PyResult<Self> {
        let engine = py.detach(|| match replicas {
            Some(replicas) => graph::Engine::new(&executable.0, &Model::new(replicas).threads(threads)),
            None if is_gpu => graph::Engine::new(
                &executable.0,
                &Gpu::new().adapter(adapter).threads(threads).exclusive(exclusive),
            ),
            None => graph::Engine::new(&executable.0, &Cpu::new().threads(threads).exclusive(exclusive)),
        });
        Ok(Self { engine: engine.map_err(from_graph)?, lent: HashMap::new(), factored: Vec::new() })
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
        match interruptible(py, |signals| self.engine.run_observed(program, &mut bindings, signals))? {
            // The same exception as for the gradient of a table.
            Err(error @ graph::Error::Update { .. }) => Err(bad_input(error)),
            result => result.map_err(from_graph),
        }
    }

    fn lend(&mut self, name: &str, dtype: &str, array: PyReadonlyArray1<'_, u8>) -> PyResult<()> {
        // SAFETY: `keep` holds a reference to the array for as long as the engine borrows it, and a refused array is
        // not borrowed. NumPy neither frees nor moves the values of an array to which there is another reference.
        let bytes = unsafe { std::mem::transmute::<&[u8], &'static [u8]>(array.as_slice()?) };
        self.engine.lend_bytes(name, named("dtype", dtype)?, bytes).map_err(from_graph)?;
        self.keep(name, Kept::new(bytes, array.as_any()));
        Ok(())
    }

    fn lend_matrix(&mut self, name: &str, array: Matrices<'_>) -> PyResult<()> {
        // SAFETY: as in `lend`.
        let matrix = unsafe { std::mem::transmute::<Matrix<'_>, Matrix<'static>>(array.matrix()?) };
        let kept = Kept::new(matrix.values(), array.array());
        self.engine.lend_matrix(name, matrix).map_err(from_graph)?;
        self.keep(name, kept);
        Ok(())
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

    fn usage(&self) -> PyResult<String> {
        as_json(&self.engine.usage())
    }

    fn warnings(&self) -> Vec<String> {
        self.engine.warnings().to_vec()
    }
}

impl Engine {
    /// Keeps the array that has just been lent to `stream`, and lets go of those that are no longer borrowed.
    fn keep(&mut self, stream: &str, array: Kept) {
        let Some(replaced) = self.lent.insert(stream.to_owned(), array) else { return };
        if self.factored.iter().all(|kept| kept.addresses != replaced.addresses) {
            self.factored.push(replaced);
        }
        self.factored.retain(|kept| self.engine.factors_borrow(kept.addresses.clone()));
    }
}
