//! Steps and programs.

use std::mem::take;
use std::sync::Arc;

use halfstep::graph;
use pyo3::prelude::*;

/// Python's `a & b` leaves both steps usable. Sharing them, instead of copying, keeps a loop of `&` linear.
#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Step(Arc<Joined>);

/// The effects of `own`, and then those of `parts`.
struct Joined {
    own: graph::Step,
    parts: Vec<Arc<Joined>>,
}

impl Drop for Joined {
    /// Without recursion, since a loop of `&` nests as deep as it is long.
    fn drop(&mut self) {
        let mut pending = take(&mut self.parts);
        while let Some(part) = pending.pop() {
            if let Some(mut unshared) = Arc::into_inner(part) {
                pending.append(&mut unshared.parts);
            }
        }
    }
}

impl Step {
    pub(super) fn new(own: graph::Step) -> Self {
        Self(Arc::new(Joined { own, parts: Vec::new() }))
    }

    fn flattened(&self) -> graph::Step {
        let mut all = graph::Step::default();
        let mut pending = vec![&self.0];
        while let Some(joined) = pending.pop() {
            all = all.and(joined.own.clone());
            pending.extend(joined.parts.iter().rev());
        }
        all
    }
}

#[pymethods]
impl Step {
    fn __and__(&self, other: &Self) -> Self {
        let parts = vec![Arc::clone(&self.0), Arc::clone(&other.0)];
        Self(Arc::new(Joined { own: graph::Step::default(), parts }))
    }
}

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Program(pub(super) graph::Program);

#[derive(FromPyObject)]
enum Part<'py> {
    Step(PyRef<'py, Step>),
    Program(PyRef<'py, Program>),
}

#[pymethods]
impl Program {
    #[new]
    fn new(parts: Vec<Part<'_>>, count: Option<u64>) -> Self {
        let body = graph::Program::sequence(parts.iter().map(|part| match part {
            Part::Step(step) => step.flattened().into(),
            Part::Program(program) => program.0.clone(),
        }));
        match count {
            Some(count) => Self(graph::Program::repeat(count, body)),
            None => Self(body),
        }
    }
}
