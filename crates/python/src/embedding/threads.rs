//! The threads on which a batch is worked.

use std::path::PathBuf;

use halfstep::embedding::Error;
use halfstep_kernels::{Cpu, Machine, Team};
use pyo3::prelude::*;

use crate::errors::from_embedding;

/// The OpenMP runtime of a loaded library, if it has one.
#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct OpenMp(pub(super) Option<halfstep_kernels::OpenMp>);

#[pymethods]
impl OpenMp {
    #[new]
    fn new(library: PathBuf) -> Self {
        Self(halfstep_kernels::OpenMp::of(&library))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Threads {
    pub(super) count: Option<usize>,
    pub(super) runtime: Option<halfstep_kernels::OpenMp>,
}

impl Threads {
    /// Does `work` without the GIL.
    pub(super) fn run<R: Send>(
        self,
        py: Python<'_>,
        work: impl FnOnce(&Machine) -> Result<R, Error> + Send,
    ) -> PyResult<R> {
        let machine = || {
            Ok::<_, halfstep::MachineError>(Machine {
                cpu: Cpu::select(None)?,
                team: Team::with_openmp(self.count, self.runtime)?,
            })
        };
        py.detach(|| work(&machine()?)).map_err(from_embedding)
    }
}
