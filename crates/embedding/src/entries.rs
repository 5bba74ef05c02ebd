//! One table's part of a batch.

use std::ops::Range;

use halfstep_kernels::Cpu;
use halfstep_kernels::embedding::BagSlice;

use crate::{Bags, Integers};

/// A feature: a group of bags that are looked up in one table, and that fill some columns of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Feature {
    /// Its place among the batch's features.
    pub(crate) index: usize,
    pub(crate) first_column: usize,
}

/// The bags of all features that use one table, feature after feature.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    /// The number of rows against which `rows` was checked.
    pub(crate) table_rows: usize,
    pub(crate) dim: usize,
    pub(crate) features: Vec<Feature>,
    pub(crate) rows: Vec<u32>,
    pub(crate) bounds: Vec<u32>,
    pub(crate) weights: Option<Vec<f32>>,
    pub(crate) mean: bool,
    /// The position of the first index that is outside the table.
    pub(crate) fault: Option<usize>,
}

impl Entries {
    pub(crate) fn bags(&self) -> BagSlice<'_> {
        BagSlice { rows: &self.rows, bounds: &self.bounds }
    }

    /// What a bag's sum is multiplied by to give its mean.
    #[inline(always)]
    pub(crate) fn reciprocal_length(&self, bag: usize) -> f32 {
        let length = self.bounds[bag + 1] - self.bounds[bag];
        1.0 / length.max(1) as f32
    }

    /// Copies and checks the bags of the features, which have `count` each. `bounds` are those of all `bags`.
    pub(crate) fn refill(&mut self, cpu: Cpu, bags: &Bags<'_>, bounds: &[u32], count: usize) {
        self.clear(bags.weights.is_some());
        self.mean = bags.mean;
        for slot in 0..self.features.len() {
            let first_bag = self.features[slot].index * count;
            let positions = self.push_bounds(&bounds[first_bag..=first_bag + count]);
            if let Some(all) = bags.weights {
                let own = self.weights.get_or_insert_default();
                own.extend_from_slice(&all[positions.clone()]);
            }
            let fault = match bags.indices {
                Integers::I32(indices) => narrow(cpu, indices, positions, self.table_rows, &mut self.rows),
                Integers::I64(indices) => narrow(cpu, indices, positions, self.table_rows, &mut self.rows),
            };
            self.fault = self.fault.or(fault);
        }
    }

    fn clear(&mut self, is_weighted: bool) {
        self.rows.clear();
        self.bounds.clear();
        self.bounds.push(0);
        if is_weighted {
            self.weights.get_or_insert_default().clear();
        } else {
            self.weights = None;
        }
        self.fault = None;
    }

    /// Takes the entries of one row out of every bag.
    pub(crate) fn remove(&mut self, padding: u32) {
        let mut kept = 0;
        let mut start = 0;
        for bound in &mut self.bounds[1..] {
            for entry in start..*bound as usize {
                let row = self.rows[entry];
                self.rows[kept] = row;
                if let Some(weights) = &mut self.weights {
                    weights[kept] = weights[entry];
                }
                kept += usize::from(row != padding);
            }
            start = *bound as usize;
            *bound = kept as u32;
        }
        self.rows.truncate(kept);
        if let Some(weights) = &mut self.weights {
            weights.truncate(kept);
        }
    }

    /// For each feature, the bags that it has in each of `parts`. They must be for the same table and features.
    pub(crate) fn join(parts: &[&Self]) -> Self {
        let first = parts[0];
        let mut joined = Self {
            table_rows: first.table_rows,
            dim: first.dim,
            features: first.features.clone(),
            mean: first.mean,
            ..Self::default()
        };
        joined.clear(parts.iter().any(|part| part.weights.is_some()));
        for slot in 0..first.features.len() {
            for part in parts {
                let count = part.bags().count() / part.features.len();
                joined.push_bags(part, slot * count..(slot + 1) * count);
            }
        }
        joined
    }

    /// Appends bags whose rows are about to follow, and returns the range of entries that `bounds` span.
    fn push_bounds(&mut self, bounds: &[u32]) -> Range<usize> {
        let before = self.rows.len() as u32;
        self.bounds.extend(bounds[1..].iter().map(|bound| before + (bound - bounds[0])));
        bounds[0] as usize..bounds[bounds.len() - 1] as usize
    }

    fn push_bags(&mut self, other: &Self, bags: Range<usize>) {
        let entries = self.push_bounds(other.bags().part(bags).bounds);
        self.rows.extend_from_slice(&other.rows[entries.clone()]);
        match (&mut self.weights, &other.weights) {
            (Some(own), Some(others)) => own.extend_from_slice(&others[entries]),
            (Some(own), None) => own.resize(self.rows.len(), 1.0),
            (None, _) => {}
        }
    }
}

/// Appends the indices at `positions` to `rows`. Returns the position of the first that is not below `limit`.
fn narrow<I: Copy + Into<i64>>(
    cpu: Cpu,
    indices: &[I],
    mut positions: Range<usize>,
    limit: usize,
    rows: &mut Vec<u32>,
) -> Option<usize> {
    let all_fit = cpu.vectorized(
        #[inline(always)]
        || {
            // AVX2 has no maximum of 64-bit integers. One of these two numbers is negative for an index outside.
            let last = limit as i64 - 1;
            let mut signs = 0;
            rows.extend(indices[positions.clone()].iter().map(|&index| {
                let index: i64 = index.into();
                signs |= index | last.wrapping_sub(index);
                index as u32
            }));
            signs >= 0
        },
    );
    if all_fit {
        return None;
    }
    // Should another thread have changed the indices meanwhile, the copy is still refused.
    let first = positions.start;
    positions.find(|&position| indices[position].into().cast_unsigned() >= limit as u64).or(Some(first))
}
