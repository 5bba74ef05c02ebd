//! The order, the type and the instruction set, which together fix the layout and the code.

use super::{LANES, LARGEST_IN_LOCKSTEP};
use crate::{Cpu, Isa};

/// What all the matrices and vectors of one computation have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    cpu: Cpu,
    n: usize,
    is_complex: bool,
}

impl Shape {
    /// For matrices of order `n`. There is none for an empty matrix, nor for the portable kernels, whose CPU may lack
    /// a fused multiply-add.
    pub fn new(cpu: Cpu, n: usize, is_complex: bool) -> Option<Self> {
        let has_code = cpu.isa() != Isa::Portable || cfg!(test);
        if has_code && n > 0 { Some(Self { cpu, n, is_complex }) } else { None }
    }

    /// The kernels.
    #[inline]
    pub fn cpu(self) -> Cpu {
        self.cpu
    }

    /// The order.
    #[inline]
    pub fn n(self) -> usize {
        self.n
    }

    /// Whether the entries are complex.
    #[inline]
    pub fn is_complex(self) -> bool {
        self.is_complex
    }

    /// The real values in an entry.
    #[inline]
    pub fn parts(self) -> usize {
        1 + usize::from(self.is_complex)
    }

    /// Whether each lane has a matrix of its own.
    #[inline]
    pub fn is_lockstep(self) -> bool {
        self.n <= LARGEST_IN_LOCKSTEP
    }

    #[inline(always)]
    pub(super) fn isa(self) -> Isa {
        self.cpu.isa()
    }

    /// The lines of a matrix, and the blocks of one vector.
    #[inline(always)]
    pub(super) fn lines(self) -> usize {
        if self.is_lockstep() { self.n } else { self.n.div_ceil(LANES) }
    }

    /// The blocks in a line of a matrix.
    #[inline(always)]
    pub(super) fn line_len(self) -> usize {
        if self.is_lockstep() { self.n } else { self.n.next_multiple_of(LANES) }
    }

    /// The blocks in a line of so many vectors.
    #[inline(always)]
    pub(super) fn width(self, vectors: usize) -> usize {
        if self.is_lockstep() { 1 } else { vectors }
    }
}
