//! Bags that have been checked against their tables, and copied so that nothing can change them afterwards.

use std::ops::Range;

use halfstep_kernels::embedding::{BagSlice, Rows};
use halfstep_kernels::{Cpu, Machine, vector};

use crate::error::expect_size;
use crate::{Bags, Error, Integers, PARALLEL_BYTES, TableSpec};

/// The bags of one table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    pub(crate) rows: Vec<u32>,
    pub(crate) bounds: Vec<u32>,
    pub(crate) weights: Option<Vec<f32>>,
    pub(crate) mean: bool,
    /// The number of rows against which `rows` was checked.
    table_rows: usize,
    /// The position of the first index that failed that check.
    fault: Option<usize>,
}

impl Entries {
    pub(crate) fn bags(&self) -> BagSlice<'_> {
        BagSlice { rows: &self.rows, bounds: &self.bounds }
    }

    /// Copies the bags that end at `bounds[1..]`.
    fn refill(&mut self, cpu: Cpu, bags: &Bags<'_>, bounds: &[u32], spec: &TableSpec) {
        let positions = bounds[0] as usize..bounds[bounds.len() - 1] as usize;
        self.rows.resize(positions.len(), 0);
        self.fault = match bags.indices {
            Integers::I32(indices) => narrow(cpu, indices, positions.clone(), spec.rows, &mut self.rows),
            Integers::I64(indices) => narrow(cpu, indices, positions.clone(), spec.rows, &mut self.rows),
        };
        self.bounds.clear();
        self.bounds.extend(bounds.iter().map(|bound| bound - bounds[0]));
        match bags.weights {
            Some(weights) => weights[positions].clone_into(self.weights.get_or_insert_default()),
            None => self.weights = None,
        }
        (self.mean, self.table_rows) = (bags.mean, spec.rows);
        spec.padding.into_iter().for_each(|row| self.remove(row as u32));
    }

    fn remove(&mut self, padding: u32) {
        let (mut kept, mut entry) = (0, 0);
        for bound in &mut self.bounds[1..] {
            while entry < *bound as usize {
                let row = self.rows[entry];
                self.rows[kept] = row;
                self.weights.iter_mut().for_each(|weights| weights[kept] = weights[entry]);
                (kept, entry) = (kept + usize::from(row != padding), entry + 1);
            }
            *bound = kept as u32;
        }
        self.rows.truncate(kept);
        self.weights.iter_mut().for_each(|weights| weights.truncate(kept));
    }

    fn append(&mut self, other: &Self) {
        if self.weights.is_some() || other.weights.is_some() {
            let weights =
                |entries: &Self| entries.weights.clone().unwrap_or_else(|| vec![1.0; entries.rows.len()]);
            self.weights = Some([weights(self), weights(other)].concat());
        }
        let before = self.rows.len() as u32;
        self.bounds.extend(other.bounds[1..].iter().map(|bound| before + bound));
        self.rows.extend_from_slice(&other.rows);
    }
}

/// Checked bags for some tables, ready for any number of look-ups and updates.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(crate) tables: Vec<Entries>,
    /// Scratch for the bounds of all tables' bags.
    bounds: Vec<u32>,
    bags: usize,
}

impl Batch {
    /// Checks `bags` against the tables of `specs`, and leaves out their padding rows.
    pub fn new(machine: &Machine, bags: &Bags<'_>, specs: &[TableSpec]) -> Result<Self, Error> {
        let mut batch = Self::default();
        batch.refill(machine, bags, specs).map(|()| batch)
    }

    /// As [`new`](Self::new), in the memory of this batch. After an error, it must be refilled before it is used.
    pub fn refill(&mut self, machine: &Machine, bags: &Bags<'_>, specs: &[TableSpec]) -> Result<(), Error> {
        specs.iter().enumerate().try_for_each(|(table, spec)| spec.check(table))?;
        bags.find_bounds(&mut self.bounds)?;
        let total = self.bounds.len() - 1;
        if specs.is_empty() || !total.is_multiple_of(specs.len()) {
            return Err(Error::Tables { bags: total, tables: specs.len() });
        }
        if let Some(weights) = bags.weights {
            expect_size("the number of weights", bags.indices.len(), weights.len())?;
            let largest = vector::position_of_largest(machine.cpu, weights);
            if let Some(position) = largest.filter(|&position| !weights[position].is_finite()) {
                return Err(Error::Weight { position, value: weights[position] });
            }
        }
        let count = total / specs.len();
        let team = machine.parallel_if(size_of::<i64>() * bags.indices.len() >= PARALLEL_BYTES).team;
        self.tables.resize_with(specs.len(), Entries::default);
        team.for_each(self.tables.iter_mut().zip(specs).enumerate(), |(table, (entries, spec))| {
            entries.refill(machine.cpu, bags, &self.bounds[table * count..][..=count], spec);
        });
        self.bags = count;
        let fault = self.tables.iter().enumerate().find_map(|(table, entries)| Some((table, entries.fault?)));
        let Some((table, position)) = fault else { return Ok(()) };
        self.tables.clear();
        Err(Error::Index { position, value: bags.indices.get(position), table, rows: specs[table].rows })
    }

    /// The number of bags in each table.
    pub fn bags(&self) -> usize {
        self.bags
    }

    /// Adds the bags of `other` after these, to make one update of both.
    pub fn append(&mut self, other: &Self) -> Result<(), Error> {
        self.check_rows(other.tables.iter().map(|entries| entries.table_rows))?;
        if self.tables.iter().zip(&other.tables).any(|(a, b)| a.mean != b.mean) {
            return Err(Error::MixedPooling);
        }
        let sizes = self.tables.iter().zip(&other.tables).map(|(a, b)| a.rows.len() + b.rows.len());
        let largest = sizes.fold(self.bags + other.bags, usize::max);
        u32::try_from(largest).map_err(|_| Error::TooMany(largest))?;
        self.tables.iter_mut().zip(&other.tables).for_each(|(entries, other)| entries.append(other));
        self.bags += other.bags;
        Ok(())
    }

    /// Checks that the batch was made for `tables`. Returns the sum of their dims, and the bytes of the rows in it.
    pub(crate) fn measure<'a>(
        &self,
        tables: impl ExactSizeIterator<Item = Rows<'a>> + Clone,
    ) -> Result<(usize, usize), Error> {
        self.check_rows(tables.clone().map(Rows::count))?;
        let bytes = |(table, entries): (Rows<'_>, &Entries)| {
            entries.rows.len() * table.dim() * table.format().bytes()
        };
        Ok((tables.clone().map(Rows::dim).sum(), tables.zip(&self.tables).map(bytes).sum()))
    }

    fn check_rows(&self, rows: impl ExactSizeIterator<Item = usize>) -> Result<(), Error> {
        expect_size("the number of tables", self.tables.len(), rows.len())?;
        rows.zip(&self.tables)
            .try_for_each(|(rows, entries)| expect_size("a table's rows", entries.table_rows, rows))
    }
}

/// Copies the indices at `positions` into `rows`. Returns the position of the first that is not below `limit`.
fn narrow<I: Copy + Into<i64>>(
    cpu: Cpu,
    indices: &[I],
    mut positions: Range<usize>,
    limit: usize,
    rows: &mut [u32],
) -> Option<usize> {
    let highest = cpu.vectorized(
        #[inline(always)]
        || {
            // A negative index becomes a huge one.
            let mut highest = 0;
            for (row, &index) in rows.iter_mut().zip(&indices[positions.clone()]) {
                let index = index.into().cast_unsigned();
                (*row, highest) = (index as u32, index.max(highest));
            }
            highest
        },
    );
    if highest < limit as u64 {
        return None;
    }
    // Should another thread have changed the indices meanwhile, the copy is still refused.
    let first = positions.clone().next();
    positions.find(|&position| indices[position].into().cast_unsigned() >= limit as u64).or(first)
}
