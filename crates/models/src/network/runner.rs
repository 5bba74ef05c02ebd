//! Takes the steps of training through an engine: whole, in a part for each replica, or in slices on threads.

use halfstep_graph::{Binding, Engine, Usage};

use super::slices::Slices;
use super::training::SQUARED_ERROR_FACTOR;
use super::{Network, Outputs, Tuning};
use crate::Error;
use crate::data::{Batch, DataSet, Draft, Slicing};

pub(crate) struct Runner<'a, 'h> {
    pub(crate) engine: Engine<'h>,
    network: Network,
    data: &'a DataSet,
    slices: Option<Slices>,
}

/// A row with its outputs. It consists of floats, so that ranks can exchange it.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Scored {
    pub(crate) score: f32,
    /// As in [`Outputs`].
    pub(crate) parts: [f32; 2],
    pub(crate) label: f32,
    /// It is negative where a batch has no row.
    pub(crate) weight: f32,
}

impl<'a, 'h> Runner<'a, 'h> {
    pub(crate) fn new(
        engine: Engine<'h>,
        network: Network,
        tuning: Tuning,
        data: &'a DataSet,
    ) -> Result<Self, Error> {
        let mut slices = None;
        // A GPU keeps its weights to itself, and has threads enough within each instruction.
        if network.slices() > 1 && engine.usage() == Usage::CPU {
            slices = Some(Slices::new(network, tuning, &engine)?);
        }
        Ok(Self { engine, network, data, slices })
    }

    pub(crate) fn slicing(&self) -> Slicing {
        let rows = self.network.recipe.batch;
        if self.slices.is_some() {
            let slices = self.network.slices();
            return Slicing { rows, shape: self.network.shape_of_slice(), slices, own: 0..slices };
        }
        let first = self.engine.ranks().all().member() * self.engine.replicas();
        Slicing {
            rows,
            shape: self.network.shape(),
            slices: self.network.replicas,
            own: first..first + self.engine.replicas(),
        }
    }

    /// Takes one step at `pace` times the learning rates. Returns the sum of the log-losses, or of the squared errors,
    /// that the rows of all processes had before it.
    pub(crate) fn train(&mut self, drafts: &[Draft], pace: f32) -> Result<f64, Error> {
        let data = self.data;
        let shape = self.slicing().shape;
        let mut loss = 0.0;
        if let Some(slices) = &mut self.slices {
            loss = slices.train(&mut self.engine, drafts, &|draft| Ok(data.finish(draft, shape)?), pace)?;
        } else {
            let batch =
                joined(drafts.iter().map(|draft| data.finish(draft, shape)).collect::<Result<_, _>>()?);
            let mut bindings = self.network.features_and_labels(&batch);
            bindings
                .extend([Binding::input_scalar("pace", &pace), Binding::output_scalar("loss", &mut loss)]);
            self.engine.run("train", &mut bindings)?;
        }
        let unit = data.encoder.target.unit();
        Ok(f64::from(loss)
            * if self.network.sizes.is_regression { unit * unit / SQUARED_ERROR_FACTOR } else { 1.0 })
    }

    /// The rows of all processes in a step, with their outputs.
    pub(crate) fn predict(&mut self, drafts: &[Draft]) -> Result<Vec<Scored>, Error> {
        let encoder = &self.data.encoder;
        let shape = self.slicing().shape;
        let finish = |draft: &Draft| Ok(draft.finish(encoder, shape)?);
        let results = match &mut self.slices {
            Some(slices) => slices.predict(&self.engine, drafts, &finish)?,
            None => {
                let batch = joined(drafts.iter().map(finish).collect::<Result<_, _>>()?);
                let outputs = self.network.predict(&mut self.engine, &batch, Vec::new())?;
                vec![(batch, outputs)]
            }
        };
        let mut own = Vec::new();
        for (batch, Outputs { scores, parts }) in &results {
            for (row, &score) in scores.iter().enumerate() {
                let is_filled = own.len() % shape.rows < drafts[own.len() / shape.rows].rows();
                let parts = parts.get(row).copied().unwrap_or_default();
                let weight = if is_filled { batch.mask[row] } else { -1.0 };
                own.push(Scored { score, parts, label: batch.labels[row], weight });
            }
        }
        let mut all = self.engine.ranks().all().all_gather(&own)?;
        all.retain(|row| row.weight >= 0.0);
        Ok(all)
    }
}

fn joined(mut batches: Vec<Batch>) -> Batch {
    if batches.len() == 1 { batches.remove(0) } else { Batch::joined(&batches) }
}
