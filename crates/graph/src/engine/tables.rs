//! The instructions on embedding tables.

use halfstep_embedding::{Bags, Batch, Error, Integers, Optimizer, TableSpec, Workspace, look_up, update};
use halfstep_kernels::embedding::{Rows, RowsMut, Rule, Trainable};
use halfstep_kernels::{Machine, MatRef, Order};

use super::memory::{Sources, values_mut};
use crate::DType;
use crate::plan::{Bagging, Instruction, Region};

/// Scratch that all such instructions of a replica share.
#[derive(Default)]
pub(super) struct Tables {
    /// Without weights and with them, so that neither gives up its memory.
    batches: [Batch; 2],
    workspace: Workspace,
}

impl Tables {
    pub(super) fn look_up(
        &mut self,
        machine: &Machine,
        bagging: Bagging,
        sources: &Sources<'_, '_>,
        reads: &[Region],
        out: &mut [f32],
    ) -> Result<(), Error> {
        let (batch, spec) = refill(&mut self.batches, machine, bagging, sources, reads, &reads[0])?;
        look_up(machine, &[Rows::new::<u8>(sources.values(&reads[0]), spec.format, spec.dim)?], batch, out)
    }

    /// The gradient is what gradient descent at a rate of −1 adds to a table of zeros.
    pub(super) fn scatter(
        &mut self,
        machine: &Machine,
        bagging: Bagging,
        sources: &Sources<'_, '_>,
        reads: &[Region],
        table: &Region,
        place: &mut [u8],
    ) -> Result<(), Error> {
        values_mut::<u8>(place, table).fill(0);
        self.update(
            machine,
            (bagging, Optimizer::new(Rule::Sgd).lr(-1.0), 0),
            sources,
            reads,
            (table, place),
            [&mut [], &mut []],
        )
    }

    pub(super) fn descend(
        &mut self,
        machine: &Machine,
        (bagging, settings): (Bagging, Optimizer),
        sources: &Sources<'_, '_>,
        instruction: &Instruction,
        places: &mut [&mut [u8]; 3],
    ) -> Result<(), Error> {
        let (Instruction { reads, writes, .. }, [table, states @ ..]) = (instruction, places);
        let (lr, steps) = (
            sources.values::<f32>(&reads[reads.len() - 2])[0],
            sources.values::<f64>(&reads[reads.len() - 1])[0],
        );
        let mut states = states.iter_mut().zip(&writes[1..]).map(|(place, region)| values_mut(place, region));
        let states = [settings.rule().has_row_state(), settings.rule().has_value_state()]
            .map(|is_kept| is_kept.then(|| states.next()).flatten().unwrap_or_default());
        self.update(
            machine,
            (bagging, settings.lr(lr), steps as u64),
            sources,
            reads,
            (&writes[0], table),
            states,
        )
    }

    fn update(
        &mut self,
        machine: &Machine,
        (bagging, optimizer, step): (Bagging, Optimizer, u64),
        sources: &Sources<'_, '_>,
        reads: &[Region],
        (table, place): (&Region, &mut [u8]),
        [row_state, value_state]: [&mut [f32]; 2],
    ) -> Result<(), Error> {
        let (batch, spec) = refill(&mut self.batches, machine, bagging, sources, reads, table)?;
        // For a batch without any padding, so that no later one needs more.
        self.workspace.reserve(machine.team.size(), reads[1].view.len(), batch.bags(), spec.dim)?;
        let gradient = MatRef::new(sources.values(&reads[0]), batch.bags(), spec.dim, Order::RowMajor);
        let rows = RowsMut::new::<u8>(values_mut(place, table), spec.format, spec.dim)?;
        update(
            machine,
            &mut self.workspace,
            &mut [Trainable { rows, row_state, value_state }],
            batch,
            gradient,
            &optimizer,
            step,
        )
    }
}

fn refill<'a>(
    batches: &'a mut [Batch; 2],
    machine: &Machine,
    bagging: Bagging,
    sources: &Sources<'_, '_>,
    reads: &[Region],
    table: &Region,
) -> Result<(&'a Batch, TableSpec), Error> {
    let format = table.dtype.table_format().expect("the plan was checked");
    let spec =
        TableSpec::new(table.view.axes[0].0, table.view.axes[1].0, format).with_padding(bagging.padding);
    let indices = if reads[1].dtype == DType::I32 {
        Integers::I32(sources.values(&reads[1]))
    } else {
        Integers::I64(sources.values(&reads[1]))
    };
    let bags = Bags::with_length(indices, reads[1].view.axes[1].0);
    let bags = if bagging.weighted { bags.weights(sources.values(&reads[2])) } else { bags };
    let batch = &mut batches[usize::from(bagging.weighted)];
    batch.refill(machine, &if bagging.mean { bags.mean() } else { bags }, &[spec])?;
    Ok((batch, spec))
}
