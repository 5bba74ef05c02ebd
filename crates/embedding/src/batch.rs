//! Bags that have been checked against their tables, and copied so that nothing can change them afterwards.

use halfstep_kernels::embedding::{BagSlice, Rows};
use halfstep_kernels::{Cpu, DefaultFloatMode, Machine, memory, vector};

use crate::entries::{Entries, Feature};
use crate::error::expect_size;
use crate::limits::PARALLEL_BYTES;
use crate::{Bags, Error, TableSpec};

/// Where the bags of a feature are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) table: usize,
    /// The feature's place among those of its table.
    pub(crate) slot: usize,
}

/// Checked bags for some tables, ready for any number of look-ups and updates.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(crate) tables: Vec<Entries>,
    /// In the order of the output's columns.
    pub(crate) features: Vec<Place>,
    /// Scratch for the bounds of all features' bags.
    bounds: Vec<u32>,
    bags: usize,
    width: usize,
}

impl Batch {
    /// Checks `bags` against the tables of `specs`, and leaves out their padding rows. Each table has one feature.
    pub fn new(machine: &Machine, bags: &Bags<'_>, specs: &[TableSpec]) -> Result<Self, Error> {
        let mut batch = Self::default();
        batch.refill(machine, bags, specs)?;
        Ok(batch)
    }

    /// As [`new`](Self::new), where `feature_tables` names the table of each feature. All bags of the first feature
    /// come first.
    pub fn with_features(
        machine: &Machine,
        bags: &Bags<'_>,
        specs: &[TableSpec],
        feature_tables: &[usize],
    ) -> Result<Self, Error> {
        let mut batch = Self::default();
        batch.assign_features(specs, feature_tables.iter().copied())?;
        batch.copy_bags(machine, bags, specs)?;
        Ok(batch)
    }

    /// As [`new`](Self::new), in the memory of this batch. After an error, it must be refilled before it is used.
    pub fn refill(&mut self, machine: &Machine, bags: &Bags<'_>, specs: &[TableSpec]) -> Result<(), Error> {
        self.assign_features(specs, 0..specs.len())?;
        self.copy_bags(machine, bags, specs)
    }

    /// The number of bags in each feature.
    pub fn bags(&self) -> usize {
        self.bags
    }

    /// The columns of the output, and of its gradient.
    pub fn width(&self) -> usize {
        self.width
    }

    /// A table's bags without their padding, and the weight of each entry if they have weights.
    #[doc(hidden)]
    pub fn bags_of(&self, table: usize) -> (BagSlice<'_>, Option<&[f32]>) {
        (self.tables[table].bags(), self.tables[table].weights.as_deref())
    }

    /// The bags of this batch followed by those of `others`, to make one update of them all.
    pub fn followed_by(&self, others: &[&Self]) -> Result<Self, Error> {
        for other in others {
            self.check_tables(other.tables.iter().map(|entries| (entries.table_rows, entries.dim)))?;
            if other.features != self.features {
                return Err(Error::MixedFeatures);
            }
            if self.tables.iter().zip(&other.tables).any(|(a, b)| a.mean != b.mean) {
                return Err(Error::MixedPooling);
            }
        }
        let mut tables = Vec::new();
        for (table, own) in self.tables.iter().enumerate() {
            let mut parts = vec![own];
            parts.extend(others.iter().map(|other| &other.tables[table]));
            let entries: usize = parts.iter().map(|part| part.rows.len()).sum();
            let bags: usize = parts.iter().map(|part| part.bags().count()).sum();
            u32::try_from(entries.max(bags)).map_err(|_| Error::TooMany(entries.max(bags)))?;
            require_memory(entries + bags)?;
            tables.push(Entries::join(&parts));
        }
        let bags = self.bags + others.iter().map(|other| other.bags).sum::<usize>();
        Ok(Self { tables, features: self.features.clone(), bounds: Vec::new(), bags, width: self.width })
    }

    /// Checks that the batch was made for `tables`, and returns the bytes of the rows in it.
    pub(crate) fn measure<'a>(
        &self,
        tables: impl ExactSizeIterator<Item = Rows<'a>> + Clone,
    ) -> Result<usize, Error> {
        self.check_tables(tables.clone().map(|table| (table.count(), table.dim())))?;
        Ok(tables.zip(&self.tables).map(|(table, entries)| entries.rows.len() * table.row_bytes()).sum())
    }

    fn check_tables(&self, shapes: impl ExactSizeIterator<Item = (usize, usize)>) -> Result<(), Error> {
        expect_size("the number of tables", self.tables.len(), shapes.len())?;
        for ((rows, dim), entries) in shapes.zip(&self.tables) {
            expect_size("a table's rows", entries.table_rows, rows)?;
            expect_size("a table's dim", entries.dim, dim)?;
        }
        Ok(())
    }

    fn assign_features(
        &mut self,
        specs: &[TableSpec],
        feature_tables: impl Iterator<Item = usize>,
    ) -> Result<(), Error> {
        self.tables.resize_with(specs.len(), Entries::default);
        for (table, (entries, spec)) in self.tables.iter_mut().zip(specs).enumerate() {
            spec.check(table)?;
            entries.table_rows = spec.rows;
            entries.dim = spec.dim;
            entries.features.clear();
        }
        self.features.clear();
        self.width = 0;
        for (index, table) in feature_tables.enumerate() {
            let entries = self.tables.get_mut(table).ok_or(Error::NoTable { table, tables: specs.len() })?;
            self.features.push(Place { table, slot: entries.features.len() });
            entries.features.push(Feature { index, first_column: self.width });
            self.width += entries.dim;
        }
        Ok(())
    }

    fn copy_bags(&mut self, machine: &Machine, bags: &Bags<'_>, specs: &[TableSpec]) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        bags.find_bounds(&mut self.bounds)?;
        let total = self.bounds.len() - 1;
        if self.features.is_empty() || !total.is_multiple_of(self.features.len()) {
            return Err(Error::Tables { bags: total, tables: self.features.len() });
        }
        self.bags = total / self.features.len();
        let room: usize = self.tables.iter().map(|entries| entries.rows.capacity()).sum();
        if room < bags.indices.len() {
            require_memory(bags.indices.len() + total)?;
        }
        check_weights(machine.cpu, bags)?;

        let team = machine.parallel_if(size_of::<i64>() * bags.indices.len() >= PARALLEL_BYTES).team;
        team.for_each(self.tables.iter_mut().zip(specs), |(entries, spec)| {
            entries.refill(machine.cpu, bags, &self.bounds, self.bags);
            if let Some(row) = spec.padding {
                entries.remove(row as u32);
            }
        });
        let faults =
            self.tables.iter().enumerate().filter_map(|(table, entries)| Some((entries.fault?, table)));
        let Some((position, table)) = faults.min() else { return Ok(()) };
        self.tables.clear();
        Err(Error::Index { position, value: bags.indices.get(position), table, rows: specs[table].rows })
    }
}

/// Checks that there is memory to copy so many indices and bounds.
fn require_memory(count: usize) -> Result<(), Error> {
    // The weights take as much again, and a vector that grows may double.
    Ok(memory::require(4 * count as u128 * size_of::<u32>() as u128)?)
}

fn check_weights(cpu: Cpu, bags: &Bags<'_>) -> Result<(), Error> {
    let Some(weights) = bags.weights else { return Ok(()) };
    expect_size("the number of weights", bags.indices.len(), weights.len())?;
    match vector::position_of_largest(cpu, weights) {
        Some(position) if !weights[position].is_finite() => {
            Err(Error::Weight { position, value: weights[position] })
        }
        _ => Ok(()),
    }
}
