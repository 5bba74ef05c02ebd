//! What the compiler makes and the engine runs: instructions on planned memory, and no machine code.
//!
//! These types are free to change. The executable's format has its own, in [`wire`].

mod describe;
mod executable;
mod names;
mod validate;
mod wire;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use halfstep_dense::Settings;
use halfstep_embedding::Duplicates;
use halfstep_hpl::Benchmark;
pub(crate) use halfstep_kernels::elementwise::Term;
use halfstep_kernels::embedding::{Decay, Rounding, Rule};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Isa, ProductKernel, Reduction};
use serde::{Deserialize, Serialize};

pub use self::executable::Executable;
pub(crate) use self::names::Names;
use crate::DType;
use crate::view::View;

/// The deepest nesting of repeats.
pub(crate) const MOST_NESTING: usize = 32;
/// The most terms in one fused formula, whose runs must all stay in the nearest cache.
pub(crate) const MOST_TERMS: usize = 24;
/// Temporaries start on cache lines.
pub(crate) const ALIGNMENT: usize = 64;

/// The first values of the variables that start from stored ones, by their numbers. A graph and its executables share
/// them.
pub(crate) type Stored = BTreeMap<usize, Arc<Buffer<u8>>>;

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) isa: Isa,
    pub(crate) tuned: bool,
    pub(crate) declared: Declarations,
    pub(crate) programs: Vec<(String, Action)>,
    /// The size of the memory that all temporaries share.
    pub(crate) arena_bytes: usize,
}

impl Plan {
    /// In the order of their numbers.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.programs.iter().flat_map(|program| program.1.blocks()).map(|(_, block)| block)
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks().flat_map(|block| &block.instructions)
    }
}

/// What lasts between programs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declarations {
    pub(crate) variables: Vec<Variable>,
    pub(crate) streams: Vec<Signature>,
    pub(crate) factors: Vec<FactorSlot>,
    pub(crate) notes: BTreeMap<String, String>,
}

impl Declarations {
    pub(crate) fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().filter_map(|variable| variable.name.as_deref())
    }

    pub(crate) fn is_sharded(&self, place: Place) -> bool {
        matches!(place, Place::Variable(index) if self.variables[index].is_sharded)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    /// A constant has none.
    pub(crate) name: Option<String>,
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) start: Start,
    /// Whether its rows are dealt out to the replicas in turn.
    pub(crate) is_sharded: bool,
}

impl Variable {
    pub(crate) fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.bytes()
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.bytes() / self.shape.first().unwrap_or(&1)
    }

    /// What each of so many `replicas` holds. The last row of a shard may be spare.
    pub(crate) fn bytes_among(&self, replicas: usize) -> usize {
        if self.is_sharded { self.shape[0].div_ceil(replicas) * self.row_bytes() } else { self.bytes() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Start {
    Fill(f64),
    Uniform { bound: f64, seed: u64 },
    Stored,
}

/// Which way a stream runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// From the host.
    Input,
    /// To the host.
    Output,
}

/// What passes through a stream in one step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Signature {
    pub name: String,
    pub direction: Direction,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub per_replica: bool,
}

impl Signature {
    pub(crate) fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.bytes()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct FactorSlot {
    pub(crate) name: String,
    pub(crate) n: usize,
    pub(crate) settings: Settings,
}

#[derive(Debug)]
pub(crate) enum Action {
    Block(Block),
    Repeat(u64, Vec<Action>),
}

impl Action {
    /// Every block, with the number of times that it runs.
    pub(crate) fn blocks(&self) -> Vec<(u64, &Block)> {
        match self {
            Self::Block(block) => vec![(1, block)],
            Self::Repeat(count, body) => body
                .iter()
                .flat_map(Self::blocks)
                .map(|(times, block)| (times.saturating_mul(*count), block))
                .collect(),
        }
    }

    pub(crate) fn blocks_mut(&mut self) -> Vec<&mut Block> {
        match self {
            Self::Block(block) => vec![block],
            Self::Repeat(_, body) => body.iter_mut().flat_map(Self::blocks_mut).collect(),
        }
    }
}

/// One step. Its temporaries are dead when it ends.
#[derive(Debug, Default)]
pub(crate) struct Block {
    /// The bytes of each in the arena.
    pub(crate) temporaries: Vec<Range<usize>>,
    pub(crate) instructions: Vec<Instruction>,
    /// The streams that it uses, in order. They follow from the instructions.
    pub(crate) streams: Vec<usize>,
    /// In an optimizer's step, the number of the instruction from which on all change variables. This too follows from
    /// the instructions.
    pub(crate) first_change: Option<usize>,
    /// Its place among the blocks of all programs.
    pub(crate) number: usize,
}

impl Block {
    /// For each temporary, the bytes from its start to the end of all that is used of it.
    pub(crate) fn used_bytes(&self) -> Vec<usize> {
        let mut used = vec![0; self.temporaries.len()];
        for region in self.instructions.iter().flat_map(Instruction::regions) {
            if let Place::Temporary(index) = region.place {
                let end = region.view.checked_end().expect("the plan was checked");
                used[index] = used[index].max(end * region.dtype.bytes());
            }
        }
        used
    }

    /// Sets its `number`, and the fields that follow from the instructions.
    fn complete(&mut self, number: usize) {
        self.number = number;
        let regions = self.instructions.iter().flat_map(Instruction::regions);
        let streams = regions.filter_map(|region| match region.place {
            Place::Stream(stream) => Some(stream),
            Place::Variable(_) | Place::Temporary(_) => None,
        });
        self.streams = streams.collect();
        self.streams.sort_unstable();
        self.streams.dedup();

        let is_update = |own: &Instruction| matches!(own.kind, Kind::CheckUpdate(_) | Kind::Descend(..));
        let is_change =
            |own: &&Instruction| own.writes.iter().any(|write| matches!(write.place, Place::Variable(_)));
        if self.instructions.iter().any(is_update) {
            let changes = self.instructions.iter().rev().take_while(is_change).count();
            self.first_change = Some(self.instructions.len() - changes);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Variable(usize),
    Stream(usize),
    Temporary(usize),
}

impl Place {
    pub(crate) fn variable(self) -> Option<usize> {
        if let Self::Variable(index) = self { Some(index) } else { None }
    }
}

/// Values that an instruction reads or writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) place: Place,
    pub(crate) dtype: DType,
    pub(crate) view: View,
}

impl Region {
    pub(crate) fn with(&self, view: View) -> Self {
        Self { view, ..*self }
    }
}

/// No place is among both the reads and the writes.
#[derive(Debug)]
pub(crate) struct Instruction {
    pub(crate) kind: Kind,
    pub(crate) reads: Vec<Region>,
    pub(crate) writes: Vec<Region>,
}

impl Instruction {
    pub(crate) fn regions(&self) -> impl Iterator<Item = &Region> {
        self.reads.iter().chain(&self.writes)
    }

    /// The table that it looks rows up in, changes, or writes the gradient of.
    pub(crate) fn table(&self) -> Option<&Region> {
        match self.kind {
            Kind::LookUp(_) => self.reads.first(),
            Kind::Scatter(_) | Kind::Descend(..) => self.writes.first(),
            _ => None,
        }
    }
}

/// Regions are contiguous, and there is one to write, unless it says otherwise here.
#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// Between any views.
    Copy,
    Convert,
    /// A formula for each value, from reads with any views.
    Map(Vec<Term>),
    /// The product of the first two reads, in blocks of `rows`. Each block then goes through `terms`.
    Product {
        kernel: ProductKernel,
        rows: usize,
        terms: Vec<Term>,
    },
    /// Reads (sets, count, dim), and writes the products of pairs. If it also reads the gradient by those, it writes
    /// the gradient by the sets.
    Pairs,
    /// Along the middle one of three axes.
    Reduce(Reduction),
    /// Reads a table, indices (bags, length), and perhaps weights.
    LookUp(Bagging),
    /// Reads the gradient of a look-up's result in the place of its table, and writes the table's gradient.
    Scatter(Bagging),
    /// Reads what `Scatter` does, then the learning rate and the steps taken. Writes a table and its state.
    Descend(Bagging, FusedOptimizer),
    /// Reads values of the dense update of this variable, and perhaps its learning rate. Writes nothing, and fails
    /// unless they are finite.
    CheckUpdate(usize),
    /// Reads a matrix into these factors, and writes nothing.
    Factor(usize),
    /// Reads B. If it reads A too, it first factors that.
    Solve(usize),
    /// Reads nothing, and writes x and then the outcome.
    Benchmark(Benchmark),
    AllReduce,
    Replicas,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bagging {
    pub(crate) mean: bool,
    pub(crate) weighted: bool,
    pub(crate) padding: Option<usize>,
}

/// The settings of a table's fused update, apart from the learning rate, which is a tensor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FusedOptimizer {
    pub(crate) rule: Rule,
    pub(crate) eps: f32,
    pub(crate) betas: (f32, f32),
    pub(crate) weight_decay: f32,
    pub(crate) decay: Decay,
    pub(crate) rounding: Rounding,
    pub(crate) duplicates: Duplicates,
    pub(crate) seed: u64,
}

impl FusedOptimizer {
    pub(crate) fn with_lr(self, lr: f32) -> halfstep_embedding::Optimizer {
        halfstep_embedding::Optimizer::new(self.rule)
            .lr(lr)
            .eps(self.eps)
            .betas(self.betas.0, self.betas.1)
            .weight_decay(self.decay, self.weight_decay)
            .rounding(self.rounding)
            .duplicates(self.duplicates)
            .seed(self.seed)
    }
}
