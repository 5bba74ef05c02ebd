//! Gives each temporary a place in the arena, and reuses that place once it is dead.

use std::collections::BTreeMap;

use crate::plan::{ALIGNMENT, Block, Place, Region};

/// Moves each temporary, as it is first written, to the lowest gap that holds it. Returns the bytes that they span.
pub(super) fn place(block: &mut Block, reuse: bool) -> usize {
    let temporary =
        |region: &Region| if let Place::Temporary(index) = region.place { Some(index) } else { None };
    let mut last_use = vec![None; block.temporaries.len()];
    for (time, instruction) in block.instructions.iter().enumerate() {
        instruction.regions().filter_map(temporary).for_each(|index| last_use[index] = Some(time));
    }

    let (mut sizes, mut alive, mut span) =
        (std::mem::take(&mut block.temporaries), BTreeMap::<usize, usize>::new(), 0usize);
    // Temporaries are numbered anew, which drops any that lost their use.
    let mut numbers = vec![None; sizes.len()];
    for (time, instruction) in block.instructions.iter_mut().enumerate() {
        for index in instruction.writes.iter().filter_map(temporary) {
            numbers[index].get_or_insert_with(|| {
                let (len, mut start) =
                    (sizes[index].len().next_multiple_of(ALIGNMENT), if reuse { 0 } else { span });
                for (&next, &end) in alive.range(start..) {
                    if next - start >= len {
                        break;
                    }
                    start = end;
                }
                sizes[index] = start..start.saturating_add(len);
                span = span.max(sizes[index].end);
                alive.insert(start, sizes[index].end);
                block.temporaries.push(sizes[index].clone());
                block.temporaries.len() - 1
            });
        }
        for region in instruction.reads.iter_mut().chain(&mut instruction.writes) {
            let Some(index) = temporary(region) else { continue };
            region.place = Place::Temporary(numbers[index].expect("it is written before it is read"));
            if last_use[index] == Some(time) {
                alive.remove(&sizes[index].start);
            }
        }
    }
    span
}
