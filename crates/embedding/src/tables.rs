//! Tables that own their memory and their optimizer.

use std::path::Path;

use halfstep_kernels::{DefaultFloatMode, Isa, Machine, MatRef, Order, memory};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::error::expect_size;
use crate::file::Settings;
use crate::{Bags, Batch, Error, Optimizer, Table, TableSpec, Workspace, file, look_up, update};

/// Embedding tables on huge pages, with one optimizer and its state. Each call serves all of them.
#[derive(Debug)]
pub struct Tables {
    tables: Vec<Table>,
    settings: Settings,
    threads: Option<usize>,
    isa: Option<Isa>,
    workspace: Workspace,
}

impl Tables {
    /// Tables of zeros.
    pub fn new(specs: &[TableSpec], optimizer: Optimizer) -> Result<Self, Error> {
        optimizer.check()?;
        let tables = Table::zeros(specs, optimizer.rule)?;
        Ok(Self::of(tables, Settings { optimizer, steps: 0, module: None }))
    }

    /// Tables as [`save`](Self::save) left them. Training goes on with the bits of an unbroken run.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (tables, settings) = file::load(path.as_ref())?;
        Ok(Self::of(tables, settings))
    }

    /// Writes the tables, the optimizer and its state as safetensors, beside `path` and then into its place.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let tables: Vec<_> = self.tables.iter().map(Table::borrowed).collect();
        file::save(path.as_ref(), &tables, &self.settings)
    }

    /// The version of the format in which [`save`](Self::save) writes these tables.
    pub fn format_version(&self) -> u32 {
        self.settings.version()
    }

    /// The number of threads, which does not change the results. By default, one for each core.
    #[must_use]
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// The instruction set, which does not change the results. By default that in `HALFSTEP_ISA`, or the fastest.
    #[must_use]
    pub fn isa(self, isa: impl Into<Option<Isa>>) -> Self {
        Self { isa: isa.into(), ..self }
    }

    /// The shape of each table.
    pub fn specs(&self) -> Vec<TableSpec> {
        self.tables.iter().map(|table| table.spec).collect()
    }

    /// The number of updates so far.
    pub fn steps(&self) -> u64 {
        self.settings.steps
    }

    /// Sets the learning rate of the following steps.
    pub fn set_lr(&mut self, lr: f32) -> Result<(), Error> {
        let changed = self.settings.optimizer.lr(lr);
        changed.check()?;
        self.settings.optimizer = changed;
        Ok(())
    }

    /// Sets each entry of one table to the nearest that its format has to `value(row, column)`.
    pub fn fill_with(&mut self, table: usize, value: impl FnMut(usize, usize) -> f32) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        let tables = self.tables.len();
        self.tables
            .get_mut(table)
            .ok_or(Error::NoTable { table, tables })?
            .trainable()?
            .rows
            .fill_with(value);
        Ok(())
    }

    /// Sets all entries to random values between −`bound` and `bound`.
    pub fn fill_uniform(&mut self, bound: f32, seed: u64) -> Result<(), Error> {
        if !bound.is_finite() {
            return Err(Error::Setting { name: "the bound", value: bound, allowed: "finite" });
        }
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        (0..self.tables.len())
            .try_for_each(|table| self.fill_with(table, |_, _| bound * random.random_range(-1.0..1.0)))
    }

    /// The values of one row, if there is such a row.
    pub fn row(&self, table: usize, row: usize) -> Option<Vec<f32>> {
        let _mode = DefaultFloatMode::enter();
        self.tables.get(table)?.rows().ok()?.row(row)
    }

    /// Pools each bag. The result has one row for each bag, with the tables' results side by side.
    pub fn look_up(&self, bags: &Bags<'_>) -> Result<Vec<f32>, Error> {
        let (machine, batch) = self.prepare(bags)?;
        let mut out = memory::zeros(batch.bags(), batch.width())?;
        look_up(
            &machine,
            &self.tables.iter().map(Table::rows).collect::<Result<Vec<_>, _>>()?,
            &batch,
            &mut out,
        )?;
        Ok(out)
    }

    /// Takes one step. `gradient` is that of the loss with respect to the result of [`look_up`](Self::look_up).
    pub fn update(&mut self, bags: &Bags<'_>, gradient: &[f32]) -> Result<(), Error> {
        let (machine, batch) = self.prepare(bags)?;
        let width = batch.width();
        expect_size("the length of the gradient", batch.bags().saturating_mul(width), gradient.len())?;
        let gradient = MatRef::new(gradient, batch.bags(), width, Order::RowMajor);
        let mut tables = self.tables.iter_mut().map(Table::trainable).collect::<Result<Vec<_>, _>>()?;
        let Settings { optimizer, steps, .. } = &mut self.settings;
        update(&machine, &mut self.workspace, &mut tables, &batch, gradient, optimizer, *steps)?;
        *steps = steps.wrapping_add(1);
        Ok(())
    }

    fn of(tables: Vec<Table>, settings: Settings) -> Self {
        Self { tables, settings, threads: None, isa: None, workspace: Workspace::default() }
    }

    fn prepare(&self, bags: &Bags<'_>) -> Result<(Machine, Batch), Error> {
        let machine = Machine::new(self.isa, self.threads)?;
        Batch::new(&machine, bags, &self.specs()).map(|batch| (machine, batch))
    }
}
