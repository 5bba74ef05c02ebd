//! The instructions on a table that the GPU holds.

use bytemuck::cast_slice_mut;
use halfstep_embedding::Duplicates;
use halfstep_gpu::Commands;
use halfstep_gpu::table::{Bags, Table, Update, look_up};
use halfstep_gpu::tensor::{Number, Tensor};
use halfstep_kernels::embedding::{BagSlice, Format};
use halfstep_kernels::memory;

use super::tasks::TableOperands;
use crate::Error;
use crate::engine::memory::{Sources, values_mut};
use crate::engine::run::Run;
use crate::engine::tables::{Tables, gradient_as_descent, optimizer_and_step};
use crate::plan::{Bagging, FusedOptimizer, Instruction, Kind};

const OF_SHARD: &str = "the rows that other replicas use";

/// One such instruction. Its indices, weights, learning rate and count of steps are on the host.
pub(super) struct OnTable<'a, 'h> {
    pub(super) run: &'a Run<'a>,
    pub(super) commands: &'a mut Commands,
    pub(super) tables: &'a mut Tables,
    pub(super) sources: &'a Sources<'a, 'h>,
    pub(super) instruction: &'a Instruction,
    pub(super) operands: &'a TableOperands,
}

impl OnTable<'_, '_> {
    /// `place` is the host's for the result of a look-up in a shard.
    pub(super) fn run(self, place: &mut [u8]) -> Result<(), Error> {
        match (&self.instruction.kind, &self.operands.pooled) {
            (&Kind::LookUp(bagging), None) => self.look_up_in_shards(bagging, place),
            (&Kind::Descend(bagging, settings), None) => self.descend_in_shards(bagging, settings),
            (&(Kind::LookUp(bagging) | Kind::Scatter(bagging) | Kind::Descend(bagging, _)), Some(pooled)) => {
                self.on_whole_table(bagging, pooled)
            }
            _ => unreachable!("only these instructions have a table"),
        }
    }

    fn on_whole_table(self, bagging: Bagging, pooled: &Tensor) -> Result<(), Error> {
        let Self { run, commands, tables, sources, instruction, operands } = self;
        let TableOperands { table, states, .. } = operands;
        let (entries, weights) = tables.checked_batch(run.machine, bagging, sources, instruction)?.bags_of(0);
        let bags = Bags { entries, weights, is_mean: bagging.mean };
        let (optimizer, number, is_sequential) = match instruction.kind {
            Kind::LookUp(_) => return Ok(look_up(commands, table, bags, pooled)?),
            Kind::Descend(_, settings) => {
                let (optimizer, number) = optimizer_and_step(settings, sources, &instruction.reads);
                (optimizer, number, settings.duplicates == Duplicates::Sequential)
            }
            _ => {
                let end = table.offset + table.rows * table.dim;
                commands.clear(
                    &table.storage.parts()[0],
                    table.offset * size_of::<f32>()..end * size_of::<f32>(),
                );
                (gradient_as_descent(), 0, false)
            }
        };
        let update = Update {
            table,
            states,
            step: optimizer.step(number),
            key: optimizer.key(number, 0),
            is_sequential,
        };
        Ok(update.run(commands, bags, pooled)?)
    }

    fn look_up_in_shards(self, bagging: Bagging, place: &mut [u8]) -> Result<(), Error> {
        let Self { run, commands, tables, sources, instruction, operands } = self;
        let serve = |rows: &[i64]| fetch_rows(commands, &operands.table, rows);
        let out = values_mut(place, &instruction.writes[0]);
        tables.look_up_in_shards(run, bagging, sources, instruction, (Format::F32, serve), out)
    }

    fn descend_in_shards(self, bagging: Bagging, settings: FusedOptimizer) -> Result<(), Error> {
        let Self { run, commands, tables, sources, instruction, operands } = self;
        let TableOperands { table, states, .. } = operands;
        let (rows, gradient) = tables.gradient_of_shard(run, bagging, sources, instruction)?;
        let (optimizer, number) = optimizer_and_step(settings, sources, &instruction.reads);
        let optimizer = optimizer.of_shard(run.communicator.rank(), run.communicator.size());
        let is_sequential = settings.duplicates == Duplicates::Sequential;
        let update = Update {
            table,
            states,
            step: optimizer.step(number),
            key: optimizer.key(number, 0),
            is_sequential,
        };

        let on_device = Tensor::zeros(commands.gpu(), OF_SHARD, Number::F32, gradient.len())?;
        commands.upload(&on_device.buffer, 0, &gradient)?;
        Ok(update.run(commands, SingleRows::new(&rows).bags(), &on_device)?)
    }
}

/// The bytes of some `rows` of a table, in `f32`.
fn fetch_rows(commands: &mut Commands, table: &Table, rows: &[i64]) -> Result<Vec<u8>, Error> {
    let fetched = Tensor::zeros(commands.gpu(), OF_SHARD, Number::F32, rows.len() * table.dim)?;
    look_up(commands, table, SingleRows::new(rows).bags(), &fetched)?;
    let mut bytes = memory::zeros(rows.len() * table.dim, size_of::<f32>())?;
    let download = commands.download(&fetched.buffer, 0..bytes.len())?;
    commands.receive(download, cast_slice_mut(&mut bytes))?;
    Ok(bytes)
}

/// Bags of one row each.
struct SingleRows {
    rows: Vec<u32>,
    bounds: Vec<u32>,
}

impl SingleRows {
    /// Their replicas have checked the `rows`.
    fn new(rows: &[i64]) -> Self {
        Self { rows: rows.iter().map(|&row| row as u32).collect(), bounds: (0..=rows.len() as u32).collect() }
    }

    fn bags(&self) -> Bags<'_> {
        Bags { entries: BagSlice { rows: &self.rows, bounds: &self.bounds }, weights: None, is_mean: false }
    }
}
