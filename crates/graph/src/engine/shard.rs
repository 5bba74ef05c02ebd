//! Tables whose rows are dealt out to the replicas: row r is number r / count on replica r mod count.
//!
//! A replica fetches each row that its batch names once, and works on those as on a small table of its own. It sums
//! their gradients there too, so a popular row costs one message each way, however often it is used.

use bytemuck::Pod;
use halfstep_comm::Group;
use halfstep_embedding::Integers;
use halfstep_kernels::memory::{self, MemoryError};

use crate::Error;
use crate::plan::Variable;

/// One replica's place among all.
#[derive(Clone, Copy)]
pub(super) struct Shard {
    pub(super) replica: usize,
    pub(super) count: usize,
}

impl Shard {
    /// Copies into `own` what it holds of `bytes`, which are the whole variable's from the byte `start` on.
    pub(super) fn take(self, variable: &Variable, mut start: usize, mut bytes: &[u8], own: &mut [u8]) {
        if !variable.is_sharded {
            return own[start..][..bytes.len()].copy_from_slice(bytes);
        }
        let len = variable.row_bytes();
        while let Some(piece) =
            bytes.split_off(..bytes.len().min(len - start % len)).filter(|own| !own.is_empty())
        {
            if start / len % self.count == self.replica {
                own[start / len / self.count * len + start % len..][..piece.len()].copy_from_slice(piece);
            }
            start += piece.len();
        }
    }

    /// Copies `own` to its places in the `whole` of a sharded variable.
    pub(super) fn put(self, variable: &Variable, own: &[u8], whole: &mut [u8]) {
        let rows = whole.chunks_mut(variable.row_bytes()).skip(self.replica).step_by(self.count);
        rows.zip(own.chunks(variable.row_bytes())).for_each(|(row, own)| row.copy_from_slice(own));
    }
}

/// The different rows that a batch names. The small table has them by owner, and then one row for padding.
pub(super) struct Wanted<'a> {
    replicas: Group<'a>,
    /// For each owner, their numbers there.
    rows: Vec<Vec<i64>>,
    /// For each index of the batch, its row in the small table.
    pub(super) places: Vec<i64>,
}

impl<'a> Wanted<'a> {
    /// The `indices` have been checked, so they are below 2³².
    pub(super) fn new(
        replicas: Group<'a>,
        indices: Integers<'_>,
        padding: Option<usize>,
    ) -> Result<Self, Error> {
        let count = replicas.size();
        let positions_and_rows = || {
            let all = (0..indices.len()).map(|position| (position, indices.get(position) as usize));
            all.filter(|&(_, row)| Some(row) != padding)
        };
        let mut lens = vec![0; count];
        for (_, row) in positions_and_rows() {
            lens[row % count] += 1;
        }
        // A use has its row's number at the owner in the high half, and its position in the batch in the low half.
        let mut by_owner = lens.into_iter().map(with_capacity).collect::<Result<Vec<Vec<u64>>, _>>()?;
        for (position, row) in positions_and_rows() {
            by_owner[row % count].push(((row / count) as u64) << 32 | position as u64);
        }

        let mut places = with_capacity(indices.len())?;
        places.resize(indices.len(), -1);
        let mut rows = Vec::new();
        let mut next = 0;
        for mut uses in by_owner {
            uses.sort_unstable();
            let mut of_owner = with_capacity(uses.len())?;
            for uses in uses.chunk_by(|a, b| a >> 32 == b >> 32) {
                of_owner.push((uses[0] >> 32) as i64);
                uses.iter().for_each(|&own| places[own as u32 as usize] = next);
                next += 1;
            }
            rows.push(of_owner);
        }
        places.iter_mut().filter(|place| **place < 0).for_each(|place| *place = next);
        Ok(Self { replicas, rows, places })
    }

    /// The rows of the small table before its padding.
    pub(super) fn count(&self) -> usize {
        self.rows.iter().map(Vec::len).sum()
    }

    /// Fills the `small` table. `serve` gives the bytes of some rows of this replica's shard.
    pub(super) fn fetch(
        &self,
        mut serve: impl FnMut(&[i64]) -> Result<Vec<u8>, Error>,
        mut small: &mut [u8],
    ) -> Result<(), Error> {
        let asked = self.rows.iter().map(|rows| joined([&rows[..]])).collect::<Result<_, _>>()?;
        let served =
            self.replicas.all_to_all(asked)?.iter().map(|rows| serve(rows)).collect::<Result<_, _>>()?;
        for part in self.replicas.all_to_all(served)? {
            small.split_off_mut(..part.len()).expect("the rows that were asked for").copy_from_slice(&part);
        }
        Ok(())
    }

    /// Sends the small table's `gradient` to the owners. Returns the rows and gradients that came here, by replica.
    pub(super) fn deliver(self, mut gradient: &[f32], dim: usize) -> Result<(Vec<i64>, Vec<f32>), Error> {
        let part =
            |rows: &Vec<i64>| joined([gradient.split_off(..rows.len() * dim).expect("a row for each")]);
        let gradients = self.replicas.all_to_all(self.rows.iter().map(part).collect::<Result<_, _>>()?)?;
        let rows = self.replicas.all_to_all(self.rows)?;
        Ok((joined(rows.iter().map(Vec::as_slice))?, joined(gradients.iter().map(Vec::as_slice))?))
    }
}

/// An empty vector with room for `len` values. Unlike `Vec::with_capacity`, it fails without ending the process.
fn with_capacity<T: Pod>(len: usize) -> Result<Vec<T>, MemoryError> {
    let mut values = memory::zeros(len, 1)?;
    values.clear();
    Ok(values)
}

/// A copy of `parts`, one after another.
pub(super) fn joined<'a, T: Pod>(
    parts: impl IntoIterator<Item = &'a [T]> + Clone,
) -> Result<Vec<T>, MemoryError> {
    let mut values = with_capacity(parts.clone().into_iter().map(<[T]>::len).sum())?;
    parts.into_iter().for_each(|part| values.extend_from_slice(part));
    Ok(values)
}
