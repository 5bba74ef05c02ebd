//! Gives each temporary a place in the arena, and reuses that place once it is dead.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::plan::{ALIGNMENT, Block, Place, Region};

/// Moves each temporary, as it is first written, to the lowest gap that holds it. Returns the bytes that they span.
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

/// The free parts of the arena. A backward pass keeps very many temporaries alive, but leaves few gaps between them.
#[derive(Default)]
struct Gaps {
    /// The end of each, by its start.
    ends: BTreeMap<usize, usize>,
    /// All from here on is free.
    top: usize,
}

impl Gaps {
    fn take(&mut self, len: usize) -> Range<usize> {
        let Some((&start, &end)) = self.ends.iter().find(|&(start, end)| end - start >= len) else {
            let start = self.top;
            self.top = start.saturating_add(len);
            return start..self.top;
        };
        self.ends.remove(&start);
        self.ends.extend((start + len < end).then_some((start + len, end)));
        start..start + len
    }

    fn give_back(&mut self, Range { mut start, end }: Range<usize>) {
        let end = self.ends.remove(&end).unwrap_or(end);
        if let Some((&before, _)) = self.ends.range(..start).next_back().filter(|&(_, &last)| last == start) {
            self.ends.remove(&before);
            start = before;
        }
        if end == self.top {
            self.top = start;
        } else {
            self.ends.insert(start, end);
        }
    }
}
