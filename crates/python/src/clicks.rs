//! Click models. Options and reports cross as JSON, so that their fields are those of the command line.

use std::cell::{OnceCell, RefCell};
use std::ffi::CString;
use std::path::PathBuf;

use halfstep::clicks::{self, Embeddings, Error, InputOptions, Options, Watcher};
use halfstep::graph::{Cpu, Gpu};
use halfstep::{ErrorKind, Observer};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::exceptions::{PyRuntimeError, PyRuntimeWarning};
use pyo3::prelude::*;

use crate::data::Data;
use crate::errors::{LinAlgError, bad_input, from_embedding, from_graph, from_reader};
use crate::interrupt::{Signals, interruptible};

/// The report, and the notes.
type Told = (String, Vec<String>);

/// `gpu` is the number of an adapter.
#[pyfunction]
pub(crate) fn train(
    py: Python<'_>,
    data: &Data,
    output: PathBuf,
    options: &str,
    valid: Option<&Data>,
    gpu: Option<usize>,
) -> PyResult<Told> {
    let mut options: Options = serde_json::from_str(options).map_err(bad_input)?;
    options.valid_data = valid.map(|valid| valid.0.clone());
    let data = data.0.clone();
    let threads = options.threads;
    let (report, notes) = watched(py, |watcher| match gpu {
        Some(_) => {
            clicks::train_data(Gpu::new().adapter(gpu).threads(threads), data, &output, &options, watcher)
        }
        None => clicks::train_data(Cpu::new().threads(threads), data, &output, &options, watcher),
    })?;
    Ok((serde_json::to_string(&report).map_err(bad_input)?, notes))
}

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Model(clicks::Model);

#[pymethods]
impl Model {
    #[new]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| clicks::Model::load(path)).map(Self).map_err(from_clicks)
    }

    fn describe(&self) -> String {
        self.0.describe().to_string()
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        data: &Data,
        options: &str,
        threads: Option<usize>,
        gpu: Option<usize>,
        wants_report: bool,
    ) -> PyResult<(Bound<'py, PyArray1<f32>>, Told)> {
        let options: InputOptions = serde_json::from_str(options).map_err(bad_input)?;
        let ((scores, report), notes) = watched(py, |watcher| match gpu {
            Some(_) => {
                self.0.predict_with(Gpu::new().adapter(gpu).threads(threads), &data.0, &options, watcher)
            }
            None => self.0.score(&data.0, &options, threads, watcher),
        })?;
        let fields =
            if wants_report { serde_json::to_string(&report).map_err(bad_input)? } else { String::new() };
        Ok((scores.into_pyarray(py), (fields, notes)))
    }

    fn embeddings<'py>(
        &self,
        py: Python<'py>,
        column: &str,
    ) -> PyResult<(Vec<String>, Bound<'py, PyArray2<f32>>)> {
        let Embeddings { names, vectors, dim, .. } = self.0.embeddings(column).map_err(from_clicks)?;
        let vectors = vectors.into_pyarray(py).reshape([names.len(), dim])?;
        Ok((names, vectors))
    }

    /// The name and the type of each input.
    fn export_onnx(&self, py: Python<'_>, path: PathBuf) -> PyResult<Vec<(String, &'static str)>> {
        let inputs = py.detach(|| self.0.export_onnx(path)).map_err(from_clicks)?;
        Ok(inputs.into_iter().map(|input| (input.name, input.dtype)).collect())
    }
}

/// Keeps notes for the end of the call, and issues warnings at once.
struct Listener<'a> {
    signals: &'a Signals,
    notes: RefCell<Vec<String>>,
    /// A warning that Python's filters turned into an exception. It cancels the work.
    raised: OnceCell<PyErr>,
}

impl Watcher for Listener<'_> {
    fn note(&self, text: &str) {
        self.notes.borrow_mut().push(text.to_owned());
    }

    fn warning(&self, text: &str) {
        if let Some(Err(raised)) = Python::try_attach(|py| warn(py, text)) {
            let _ = self.raised.set(raised);
        }
    }

    fn is_cancelled(&self) -> bool {
        self.raised.get().is_some() || self.signals.is_cancelled()
    }
}

fn warn(py: Python<'_>, text: &str) -> PyResult<()> {
    // Level 1 is the package's own function, and level 2 is its caller.
    PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &CString::new(text)?, 2)
}

fn watched<R: Send>(
    py: Python<'_>,
    work: impl FnOnce(&dyn Watcher) -> Result<R, Error> + Send,
) -> PyResult<(R, Vec<String>)> {
    interruptible(py, |signals| {
        let listener = Listener { signals, notes: RefCell::default(), raised: OnceCell::new() };
        let result = work(&listener);
        if let Some(raised) = listener.raised.into_inner() {
            return Err(raised);
        }
        Ok((result.map_err(from_clicks)?, listener.notes.into_inner()))
    })?
}

fn from_clicks(error: Error) -> PyErr {
    match error {
        Error::Read(error) => from_reader(error),
        Error::Load(error) => from_embedding(error.into()),
        Error::Path(error) | Error::Save(error) => from_embedding(error.into()),
        Error::Runtime(error) => from_graph(error),
        _ if error.kind() == ErrorKind::BadInput => bad_input(error),
        _ if error.kind() == ErrorKind::Untrustworthy => LinAlgError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}
