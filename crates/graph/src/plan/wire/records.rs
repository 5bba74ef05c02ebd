//! The format's records. Their names and their order are those in the file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::words::{
    Accuracy, Assume, BenchmarkMatrix, Binary, DType, Decay, Direction, Duplicates, Isa, LazySums, Precision,
    Reduction, Rounding, Rule, Unary,
};

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) isa: Isa,
    pub(super) tuned: bool,
    pub(super) declared: Declarations,
    /// Each after its name.
    pub(super) programs: Vec<(String, Action)>,
    pub(super) arena_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Declarations {
    pub(super) variables: Vec<Variable>,
    pub(super) streams: Vec<Stream>,
    pub(super) factors: Vec<Factors>,
    pub(super) notes: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Variable {
    pub(super) name: Option<String>,
    pub(super) dtype: DType,
    pub(super) shape: Vec<usize>,
    pub(super) start: Start,
    pub(super) is_sharded: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Start {
    Fill(f64),
    Uniform { bound: f64, seed: u64 },
    Stored,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stream {
    pub(super) name: String,
    pub(super) direction: Direction,
    pub(super) dtype: DType,
    pub(super) shape: Vec<usize>,
    pub(super) per_replica: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Factors {
    pub(super) name: String,
    pub(super) n: usize,
    pub(super) settings: SolverSettings,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SolverSettings {
    pub(super) precision: Option<Precision>,
    pub(super) assume: Assume,
    /// From version 3 on, and only if it is not the standard one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) accuracy: Option<Accuracy>,
    pub(super) fallback: bool,
    pub(super) force: bool,
    pub(super) block: Option<usize>,
    /// Rows and columns.
    pub(super) grid: Option<(usize, usize)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Block(Block),
    Repeat(u64, Vec<Action>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Block {
    pub(super) temporaries: Vec<ByteRange>,
    pub(super) instructions: Vec<Instruction>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ByteRange {
    pub(super) start: usize,
    pub(super) end: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Instruction {
    pub(super) kind: Kind,
    pub(super) reads: Vec<Region>,
    pub(super) writes: Vec<Region>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Region {
    pub(super) place: Place,
    pub(super) dtype: DType,
    pub(super) view: View,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Place {
    Variable(usize),
    Stream(usize),
    Temporary(usize),
}

#[derive(Serialize, Deserialize)]
pub(super) struct View {
    pub(super) offset: usize,
    /// The length and the stride of each axis.
    pub(super) axes: Vec<(usize, usize)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Copy,
    Convert,
    Map(Vec<Term>),
    Product {
        kernel: ProductKernel,
        rows: usize,
        terms: Vec<Term>,
    },
    Pairs,
    Reduce(Reduction),
    LookUp(Bagging),
    Scatter(Bagging),
    Descend(Bagging, Optimizer),
    Factor(usize),
    Solve(usize),
    Benchmark(Benchmark),
    AllReduce,
    Replicas,
    /// From version 2 on.
    CheckUpdate(usize),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Term {
    Read(usize),
    Own,
    /// The bits of an `f64`, since JSON has no infinity.
    Number(u64),
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ProductKernel {
    Tiles { depth: usize },
    Column,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Bagging {
    pub(super) mean: bool,
    pub(super) weighted: bool,
    pub(super) padding: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Optimizer {
    pub(super) rule: Rule,
    /// Always [`UNUSED_LR`]: the instruction reads its learning rate from memory.
    pub(super) lr: f32,
    pub(super) eps: f32,
    pub(super) betas: (f32, f32),
    pub(super) weight_decay: f32,
    pub(super) decay: Decay,
    pub(super) rounding: Rounding,
    pub(super) duplicates: Duplicates,
    pub(super) seed: u64,
}

pub(super) const UNUSED_LR: f32 = 0.01;

#[derive(Serialize, Deserialize)]
pub(super) struct Benchmark {
    pub(super) n: usize,
    pub(super) block: usize,
    /// Rows and columns.
    pub(super) grid: (usize, usize),
    pub(super) by_columns: bool,
    pub(super) matrix: BenchmarkMatrix,
    pub(super) precision: Option<Precision>,
    pub(super) schedule: Schedule,
    pub(super) lazy: Option<LazySums>,
    pub(super) warmup: bool,
    pub(super) threshold: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Schedule {
    Plain,
    Lookahead,
    /// With its number of buffers.
    Ring(usize),
}
