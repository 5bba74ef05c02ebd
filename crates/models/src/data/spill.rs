//! Encoded rows in random shards of a temporary file, to be read back shuffled in bounded memory.
//!
//! Each shard is a random sample of the whole, so a file that is sorted by label still gives mixed batches.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use bytemuck::{cast_slice, cast_slice_mut};
use halfstep_io::records::room;
use halfstep_kernels::vector::prefetch;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::Error;

/// Words that a shard gathers before they go to the file.
const BLOCK: usize = 8 << 10;
/// Words that are shuffled together.
const WINDOW: usize = 1 << 20;

pub(super) struct Spill {
    /// It has no name, so it vanishes however the process ends. A small data set needs none.
    file: Mutex<Option<File>>,
    written: u64,
    shards: Vec<Shard>,
    random: Pcg64Mcg,
    pub(super) rows: u64,
}

/// Each row is its length and then its words.
#[derive(Clone, Default)]
struct Shard {
    /// The first word and the length of each block in the file.
    blocks: Vec<(u64, usize)>,
    rest: Vec<u32>,
}

impl Spill {
    pub(super) fn new(shards: usize, seed: u64) -> Self {
        Self {
            file: Mutex::default(),
            written: 0,
            shards: vec![Shard::default(); shards],
            random: Pcg64Mcg::seed_from_u64(seed),
            rows: 0,
        }
    }

    pub(super) fn push(&mut self, row: &[u32]) -> Result<(), Error> {
        let index = self.random.random_range(0..self.shards.len() as u32);
        let shard = &mut self.shards[index as usize];
        if !shard.rest.is_empty() && shard.rest.len() + row.len() >= BLOCK {
            let file = match self.file.get_mut().unwrap_or_else(PoisonError::into_inner) {
                Some(file) => file,
                none => none.insert(tempfile::tempfile().map_err(Error::Spill)?),
            };
            file.write_all(cast_slice(&shard.rest)).map_err(Error::Spill)?;
            shard.blocks.push((self.written, shard.rest.len()));
            self.written += shard.rest.len() as u64;
            shard.rest.clear();
        }
        room::reserve(&mut shard.rest, 1 + row.len())?;
        shard.rest.push(row.len() as u32);
        shard.rest.extend_from_slice(row);
        self.rows += 1;
        Ok(())
    }

    /// Visits every row, in an order that `seed` fixes, until `visit` breaks off.
    pub(super) fn visit(
        &self,
        seed: u64,
        mut visit: impl FnMut(&[u32]) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let (mut random, mut words, mut starts) = (Pcg64Mcg::seed_from_u64(seed), Vec::new(), Vec::new());
        // A shard that is larger than a window is taken in parts, whose blocks come from all over the data.
        let parts = |shard: &Shard| (shard.blocks.len() + 1).div_ceil(WINDOW / BLOCK);
        let mut order: Vec<_> =
            self.shards.iter().flat_map(|shard| (0..parts(shard)).map(move |part| (shard, part))).collect();
        order.shuffle(&mut random);
        for (index, &(shard, part)) in order.iter().enumerate() {
            for &(first, len) in shard.blocks.iter().skip(part).step_by(parts(shard)) {
                let (mut file, start) =
                    (self.file.lock().unwrap_or_else(PoisonError::into_inner), words.len());
                let file = file.as_mut().expect("a block has been written");
                room::reserve(&mut words, len)?;
                words.resize(start + len, 0);
                file.seek(SeekFrom::Start(4 * first))
                    .and_then(|_| file.read_exact(cast_slice_mut(&mut words[start..])))
                    .map_err(Error::Spill)?;
            }
            if part == 0 {
                room::reserve(&mut words, shard.rest.len())?;
                words.extend_from_slice(&shard.rest);
            }
            if 2 * words.len() < WINDOW && index + 1 < order.len() {
                continue;
            }
            let mut start = 0;
            while start < words.len() {
                room::reserve(&mut starts, 1)?;
                starts.push(start);
                start += 1 + words[start] as usize;
            }
            starts.shuffle(&mut random);
            for (turn, &start) in starts.iter().enumerate() {
                let row = |start: usize| &words[start + 1..][..words[start] as usize];
                starts
                    .get(turn + 8)
                    .into_iter()
                    .for_each(|&later| prefetch(&words[later..words.len().min(later + 48)]));
                if visit(row(start))?.is_break() {
                    return Ok(());
                }
            }
            starts.clear();
            words.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorted_rows_come_back_once_each_and_mixed() {
        const ROWS: u32 = 400_000;
        for shards in [1, 256] {
            let (mut spill, mut seen) = (Spill::new(shards, 0), Vec::new());
            (0..ROWS).for_each(|row| spill.push(&vec![row; 1 + row as usize % 13]).unwrap());
            spill
                .visit(1, |words| {
                    seen.extend(words.last().filter(|_| words.len() == 1 + words[0] as usize % 13));
                    Ok(ControlFlow::Continue(()))
                })
                .unwrap();
            let early = |batch: &[u32]| batch.iter().filter(|&&row| row < ROWS / 2).count();
            assert!(seen.chunks(1000).all(|batch| (400..600).contains(&early(batch))));
            seen.sort_unstable();
            assert!(spill.written > 0 && seen.into_iter().eq(0..ROWS));
        }
    }
}
