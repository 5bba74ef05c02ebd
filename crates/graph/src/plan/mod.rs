//! What the compiler makes and the engine runs: instructions on planned memory, and no machine code.
//!
//! The serialised form of these types is the executable's format.

mod describe;
mod executable;
mod validate;

use std::collections::BTreeMap;
use std::ops::Range;

use halfstep_dense::Settings;
use halfstep_dense::hpl::Benchmark;
use halfstep_kernels::elementwise::{Binary, Unary};
use halfstep_kernels::{Isa, ProductKernel, Reduction};
use serde::{Deserialize, Serialize};

pub use self::executable::Executable;
use crate::DType;
use crate::view::View;

/// The deepest nesting of repeats.
pub(crate) const MOST_NESTING: usize = 32;
/// The most terms in one fused formula, whose runs must all stay in the nearest cache.
pub(crate) const MOST_TERMS: usize = 24;
/// Temporaries start on cache lines.
pub(crate) const ALIGNMENT: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) isa: Isa,
    pub(crate) tuned: bool,
    pub(crate) declared: Declarations,
    pub(crate) programs: Vec<(String, Action)>,
    /// The size of the memory that all temporaries share.
    pub(crate) arena_bytes: usize,
}

impl Plan {
    pub(crate) fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.programs.iter().flat_map(|program| program.1.blocks()).flat_map(|(_, block)| &block.instructions)
    }
}

/// What lasts between programs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Declarations {
    pub(crate) variables: Vec<Variable>,
    pub(crate) streams: Vec<Signature>,
    pub(crate) factors: Vec<FactorSlot>,
    pub(crate) notes: BTreeMap<String, String>,
}

impl Declarations {
    pub(crate) fn variable_names(&self) -> impl Iterator<Item = Option<&str>> + Clone {
        self.variables.iter().map(|variable| variable.name.as_deref())
    }

    /// With `None` in the place of each stream that runs the other way.
    pub(crate) fn stream_names(&self, direction: Direction) -> impl Iterator<Item = Option<&str>> + Clone {
        self.streams.iter().map(move |stream| (stream.direction == direction).then_some(&*stream.name))
    }

    pub(crate) fn is_sharded(&self, place: Place) -> bool {
        matches!(place, Place::Variable(index) if self.variables[index].is_sharded)
    }

    pub(crate) fn factor_names(&self) -> impl Iterator<Item = Option<&str>> + Clone {
        self.factors.iter().map(|slot| Some(&*slot.name))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Start {
    Fill(f64),
    Uniform { bound: f64, seed: u64 },
    Stored,
}

impl Start {
    pub(crate) fn is_finite(self) -> bool {
        !matches!(self, Self::Fill(value) | Self::Uniform { bound: value, .. } if !value.is_finite())
    }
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FactorSlot {
    pub(crate) name: String,
    pub(crate) n: usize,
    pub(crate) settings: Settings,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Block {
    /// The bytes of each in the arena.
    pub(crate) temporaries: Vec<Range<usize>>,
    pub(crate) instructions: Vec<Instruction>,
    /// The streams that it uses, in order. They follow from the instructions.
    #[serde(skip)]
    pub(crate) streams: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Place {
    Variable(usize),
    Stream(usize),
    Temporary(usize),
}

/// Values that an instruction reads or writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Instruction {
    pub(crate) kind: Kind,
    pub(crate) reads: Vec<Region>,
    pub(crate) writes: Vec<Region>,
}

impl Instruction {
    pub(crate) fn regions(&self) -> impl Iterator<Item = &Region> {
        self.reads.iter().chain(&self.writes)
    }
}

/// Regions are contiguous, and there is one to write, unless it says otherwise here.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    Descend(Bagging, halfstep_embedding::Optimizer),
    /// Reads a matrix into these factors, and writes nothing.
    Factor(usize),
    /// Reads B. If it reads A too, it first factors that.
    Solve(usize),
    /// Reads nothing, and writes x and then the outcome.
    Benchmark(Benchmark),
    AllReduce,
    Replicas,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Bagging {
    pub(crate) mean: bool,
    pub(crate) weighted: bool,
    pub(crate) padding: Option<usize>,
}

/// A part of a formula, made from earlier ones. The last is the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Term {
    /// One of the instruction's reads.
    Read(usize),
    /// What the written region held.
    Own,
    /// The bits of an `f64`, since JSON has no infinity.
    Number(u64),
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
}
