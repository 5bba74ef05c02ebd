//! The instructions on embedding tables.

use bytemuck::{cast_slice, cast_slice_mut};
use halfstep_comm::Group;
use halfstep_embedding::{Bags, Batch, Integers, Optimizer, TableSpec, Workspace, look_up, update};
use halfstep_kernels::embedding::{Format, Rows, RowsMut, Rule, Trainable};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Machine, MatRef, Order};

use super::memory::{Sources, values_mut};
use super::run::Run;
use super::shard::{Wanted, joined};
use crate::plan::{Bagging, FusedOptimizer, Instruction, Region};
use crate::{DType, Error};

/// Scratch that all such instructions of a replica share.
#[derive(Default)]
pub(super) struct Tables {
    /// Without weights and with them, so that neither gives up its memory.
    batches: [Batch; 2],
    workspace: Workspace,
}

/// The bags of an instruction, and the table that they index.
#[derive(Clone, Copy)]
struct Uses<'a> {
    table: TableSpec,
    indices: Integers<'a>,
    length: usize,
    weights: Option<&'a [f32]>,
    mean: bool,
}

impl<'a> Uses<'a> {
    fn new(bagging: Bagging, sources: &Sources<'a, '_>, instruction: &Instruction) -> Self {
        let reads = &instruction.reads;
        let table = instruction.table().expect("it is an instruction on a table");
        let format = table.dtype.table_format().expect("the plan was checked");
        Self {
            table: TableSpec::new(table.view.axes[0].0, table.view.axes[1].0, format)
                .with_padding(bagging.padding),
            indices: match reads[1].dtype {
                DType::I32 => Integers::I32(sources.values(&reads[1])),
                _ => Integers::I64(sources.values(&reads[1])),
            },
            length: reads[1].view.axes[1].0,
            weights: bagging.weighted.then(|| sources.values(&reads[2])),
            mean: bagging.mean,
        }
    }

    /// The same bags in the small table of the `wanted` rows.
    fn among(self, wanted: &'a Wanted<'_>, format: Format) -> Self {
        let table = TableSpec::new(wanted.count() + 1, self.table.dim, format);
        let table = table.with_padding(self.table.padding.and(Some(wanted.count())));
        Self { table, indices: Integers::I64(&wanted.places), ..self }
    }

    fn checked<'b>(self, machine: &Machine, batches: &'b mut [Batch; 2]) -> Result<&'b Batch, Error> {
        let bags = Bags::with_length(self.indices, self.length);
        let bags = self.weights.map_or(bags, |weights| bags.weights(weights));
        let batch = &mut batches[usize::from(self.weights.is_some())];
        batch.refill(machine, &if self.mean { bags.mean() } else { bags }, &[self.table])?;
        Ok(batch)
    }
}

/// The optimizer of a table's update with these `reads`, and the steps that it has taken.
pub(super) fn optimizer_and_step(
    settings: FusedOptimizer,
    sources: &Sources<'_, '_>,
    reads: &[Region],
) -> (Optimizer, u64) {
    let lr = sources.values::<f32>(&reads[reads.len() - 2])[0];
    let steps = sources.values::<f64>(&reads[reads.len() - 1])[0];
    (settings.with_lr(lr), steps as u64)
}

/// A table's gradient is what this optimizer adds to a table of zeros.
pub(super) fn gradient_as_descent() -> Optimizer {
    Optimizer::new(Rule::Sgd).lr(-1.0)
}

fn is_on_shard(run: &Run<'_>, table: &Region) -> bool {
    run.communicator.size() > 1 && run.plan.declared.is_sharded(table.place)
}

impl Tables {
    pub(super) fn look_up(
        &mut self,
        run: &Run<'_>,
        bagging: Bagging,
        sources: &Sources<'_, '_>,
        instruction: &Instruction,
        out: &mut [f32],
    ) -> Result<(), Error> {
        let uses = Uses::new(bagging, sources, instruction);
        let table = &instruction.reads[0];
        if !is_on_shard(run, table) {
            return self.pool(run.machine, uses, sources.values(table), out);
        }
        let shard = sources.place::<u8>(table);
        let row_bytes = uses.table.dim * table.dtype.bytes();
        let serve = |rows: &[i64]| {
            Ok(joined(rows.iter().map(|&row| &shard[row as usize * row_bytes..][..row_bytes]))?)
        };
        self.look_up_in_shards(run, bagging, sources, instruction, (uses.table.format, serve), out)
    }

    /// `serve` gives some rows of this replica's shard, in `format`.
    pub(super) fn look_up_in_shards(
        &mut self,
        run: &Run<'_>,
        bagging: Bagging,
        sources: &Sources<'_, '_>,
        instruction: &Instruction,
        (format, serve): (Format, impl FnMut(&[i64]) -> Result<Vec<u8>, Error>),
        out: &mut [f32],
    ) -> Result<(), Error> {
        let uses = Uses::new(bagging, sources, instruction);
        let wanted = self.wanted(run, uses)?;
        let mut small = Buffer::zeros(wanted.count() + 1, uses.table.dim * format.bytes())?;
        wanted.fetch(serve, &mut small)?;
        self.pool(run.machine, uses.among(&wanted, format), &small, out)
    }

    /// The bags of `instruction`, checked against its table.
    pub(super) fn checked_batch(
        &mut self,
        machine: &Machine,
        bagging: Bagging,
        sources: &Sources<'_, '_>,
        instruction: &Instruction,
    ) -> Result<&Batch, Error> {
        Uses::new(bagging, sources, instruction).checked(machine, &mut self.batches)
    }

    pub(super) fn scatter(
        &mut self,
        machine: &Machine,
        bagging: Bagging,
        sources: &Sources<'_, '_>,
        instruction: &Instruction,
        place: &mut [u8],
    ) -> Result<(), Error> {
        let (reads, table) = (&instruction.reads, &instruction.writes[0]);
        self.gradient(
            machine,
            Uses::new(bagging, sources, instruction),
            sources.values(&reads[0]),
            values_mut(place, table),
        )
    }

    /// Fails if [`descend`](Self::descend) would refuse its operands, and changes nothing.
    pub(super) fn check_descent(
        &mut self,
        machine: &Machine,
        (bagging, settings): (Bagging, FusedOptimizer),
        sources: &Sources<'_, '_>,
        instruction: &Instruction,
    ) -> Result<(), Error> {
        optimizer_and_step(settings, sources, &instruction.reads).0.check()?;
        let batch = self.checked_batch(machine, bagging, sources, instruction)?;
        let gradient = sources.values(&instruction.reads[0]);
        Ok(batch
            .check_gradient(machine, MatRef::new(gradient, batch.bags(), batch.width(), Order::RowMajor))?)
    }

    pub(super) fn descend(
        &mut self,
        run: &Run<'_>,
        (bagging, settings): (Bagging, FusedOptimizer),
        sources: &Sources<'_, '_>,
        instruction: &Instruction,
        [table, states @ ..]: &mut [&mut [u8]; 3],
    ) -> Result<(), Error> {
        let Instruction { reads, writes, .. } = instruction;
        let (optimizer, step) = optimizer_and_step(settings, sources, reads);
        let uses = Uses::new(bagging, sources, instruction);
        let is_on_shard = is_on_shard(run, &writes[0]);
        let mut states = states.iter_mut().zip(&writes[1..]).map(|(place, region)| {
            if is_on_shard { cast_slice_mut(place) } else { values_mut(place, region) }
        });
        let states = [settings.rule.has_row_state(), settings.rule.has_value_state()]
            .map(|is_kept| is_kept.then(|| states.next()).flatten().unwrap_or_default());
        if !is_on_shard {
            let table = values_mut(table, &writes[0]);
            return self.update(
                run.machine,
                uses,
                sources.values(&reads[0]),
                (optimizer, step),
                table,
                states,
            );
        }

        let (own_rows, gradient) = self.gradient_of_shard(run, bagging, sources, instruction)?;
        if own_rows.is_empty() {
            return Ok(());
        }
        let TableSpec { rows, dim, format, .. } = uses.table;
        let shard = TableSpec::new(rows.div_ceil(run.communicator.size()), dim, format);
        let uses =
            Uses { table: shard, indices: Integers::I64(&own_rows), length: 1, weights: None, mean: false };
        let optimizer = optimizer.of_shard(run.communicator.rank(), run.communicator.size());
        self.update(run.machine, uses, &gradient, (optimizer, step), table, states)
    }

    /// Sends each row's gradient to its owner. Returns the rows of this replica's shard that came, and their gradients.
    pub(super) fn gradient_of_shard(
        &mut self,
        run: &Run<'_>,
        bagging: Bagging,
        sources: &Sources<'_, '_>,
        instruction: &Instruction,
    ) -> Result<(Vec<i64>, Vec<f32>), Error> {
        let uses = Uses::new(bagging, sources, instruction);
        let wanted = self.wanted(run, uses)?;
        let by_bags = sources.values(&instruction.reads[0]);
        let mut small = Buffer::zeros(wanted.count() + 1, uses.table.dim * size_of::<f32>())?;
        self.gradient(run.machine, uses.among(&wanted, Format::F32), by_bags, &mut small)?;
        wanted.deliver(cast_slice(&small), uses.table.dim)
    }

    fn wanted<'a>(&mut self, run: &Run<'a>, uses: Uses<'_>) -> Result<Wanted<'a>, Error> {
        uses.checked(run.machine, &mut self.batches)?;
        Wanted::new(Group::of(run.communicator), uses.indices, uses.table.padding)
    }

    fn pool(
        &mut self,
        machine: &Machine,
        uses: Uses<'_>,
        table: &[u8],
        out: &mut [f32],
    ) -> Result<(), Error> {
        let rows =
            Rows::new(table, uses.table.format, uses.table.dim).map_err(halfstep_embedding::Error::from)?;
        Ok(look_up(machine, &[rows], uses.checked(machine, &mut self.batches)?, out)?)
    }

    fn gradient(
        &mut self,
        machine: &Machine,
        uses: Uses<'_>,
        by_bags: &[f32],
        table: &mut [u8],
    ) -> Result<(), Error> {
        table.fill(0);
        self.update(machine, uses, by_bags, (gradient_as_descent(), 0), table, [&mut [], &mut []])
    }

    fn update(
        &mut self,
        machine: &Machine,
        uses: Uses<'_>,
        gradient: &[f32],
        (optimizer, step): (Optimizer, u64),
        table: &mut [u8],
        [row_state, value_state]: [&mut [f32]; 2],
    ) -> Result<(), Error> {
        let (batch, TableSpec { dim, format, .. }) = (uses.checked(machine, &mut self.batches)?, uses.table);
        // For a batch without any padding, so that no later one needs more.
        self.workspace.reserve(machine.team.size(), &uses.table, uses.indices.len(), batch.bags())?;
        let gradient = MatRef::new(gradient, batch.bags(), dim, Order::RowMajor);
        let rows = RowsMut::new(table, format, dim).map_err(halfstep_embedding::Error::from)?;
        let tables = &mut [Trainable { rows, row_state, value_state }];
        Ok(update(machine, &mut self.workspace, tables, batch, gradient, &optimizer, step)?)
    }
}
