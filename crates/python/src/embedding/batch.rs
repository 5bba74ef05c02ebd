//! Look-up and update on arrays that Python owns.

use std::cell::Cell;
use std::ops::Range;

use halfstep::embedding::{Bags, TableSpec};
use halfstep_embedding::Workspace;
use halfstep_kernels::embedding::{Rows, RowsMut, Trainable};
use numpy::{PyArray2, PyArrayDyn, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::borrow::{IntegerArray, check_apart, in_use, span, strided_rows};
use super::settings::{Optimizer, Spec, to_specs};
use super::threads::{OpenMp, Threads};
use crate::errors::{bad_input, from_embedding};

/// A thread keeps the scratch of its updates unless it is larger than this.
const KEPT_BYTES: usize = 256 << 20;

thread_local! {
    static WORKSPACE: Cell<Workspace> = Cell::default();
}

type Bytes<'py> = Bound<'py, PyArrayDyn<u8>>;
type State<'py> = Option<Bound<'py, PyArrayDyn<f32>>>;

/// Checked bags, with the shapes of their tables.
#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Batch {
    batch: halfstep_embedding::Batch,
    specs: Vec<TableSpec>,
    threads: Threads,
    /// Where the arrays behind the bags lie. They are kept alive so that nothing else can take their place.
    inputs: Vec<(Range<usize>, Py<PyAny>)>,
}

#[pymethods]
impl Batch {
    /// `tables` are the shapes of the tables, and the table of each feature.
    #[new]
    fn new<'py>(
        indices: &Bound<'py, PyAny>,
        offsets: Option<&Bound<'py, PyAny>>,
        lengths: Option<&Bound<'py, PyAny>>,
        weights: Option<PyReadonlyArray1<'py, f32>>,
        mean: bool,
        tables: (Vec<Spec>, Vec<usize>),
        threads: (Option<usize>, Option<PyRef<'py, OpenMp>>),
    ) -> PyResult<Self> {
        let threads = Threads { count: threads.0, runtime: threads.1.and_then(|runtime| runtime.0) };
        let (specs, feature_tables) = tables;
        let specs = to_specs(specs)?;
        let py = indices.py();
        let indices = IntegerArray::new(indices)?;
        let grouping = offsets.or(lengths).map(IntegerArray::new).transpose()?;
        let mut bags = match &grouping {
            Some(array) if offsets.is_some() => Bags::with_offsets(indices.values()?, array.values()?),
            Some(array) => Bags::with_lengths(indices.values()?, array.values()?),
            None => Bags::unpooled(indices.values()?),
        };
        if let Some(weights) = &weights {
            bags = bags.weights(weights.as_slice()?);
        }
        let bags = if mean { bags.mean() } else { bags };
        let batch = threads.run(py, |machine| {
            halfstep_embedding::Batch::with_features(machine, &bags, &specs, &feature_tables)
        })?;

        let mut inputs = vec![(indices.span(), indices.owner())];
        if let Some(array) = &grouping {
            inputs.push((array.span(), array.owner()));
        }
        if let Some(weights) = &weights {
            inputs.push((span(weights), weights.as_any().clone().unbind()));
        }
        Ok(Self { batch, specs, threads, inputs })
    }

    /// The shape of the output.
    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.batch.bags(), self.batch.width())
    }

    /// These bags, followed by those of `others`.
    fn followed_by(&self, others: Vec<PyRef<'_, Self>>) -> PyResult<Self> {
        let others: Vec<_> = others.iter().map(|other| &other.batch).collect();
        let batch = self.batch.followed_by(&others).map_err(from_embedding)?;
        Ok(Self { batch, specs: self.specs.clone(), threads: self.threads, inputs: Vec::new() })
    }

    fn look_up<'py>(&self, tables: Vec<Bytes<'py>>, out: Bound<'py, PyArray2<f32>>) -> PyResult<()> {
        let tables =
            tables.iter().map(|table| table.try_readonly()).collect::<Result<Vec<_>, _>>().map_err(in_use)?;
        let rows = tables.iter().zip(&self.specs);
        let rows =
            rows.map(|(table, spec)| Rows::new(table.as_slice()?, spec.format, spec.dim).map_err(bad_input));
        let rows = rows.collect::<PyResult<Vec<_>>>()?;
        let mut written = out.try_readwrite().map_err(in_use)?;
        let written = written.as_slice_mut()?;
        self.threads
            .run(out.py(), |machine| halfstep_embedding::look_up(machine, &rows, &self.batch, written))
    }

    fn check_gradient(&self, gradient: Bound<'_, PyArray2<f32>>) -> PyResult<()> {
        let borrowed = gradient.try_readonly().map_err(in_use)?;
        let rows = strided_rows(&borrowed)?;
        self.threads.run(gradient.py(), |machine| self.batch.check_gradient(machine, rows))
    }

    /// Each table comes with its rows' state and its values' state.
    fn update<'py>(
        &self,
        tables: Vec<(Bytes<'py>, State<'py>, State<'py>)>,
        gradient: Bound<'py, PyArray2<f32>>,
        optimizer: &Optimizer,
        step: u64,
    ) -> PyResult<()> {
        let of_states = tables.iter().flat_map(|(_, rows, values)| [rows, values]).flatten().map(span);
        let read: Vec<_> = self.inputs.iter().map(|input| input.0.clone()).chain([span(&gradient)]).collect();
        check_apart(tables.iter().map(|table| span(&table.0)).chain(of_states).collect(), &read)?;
        let borrow = |state: &State<'py>| state.as_ref().map(|state| state.try_readwrite()).transpose();
        let borrowed = tables
            .iter()
            .map(|(table, rows, values)| Ok((table.try_readwrite()?, [borrow(rows)?, borrow(values)?])));
        let mut borrowed = borrowed.collect::<Result<Vec<_>, _>>().map_err(in_use)?;
        let mut trainable = Vec::new();
        for ((table, states), spec) in borrowed.iter_mut().zip(&self.specs) {
            let rows = RowsMut::new(table.as_slice_mut()?, spec.format, spec.dim).map_err(bad_input)?;
            let [row_state, value_state] =
                states.each_mut().map(|state| state.as_mut().map_or(Ok(&mut [][..]), |s| s.as_slice_mut()));
            trainable.push(Trainable { rows, row_state: row_state?, value_state: value_state? });
        }
        let read = gradient.try_readonly().map_err(in_use)?;
        let rows = strided_rows(&read)?;
        self.threads.run(gradient.py(), |machine| {
            let mut workspace = WORKSPACE.take();
            halfstep_embedding::update(
                machine,
                &mut workspace,
                &mut trainable,
                &self.batch,
                rows,
                &optimizer.0,
                step,
            )?;
            if workspace.bytes() <= KEPT_BYTES {
                WORKSPACE.set(workspace);
            }
            Ok(())
        })
    }
}
