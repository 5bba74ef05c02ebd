//! Bags that have been checked against their tables, and copied so that nothing can change them afterwards.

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
}

impl Entries {
    pub(crate) fn bags(&self) -> BagSlice<'_> {
        BagSlice { rows: &self.rows, bounds: &self.bounds }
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
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) tables: Vec<Entries>,
    bags: usize,
}

impl Batch {
    /// Checks `bags` against the tables of `specs`, and leaves out their padding rows.
    pub fn new(machine: &Machine, bags: &Bags<'_>, specs: &[TableSpec]) -> Result<Self, Error> {
        let bounds = bags.bounds()?;
        let total = bounds.len() - 1;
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
        let tables = team.map(specs.iter().enumerate(), |(table, spec)| {
            spec.check(table)?;
            let bounds = &bounds[table * count..][..=count];
            let positions = bounds[0] as usize..bounds[count] as usize;
            let rows = match bags.indices {
                Integers::I32(indices) => narrow(machine.cpu, &indices[positions.clone()], spec.rows),
                Integers::I64(indices) => narrow(machine.cpu, &indices[positions.clone()], spec.rows),
            };
            let rows = rows.map_err(|offset| {
                let position = positions.start + offset;
                Error::Index { position, value: bags.indices.get(position), table, rows: spec.rows }
            })?;
            let mut entries = Entries {
                rows,
                bounds: bounds.iter().map(|bound| bound - bounds[0]).collect(),
                weights: bags.weights.map(|weights| weights[positions].to_vec()),
                mean: bags.mean,
                table_rows: spec.rows,
            };
            spec.padding.into_iter().for_each(|row| entries.remove(row as u32));
            Ok(entries)
        });
        Ok(Self { tables: tables.into_iter().collect::<Result<_, Error>>()?, bags: count })
    }

    /// The number of bags in each table.
    pub fn bags(&self) -> usize {
        self.bags
    }

    /// Adds the bags of `other` after these, to make one update of both.
    pub fn append(&mut self, other: &Self) -> Result<(), Error> {
        self.check_rows(other.tables.iter().map(|entries| entries.table_rows))?;
        if self.tables[0].mean != other.tables[0].mean {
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
    pub(crate) fn measure(&self, tables: &[Rows<'_>]) -> Result<(usize, usize), Error> {
        self.check_rows(tables.iter().map(|table| table.count()))?;
        let bytes = |(table, entries): (&Rows<'_>, &Entries)| {
            entries.rows.len() * table.dim() * table.format().bytes()
        };
        Ok((tables.iter().map(|table| table.dim()).sum(), tables.iter().zip(&self.tables).map(bytes).sum()))
    }

    fn check_rows(&self, rows: impl ExactSizeIterator<Item = usize>) -> Result<(), Error> {
        expect_size("the number of tables", self.tables.len(), rows.len())?;
        rows.zip(&self.tables)
            .try_for_each(|(rows, entries)| expect_size("a table's rows", entries.table_rows, rows))
    }
}

/// The indices as `u32`, or the position of the first that is not below `limit`.
fn narrow<I: Copy + Into<i64>>(cpu: Cpu, indices: &[I], limit: usize) -> Result<Vec<u32>, usize> {
    let mut rows = vec![0; indices.len()];
    let highest = cpu.vectorized(
        #[inline(always)]
        || {
            // A negative index becomes a huge one.
            let mut highest = 0;
            for (row, &index) in rows.iter_mut().zip(indices) {
                let index = index.into().cast_unsigned();
                (*row, highest) = (index as u32, index.max(highest));
            }
            highest
        },
    );
    if indices.is_empty() || highest < limit as u64 {
        return Ok(rows);
    }
    Err(indices.iter().position(|&index| index.into().cast_unsigned() >= limit as u64).unwrap_or(0))
}
