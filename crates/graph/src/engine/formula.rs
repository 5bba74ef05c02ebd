//! Evaluates a fused formula, one short run of values at a time, so that its intermediate results stay in the
//! nearest cache.

use bytemuck::cast_slice_mut;
use halfstep_kernels::{Cpu, Real};

use super::memory::Sources;
use crate::plan::{MOST_TERMS, Region, Term};

/// Bytes in one term's run.
const RUN: usize = 2048;
/// Bytes for the runs of all terms.
pub(super) const REGISTER_BYTES: usize = MOST_TERMS * RUN;

pub(super) struct Formula<'a, 'h> {
    pub(super) cpu: Cpu,
    pub(super) terms: &'a [Term],
    pub(super) reads: &'a [Region],
    pub(super) sources: &'a Sources<'a, 'h>,
}

impl Formula<'_, '_> {
    /// Sets `out`, which holds the result's values from number `first` on.
    pub(super) fn evaluate<T: Real>(&self, first: usize, out: &mut [T], registers: &mut [u8]) {
        if self.terms == [Term::Own] {
            return;
        }
        // The place of each read, and where it starts if it is contiguous.
        let mut places: [(&[T], Option<usize>); MOST_TERMS] = [(&[], None); MOST_TERMS];
        for (place, term) in places.iter_mut().zip(self.terms) {
            if let &Term::Read(read) = term {
                *place = (
                    self.sources.place(&self.reads[read]),
                    self.reads[read].view.range().map(|range| range.start),
                );
            }
        }
        let width = RUN / size_of::<T>();
        for (start, out) in (first..).step_by(width).zip(out.chunks_mut(width)) {
            let (len, mut out) = (out.len(), Some(out));
            let mut runs: [&[T]; MOST_TERMS] = [&[]; MOST_TERMS];
            for ((index, &term), register) in
                self.terms.iter().enumerate().zip(cast_slice_mut(registers).chunks_mut(width))
            {
                let is_last = index + 1 == self.terms.len();
                let target = out.take_if(|_| is_last).unwrap_or(&mut register[..len]);
                match (term, places[index]) {
                    (Term::Read(_), (place, Some(offset))) if !is_last => {
                        runs[index] = &place[offset + start..][..len];
                        continue;
                    }
                    (Term::Read(read), (place, _)) => self.cpu.vectorized(
                        #[inline(always)]
                        || self.reads[read].view.gather(place, start, target),
                    ),
                    (Term::Own, _) => out.iter().for_each(|out| target.copy_from_slice(out)),
                    // A register keeps its number from the first run.
                    (Term::Number(bits), _) if start == first || is_last => {
                        target.fill(T::from_f64(f64::from_bits(bits)))
                    }
                    (Term::Number(_), _) => {}
                    (Term::Unary(function, x), _) => function.apply(self.cpu, runs[x], target),
                    (Term::Binary(function, x, y), _) => function.apply(self.cpu, runs[x], runs[y], target),
                }
                runs[index] = target;
            }
        }
    }
}
