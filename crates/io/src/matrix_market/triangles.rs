//! Completes a matrix with a symmetry from entries that may lie in either triangle, or in both.

use std::collections::HashMap;

use halfstep_kernels::memory::{MemoryError, zeros};

use super::banner::Symmetry;
use crate::draft::Draft;
use crate::error::{Fault, ReadErrorKind};
use crate::number::Shortest;

/// Lines are kept only for a message, so a file that disagrees everywhere need not fill memory with them.
const MOST_LINES_KEPT: usize = 4096;

/// Entries add up, so the triangles can be compared only once all have arrived.
pub(super) struct Triangles {
    symmetry: Symmetry,
    n: usize,
    /// One bit for each place that the file names: a stated zero can disagree, and an absent entry cannot.
    stated: Vec<u64>,
    /// For places in the lower triangle that differ from their mirror so far, the last line to touch either.
    lines: HashMap<usize, u64>,
}

impl Triangles {
    pub fn new(symmetry: Symmetry, n: usize) -> Result<Self, MemoryError> {
        Ok(Self { symmetry, n, stated: zeros((n * n).div_ceil(64), 1)?, lines: HashMap::new() })
    }

    /// Records that `line` has just added to the entry at `place`.
    pub fn record(&mut self, matrix: &Draft, place: usize, line: u64) {
        let across = self.across(place);
        if across == place {
            return;
        }
        self.stated[place / 64] |= 1 << (place % 64);
        if self.is_stated(across) {
            if matrix.get(across) == self.symmetry.mirror(matrix.get(place)) {
                self.lines.remove(&place.min(across));
            } else if self.lines.len() < MOST_LINES_KEPT {
                self.lines.insert(place.min(across), line);
            }
        }
    }

    /// Mirrors each entry that was stated on one side, and checks those stated on both.
    pub fn complete(&self, matrix: &mut Draft) -> Result<(), Fault> {
        let words = self.stated.iter().enumerate().filter(|&(_, &bits)| bits != 0);
        for place in
            words.flat_map(|(word, _)| word * 64..(word + 1) * 64).filter(|&place| self.is_stated(place))
        {
            let across = self.across(place);
            let expected = self.symmetry.mirror(matrix.get(place));
            if !self.is_stated(across) {
                matrix.set(across, expected);
            } else if matrix.get(across) != expected {
                let spelt = |place| Shortest(matrix.get(place), matrix.parts == 2).to_string();
                let kind = ReadErrorKind::TrianglesDisagree {
                    symmetry: self.symmetry.name(),
                    row: place % self.n + 1,
                    column: place / self.n + 1,
                    value: spelt(place),
                    mirrored: spelt(across),
                };
                return Err(match self.lines.get(&place) {
                    Some(&line) => kind.at(line),
                    None => kind.into(),
                });
            }
        }
        Ok(())
    }

    fn across(&self, place: usize) -> usize {
        place % self.n * self.n + place / self.n
    }

    fn is_stated(&self, place: usize) -> bool {
        self.stated[place / 64] >> (place % 64) & 1 == 1
    }
}
