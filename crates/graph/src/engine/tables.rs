//! The instructions on embedding tables.

use bytemuck::{cast_slice, cast_slice_mut};
use halfstep_comm::Group;
use halfstep_embedding::{Bags, Batch, Integers, Optimizer, TableSpec, Workspace, look_up, update};
use halfstep_kernels::embedding::{Format, Rows, RowsMut, Rule, Trainable};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Machine, MatRef, Order};

use super::memory::{Sources, values_mut};
use super::run::Run;
use super::shard::Wanted;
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
    fn new(bagging: Bagging, sources: &Sources<'a, '_>, reads: &[Region], table: &Region) -> Self {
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

impl Tables {
    pub(super) fn look_up(
        &mut self,
        run: &Run<'_>,
        bagging: Bagging,
        sources: &Sources<'_, '_>,
        reads: &[Region],
        out: &mut [f32],
    ) -> Result<(), Error> {
        let uses = Uses::new(bagging, sources, reads, &reads[0]);
        let Some(wanted) = self.wanted(run, uses, &reads[0])? else {
            return self.pool(run.machine, uses, sources.values(&reads[0]), out);
        };
        let row_bytes = uses.table.dim * reads[0].dtype.bytes();
        let mut small = Buffer::zeros(wanted.count() + 1, row_bytes)?;
        wanted.fetch(sources.place(&reads[0]), row_bytes, &mut small)?;
        self.pool(run.machine, uses.among(&wanted, uses.table.format), &small, out)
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
            Uses::new(bagging, sources, reads, table),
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
        Instruction { reads, writes, .. }: &Instruction,
    ) -> Result<(), Error> {
        settings.with_lr(sources.values(&reads[reads.len() - 2])[0]).check()?;
        let uses = Uses::new(bagging, sources, reads, &writes[0]);
        let batch = uses.checked(machine, &mut self.batches)?;
        let gradient = MatRef::new(sources.values(&reads[0]), batch.bags(), uses.table.dim, Order::RowMajor);
        Ok(batch.check_gradient(machine, gradient)?)
    }

    pub(super) fn descend(
        &mut self,
        run: &Run<'_>,
        (bagging, settings): (Bagging, FusedOptimizer),
        sources: &Sources<'_, '_>,
        Instruction { reads, writes, .. }: &Instruction,
        [table, states @ ..]: &mut [&mut [u8]; 3],
    ) -> Result<(), Error> {
        let (lr, steps) = (&reads[reads.len() - 2], &reads[reads.len() - 1]);
        let step = (settings.with_lr(sources.values::<f32>(lr)[0]), sources.values::<f64>(steps)[0] as u64);
        let (uses, gradient) = (Uses::new(bagging, sources, reads, &writes[0]), sources.values(&reads[0]));
        let wanted = self.wanted(run, uses, &writes[0])?;
        let mut states = states.iter_mut().zip(&writes[1..]).map(|(place, region)| {
            if wanted.is_some() { cast_slice_mut(place) } else { values_mut(place, region) }
        });
        let states = [settings.rule.has_row_state(), settings.rule.has_value_state()]
            .map(|is_kept| is_kept.then(|| states.next()).flatten().unwrap_or_default());
        let Some(wanted) = wanted else {
            return self.update(run.machine, uses, gradient, step, values_mut(table, &writes[0]), states);
        };
        let TableSpec { rows, dim, format, .. } = uses.table;
        let mut small = Buffer::zeros(wanted.count() + 1, dim * size_of::<f32>())?;
        self.gradient(run.machine, uses.among(&wanted, Format::F32), gradient, &mut small)?;
        let (own_rows, gradient) = wanted.deliver(cast_slice(&small), dim)?;
        if own_rows.is_empty() {
            return Ok(());
        }
        let shard = TableSpec::new(rows.div_ceil(run.communicator.size()), dim, format);
        let uses =
            Uses { table: shard, indices: Integers::I64(&own_rows), length: 1, weights: None, mean: false };
        let step = (step.0.of_shard(run.communicator.rank(), run.communicator.size()), step.1);
        self.update(run.machine, uses, &gradient, step, table, states)
    }

    /// `None` if this replica holds all of the table.
    fn wanted<'a>(
        &mut self,
        run: &Run<'a>,
        uses: Uses<'_>,
        table: &Region,
    ) -> Result<Option<Wanted<'a>>, Error> {
        if run.communicator.size() == 1 || !run.plan.declared.is_sharded(table.place) {
            return Ok(None);
        }
        uses.checked(run.machine, &mut self.batches)?;
        Ok(Some(Wanted::new(Group::of(run.communicator), uses.indices, uses.table.padding)?))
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

    /// The gradient is what gradient descent at a rate of −1 adds to a table of zeros.
    fn gradient(
        &mut self,
        machine: &Machine,
        uses: Uses<'_>,
        by_bags: &[f32],
        table: &mut [u8],
    ) -> Result<(), Error> {
        table.fill(0);
        self.update(
            machine,
            uses,
            by_bags,
            (Optimizer::new(Rule::Sgd).lr(-1.0), 0),
            table,
            [&mut [], &mut []],
        )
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
