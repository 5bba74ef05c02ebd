//! Gives each temporary a place in the arena, and reuses that place once it is dead.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::plan::{ALIGNMENT, Block, Place, Region};

/// Moves each temporary, as it is first written, to the smallest gap that holds it. Returns the bytes that they span.
pub(super) fn place(block: &mut Block, reuse: bool) -> usize {
    let temporary =
        |region: &Region| if let Place::Temporary(index) = region.place { Some(index) } else { None };
    let mut last_use = vec![None; block.temporaries.len()];
    for (time, instruction) in block.instructions.iter().enumerate() {
        instruction.regions().filter_map(temporary).for_each(|index| last_use[index] = Some(time));
    }

    let (mut sizes, mut gaps, mut span) = (std::mem::take(&mut block.temporaries), Gaps::default(), 0usize);
    // Temporaries are numbered anew, which drops any that lost their use.
    let mut numbers = vec![None; sizes.len()];
    for (time, instruction) in block.instructions.iter_mut().enumerate() {
        for index in instruction.writes.iter().filter_map(temporary) {
            numbers[index].get_or_insert_with(|| {
                sizes[index] = gaps.take(sizes[index].len().next_multiple_of(ALIGNMENT));
                span = span.max(sizes[index].end);
                block.temporaries.push(sizes[index].clone());
                block.temporaries.len() - 1
            });
        }
        for region in instruction.reads.iter_mut().chain(&mut instruction.writes) {
            let Some(index) = temporary(region) else { continue };
            region.place = Place::Temporary(numbers[index].expect("it is written before it is read"));
            if reuse && last_use[index].take_if(|last| *last == time).is_some() {
                gaps.give_back(sizes[index].clone());
            }
        }
    }
    span
}

/// The free parts of the arena. A step on thousands of variables can leave thousands of them.
#[derive(Default)]
struct Gaps {
    /// The end of each, by its start.
    ends: BTreeMap<usize, usize>,
    /// The length and the start of each.
    by_length: BTreeSet<(usize, usize)>,
    /// All from here on is free.
    top: usize,
}

impl Gaps {
    fn take(&mut self, len: usize) -> Range<usize> {
        let Some(&(room, start)) = self.by_length.range((len, 0)..).next() else {
            let start = self.top;
            self.top = start.saturating_add(len);
            return start..self.top;
        };
        self.remove(start);
        if len < room {
            self.insert(start + len..start + room);
        }
        start..start + len
    }

    fn give_back(&mut self, mut gap: Range<usize>) {
        if let Some(end) = self.remove(gap.end) {
            gap.end = end;
        }
        if let Some((&start, &end)) = self.ends.range(..gap.start).next_back()
            && end == gap.start
        {
            self.remove(start);
            gap.start = start;
        }
        if gap.end == self.top {
            self.top = gap.start;
        } else {
            self.insert(gap);
        }
    }

    fn insert(&mut self, gap: Range<usize>) {
        self.ends.insert(gap.start, gap.end);
        self.by_length.insert((gap.len(), gap.start));
    }

    /// Takes out the gap at `start` if there is one, and returns its end.
    fn remove(&mut self, start: usize) -> Option<usize> {
        let end = self.ends.remove(&start)?;
        self.by_length.remove(&(end - start, start));
        Some(end)
    }
}
