//! The optimizer's settings and the tables' shapes.

use halfstep::embedding::{self, TableSpec};
use pyo3::prelude::*;

use crate::errors::{from_embedding, named};

/// Rows, dim, format and padding row.
pub(super) type Spec = (usize, usize, String, Option<usize>);

pub(super) fn to_specs(specs: Vec<Spec>) -> PyResult<Vec<TableSpec>> {
    let spec = |(rows, dim, format, padding): Spec| {
        Ok(TableSpec::new(rows, dim, named("format", &format)?).with_padding(padding))
    };
    specs.into_iter().map(spec).collect()
}

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Optimizer(pub(super) embedding::Optimizer);

#[pymethods]
impl Optimizer {
    #[new]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        rule: &str,
        lr: f32,
        eps: f32,
        betas: [f32; 2],
        weight_decay: f32,
        decay: &str,
        rounding: &str,
        duplicates: &str,
        seed: u64,
    ) -> PyResult<Self> {
        let optimizer = embedding::Optimizer::new(named("optimizer", rule)?)
            .lr(lr)
            .eps(eps)
            .betas(betas[0], betas[1])
            .weight_decay(named("decay", decay)?, weight_decay)
            .rounding(named("rounding", rounding)?)
            .duplicates(named("duplicates", duplicates)?)
            .seed(seed);
        optimizer.check().map(|()| Self(optimizer)).map_err(from_embedding)
    }
}
