//! The graph, and the declaration of what lasts between programs: variables, streams and factors.

mod composite;
mod gradients;
mod init;
mod node;
mod ops;
mod optimizer;
mod program;
mod rule;
mod solves;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};

use halfstep_dense::Solver;
use halfstep_kernels::DefaultFloatMode;

pub use self::init::Init;
pub(crate) use self::node::{Node, Op};
pub use self::node::{Operand, Pooling, Tensor};
pub use self::optimizer::Optimizer;
pub(crate) use self::program::{Effect, Structure};
pub use self::program::{Program, Step};
pub use self::rule::Rule;
use crate::plan::{Declarations, Direction, FactorSlot, Names, Signature, Stored, Variable};
use crate::view::{MOST_AXES, checked_len};
use crate::{DType, Error};

/// The factors of a square matrix, which last between programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factors {
    graph: u32,
    index: usize,
}

/// What has been declared about one set of factors, for the checks in [`solves`].
#[derive(Debug, Default)]
struct FactorUses {
    /// The nodes that some step factors.
    matrices: Vec<usize>,
    /// The nodes by which a loss that depends on these factors has been differentiated.
    differentiated: HashSet<usize>,
}

/// Far above what people build, and about as many as the file of an executable can hold.
const MOST_OPERATIONS: usize = 1 << 18;

/// Tensors, and named programs that compute and change them. Building one computes nothing.
#[derive(Debug)]
pub struct Graph {
    /// Tells this graph's handles from those of others.
    id: u32,
    /// Each comes after its inputs.
    pub(crate) nodes: Vec<Node>,
    pub(crate) declared: Declarations,
    /// The values of the variables that start from stored ones.
    pub(crate) stored: Stored,
    pub(crate) programs: Vec<(String, Structure)>,
    names: Names,
    /// For each set of factors.
    factor_uses: Vec<FactorUses>,
    /// The rule of each variable that is optimized, and the parts of its optimizer's state.
    rules: HashMap<usize, Rule>,
    states: HashMap<(usize, &'static str), Tensor>,
}

impl Default for Graph {
    fn default() -> Self {
        static GRAPHS: AtomicU32 = AtomicU32::new(0);
        Self {
            id: GRAPHS.fetch_add(1, Ordering::Relaxed),
            nodes: Vec::new(),
            declared: Declarations::default(),
            stored: Stored::new(),
            programs: Vec::new(),
            names: Names::new(),
            factor_uses: Vec::new(),
            rules: HashMap::new(),
            states: HashMap::new(),
        }
    }
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// A tensor that keeps its values between programs, and that the host can read and write by name.
    pub fn variable(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        init: Init,
    ) -> Result<Tensor, Error> {
        let _mode = DefaultFloatMode::enter();
        self.names.variables.check_free(name)?;
        self.declare(Some(name), dtype, shape, init)
    }

    /// A tensor that never changes.
    pub fn constant(&mut self, dtype: DType, shape: &[usize], init: Init) -> Result<Tensor, Error> {
        let _mode = DefaultFloatMode::enter();
        self.declare(None, dtype, shape, init)
    }

    fn declare(
        &mut self,
        name: Option<&str>,
        dtype: DType,
        shape: &[usize],
        init: Init,
    ) -> Result<Tensor, Error> {
        let operation = if name.is_some() { "variable" } else { "constant" };
        let len = check_shape(operation, dtype, shape)?;
        if let Err(reason) = init.check(dtype, len) {
            return Err(Error::Operation { operation, operands: vec![(dtype, shape.into())], reason });
        }
        let index = self.declared.variables.len();
        let tensor = self.push(Op::Variable(index), &[], dtype, shape.into())?;
        if let Some((_, Ok(bytes))) = init.values {
            self.stored.insert(index, bytes);
        }
        if let Some(name) = name {
            self.names.variables.insert(name, index);
        }
        self.declared.variables.push(Variable {
            name: name.map(str::to_owned),
            dtype,
            shape: shape.into(),
            start: init.start,
            is_sharded: false,
        });
        Ok(tensor)
    }

    /// A tensor whose values come from the host through the stream `name`. They are read where they lie.
    pub fn input(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<Tensor, Error> {
        check_shape("input", dtype, shape)?;
        let stream = self.stream(name, Direction::Input, dtype, shape)?;
        self.push(Op::Input(stream), &[], dtype, shape.into())
    }

    fn stream(
        &mut self,
        name: &str,
        direction: Direction,
        dtype: DType,
        shape: &[usize],
    ) -> Result<usize, Error> {
        if self.names.streams(direction).get(name).is_some() {
            return Err(Error::Duplicate { what: "stream", name: name.to_owned() });
        }
        let index = self.declared.streams.len();
        self.names.streams_mut(direction).insert(name, index);
        self.declared.streams.push(Signature {
            name: name.to_owned(),
            direction,
            dtype,
            shape: shape.into(),
            per_replica: false,
        });
        Ok(index)
    }

    /// Gives the streams called `name` a value for each replica. Otherwise all replicas get the same input, and
    /// an output is that of the first.
    pub fn per_replica(&mut self, name: &str) -> Result<(), Error> {
        let found =
            [Direction::Input, Direction::Output].map(|direction| self.names.streams(direction).get(name));
        if found == [None, None] {
            let known = self.declared.streams.iter().map(|stream| stream.name.clone()).collect();
            return Err(Error::Unknown { what: "stream", name: name.to_owned(), known });
        }
        for stream in found.into_iter().flatten() {
            self.declared.streams[stream].per_replica = true;
        }
        Ok(())
    }

    /// Deals the rows of a table out to the replicas, which then train it as one: a step follows the sum of their
    /// gradients. Only look-ups and the fused update may use it. Call this before [`descend`](Self::descend).
    pub fn shard(&mut self, table: Tensor) -> Result<(), Error> {
        let index = self.named_variable("shard", table)?;
        self.require(self.shape(table)?.len() == 2, "shard", &[table], "a table is (rows, dim)")?;
        self.declared.variables[index].is_sharded = true;
        Ok(())
    }

    /// A place for the factors of a matrix of order `n`. `solver` gives the options, and the device the threads and
    /// the instruction set.
    pub fn factors(&mut self, name: &str, n: usize, solver: &Solver) -> Result<Factors, Error> {
        self.names.factors.check_free(name)?;
        check_shape("factors", DType::F64, &[n, n])?;
        solver.settings().check()?;
        let index = self.declared.factors.len();
        self.names.factors.insert(name, index);
        self.declared.factors.push(FactorSlot { name: name.to_owned(), n, settings: solver.settings() });
        self.factor_uses.push(FactorUses::default());
        Ok(Factors { graph: self.id, index })
    }

    /// Keeps a text in the executable, for an application to [read](crate::Executable::note) after loading it.
    pub fn note(&mut self, key: &str, text: &str) {
        self.declared.notes.insert(key.to_owned(), text.to_owned());
    }

    /// The shape of a tensor.
    pub fn shape(&self, tensor: Tensor) -> Result<&[usize], Error> {
        Ok(&self.node(tensor)?.shape)
    }

    /// The type of a tensor.
    pub fn dtype(&self, tensor: Tensor) -> Result<DType, Error> {
        Ok(self.node(tensor)?.dtype)
    }

    fn node(&self, tensor: Tensor) -> Result<&Node, Error> {
        self.nodes.get(tensor.index).filter(|_| tensor.graph == self.id).ok_or(Error::Foreign)
    }

    fn slot(&self, factors: Factors) -> Result<&FactorSlot, Error> {
        self.declared.factors.get(factors.index).filter(|_| factors.graph == self.id).ok_or(Error::Foreign)
    }

    fn tensor(&self, index: usize) -> Tensor {
        Tensor { graph: self.id, index }
    }

    fn push(&mut self, op: Op, inputs: &[Tensor], dtype: DType, shape: Vec<usize>) -> Result<Tensor, Error> {
        check_shape(op.name(), dtype, &shape)?;
        self.require(
            self.nodes.len() < MOST_OPERATIONS,
            op.name(),
            inputs,
            format_args!("a graph has at most {MOST_OPERATIONS} operations"),
        )?;
        self.nodes.push(Node { op, inputs: inputs.iter().map(|input| input.index).collect(), dtype, shape });
        Ok(self.tensor(self.nodes.len() - 1))
    }

    /// Fails with the operands' types and shapes unless the condition `holds`.
    fn require(
        &self,
        holds: bool,
        operation: &'static str,
        operands: &[Tensor],
        reason: impl std::fmt::Display,
    ) -> Result<(), Error> {
        if holds { Ok(()) } else { Err(self.refusal(operation, operands, reason)) }
    }

    fn refusal(&self, operation: &'static str, operands: &[Tensor], reason: impl std::fmt::Display) -> Error {
        let described =
            operands.iter().map(|&tensor| self.node(tensor).map(|node| (node.dtype, node.shape.clone())));
        match described.collect() {
            Ok(operands) => Error::Operation { operation, operands, reason: reason.to_string() },
            Err(foreign) => foreign,
        }
    }
}

fn check_shape(operation: &'static str, dtype: DType, shape: &[usize]) -> Result<usize, Error> {
    checked_len(shape).ok_or_else(|| Error::Operation {
        operation,
        operands: vec![(dtype, shape.into())],
        reason: format!("a tensor has up to {MOST_AXES} axes, and from 1 to 2^48 values"),
    })
}
