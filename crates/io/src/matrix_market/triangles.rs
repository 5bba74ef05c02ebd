//! Completes a symmetric or skew-symmetric matrix from entries that may lie in either triangle, or in both.

use std::collections::HashMap;

use halfstep_kernels::memory::{MemoryError, zeros};

use super::banner::Symmetry;
use crate::error::{Fault, ReadErrorKind};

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

    /// Records that `line` has just added to `values[place]`.
    pub fn record(&mut self, values: &[f64], place: usize, line: u64) {
        let across = self.across(place);
        if across == place {
            return;
        }
        self.stated[place / 64] |= 1 << (place % 64);
        if self.is_stated(across) {
            if values[across] == self.symmetry.mirror(values[place]) {
                self.lines.remove(&place.min(across));
            } else if self.lines.len() < MOST_LINES_KEPT {
                self.lines.insert(place.min(across), line);
            }
        }
    }

    /// Mirrors each entry that was stated on one side, and checks those stated on both.
    pub fn complete(&self, values: &mut [f64]) -> Result<(), Fault> {
        let words = self.stated.iter().enumerate().filter(|&(_, &bits)| bits != 0);
        for place in
            words.flat_map(|(word, _)| word * 64..(word + 1) * 64).filter(|&place| self.is_stated(place))
        {
            let across = self.across(place);
            let expected = self.symmetry.mirror(values[place]);
            if !self.is_stated(across) {
                values[across] = expected;
            } else if values[across] != expected {
                let kind = ReadErrorKind::TrianglesDisagree {
                    symmetry: self.symmetry.name(),
                    row: place % self.n + 1,
                    column: place / self.n + 1,
                    value: values[place],
                    mirrored: values[across],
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
