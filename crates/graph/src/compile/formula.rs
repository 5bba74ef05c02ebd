//! Element-wise operations that have been fused, and wait for a place for their result.

use halfstep_kernels::ProductKernel;

use crate::plan::{Instruction, Kind, Region, Term};

/// Rows of a product's block, and the depth of its sweeps, at which both packed operands stay in a core's cache.
const BLOCK: (usize, usize) = (384, 256);

#[derive(Default)]
pub(super) struct Formula {
    /// The operands of a product that [`Term::Own`] stands for.
    pub(super) product: Option<(ProductKernel, [Region; 2])>,
    pub(super) reads: Vec<Region>,
    pub(super) terms: Vec<Term>,
}

impl Formula {
    pub(super) fn number(value: f64) -> Self {
        Self { terms: vec![Term::Number(value.to_bits())], ..Self::default() }
    }

    pub(super) fn read(region: &Region) -> Self {
        Self { product: None, reads: vec![region.with(region.view.merged())], terms: vec![Term::Read(0)] }
    }

    pub(super) fn product(operands: [Region; 2], by_column: bool) -> Self {
        let kernel = if by_column { ProductKernel::Column } else { ProductKernel::Tiles { depth: BLOCK.1 } };
        Self { product: Some((kernel, operands)), reads: Vec::new(), terms: vec![Term::Own] }
    }

    /// Takes in the terms of `other`, and returns the number of its result. At most one of the two has a product.
    pub(super) fn absorb(&mut self, other: Self) -> usize {
        self.product = self.product.take().or(other.product);
        let (reads, terms) = (self.reads.len(), self.terms.len());
        self.reads.extend(other.reads);
        self.terms.extend(other.terms.into_iter().map(|term| match term {
            Term::Read(read) => Term::Read(reads + read),
            Term::Unary(function, x) => Term::Unary(function, terms + x),
            Term::Binary(function, x, y) => Term::Binary(function, terms + x, terms + y),
            Term::Own | Term::Number(_) => term,
        }));
        self.terms.len() - 1
    }

    /// The instruction that computes it into `out`. Whatever it reads of that place must be `out` itself.
    pub(super) fn into_instruction(self, out: Region) -> Instruction {
        let mut reads: Vec<_> = self.product.iter().flat_map(|product| product.1.clone()).collect();
        let renumber = |term| match term {
            Term::Read(read) if self.reads[read].place == out.place => Term::Own,
            Term::Read(read) => {
                reads.push(self.reads[read].clone());
                Term::Read(reads.len() - 1)
            }
            _ => term,
        };
        let terms = self.terms.into_iter().map(renumber).collect();
        let kind = match self.product {
            Some((kernel, _)) => Kind::Product { kernel, rows: BLOCK.0, terms },
            None => Kind::Map(terms),
        };
        Instruction { kind, reads, writes: vec![out] }
    }
}
