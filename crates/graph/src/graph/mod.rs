//! The graph, and the declaration of what lasts between programs: variables, streams and factors.

mod composite;
mod gradients;
mod node;
mod ops;
mod optimizer;
mod program;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use halfstep_dense::Solver;

pub(crate) use self::node::{Node, Op};
pub use self::node::{Operand, Pooling, Tensor};
pub use self::optimizer::{Optimizer, Rule};
pub(crate) use self::program::{Effect, Structure};
pub use self::program::{Program, Step};
use crate::error::find;
use crate::plan::{Declarations, Direction, FactorSlot, Signature, Start, Variable};
use crate::view::{MOST_AXES, checked_len};
use crate::{DType, Element, Error};

/// The values that a variable has when its executable is attached.
#[derive(Clone, Debug)]
pub struct Init(Start, Option<(DType, Vec<u8>)>);

impl Init {
    /// Zeros.
    pub const ZEROS: Self = Self(Start::Fill(0.0), None);

    /// One value everywhere.
    pub fn fill(value: f64) -> Self {
        Self(Start::Fill(value), None)
    }

    /// Random values between −`bound` and `bound`, the same on every machine and replica.
    pub fn uniform(bound: f64, seed: u64) -> Self {
        Self(Start::Uniform { bound, seed }, None)
    }

    /// These values in row-major order, which the executable then holds.
    pub fn values<T: Element>(values: &[T]) -> Self {
        Self::bytes(T::DTYPE, bytemuck::cast_slice(values))
    }

    #[doc(hidden)]
    pub fn bytes(dtype: DType, bytes: &[u8]) -> Self {
        Self(Start::Stored, Some((dtype, bytes.to_vec())))
    }
}

/// The factors of a square matrix, which last between programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factors {
    graph: u32,
    index: usize,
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
    pub(crate) stored: BTreeMap<usize, Vec<u8>>,
    pub(crate) programs: Vec<(String, Structure)>,
}

impl Default for Graph {
    fn default() -> Self {
        static GRAPHS: AtomicU32 = AtomicU32::new(0);
        let (nodes, declared, stored, programs) = Default::default();
        Self { id: GRAPHS.fetch_add(1, Ordering::Relaxed), nodes, declared, stored, programs }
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
        refuse_duplicate("variable", name, self.declared.variable_names())?;
        self.declare(Some(name), dtype, shape, init)
    }

    /// A tensor that never changes.
    pub fn constant(&mut self, dtype: DType, shape: &[usize], init: Init) -> Result<Tensor, Error> {
        self.declare(None, dtype, shape, init)
    }

    fn declare(
        &mut self,
        name: Option<&str>,
        dtype: DType,
        shape: &[usize],
        Init(start, values): Init,
    ) -> Result<Tensor, Error> {
        let (operation, index) =
            (if name.is_some() { "variable" } else { "constant" }, self.declared.variables.len());
        let len = check_shape(operation, dtype, shape)?;
        let refuse =
            |reason| Err(Error::Operation { operation, operands: vec![(dtype, shape.into())], reason });
        match values {
            Some((given, bytes)) if given != dtype || bytes.len() != len * dtype.bytes() => {
                return refuse(format!(
                    "it cannot start from {} values of {given}",
                    bytes.len() / given.bytes()
                ));
            }
            Some((_, bytes)) => drop(self.stored.insert(index, bytes)),
            None if !start.is_finite() => return refuse("its first values must be finite".to_owned()),
            None => {}
        }
        self.declared.variables.push(Variable {
            name: name.map(str::to_owned),
            dtype,
            shape: shape.into(),
            start,
            is_sharded: false,
        });
        self.push(Op::Variable(index), &[], dtype, shape.into())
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
        refuse_duplicate("stream", name, self.declared.stream_names(direction))?;
        self.declared.streams.push(Signature {
            name: name.to_owned(),
            direction,
            dtype,
            shape: shape.into(),
            per_replica: false,
        });
        Ok(self.declared.streams.len() - 1)
    }

    /// Gives the streams called `name` a value for each replica. Otherwise all replicas get the same input, and
    /// an output is that of the first.
    pub fn per_replica(&mut self, name: &str) -> Result<(), Error> {
        let streams = &mut self.declared.streams;
        find("stream", name, streams.iter().map(|stream| Some(&*stream.name)))?;
        streams.iter_mut().for_each(|stream| stream.per_replica |= stream.name == name);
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
        refuse_duplicate("set of factors", name, self.declared.factor_names())?;
        check_shape("factors", DType::F64, &[n, n])?;
        solver.settings().check()?;
        self.declared.factors.push(FactorSlot { name: name.to_owned(), n, settings: solver.settings() });
        Ok(Factors { graph: self.id, index: self.declared.factors.len() - 1 })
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
        if holds {
            return Ok(());
        }
        let operands =
            operands.iter().map(|&tensor| self.node(tensor).map(|node| (node.dtype, node.shape.clone())));
        Err(Error::Operation {
            operation,
            operands: operands.collect::<Result<_, _>>()?,
            reason: reason.to_string(),
        })
    }
}

fn check_shape(operation: &'static str, dtype: DType, shape: &[usize]) -> Result<usize, Error> {
    checked_len(shape).ok_or_else(|| Error::Operation {
        operation,
        operands: vec![(dtype, shape.into())],
        reason: format!("a tensor has up to {MOST_AXES} axes, and from 1 to 2^48 values"),
    })
}

fn refuse_duplicate<'a>(
    what: &'static str,
    name: &str,
    mut names: impl Iterator<Item = Option<&'a str>>,
) -> Result<(), Error> {
    if names.any(|known| known == Some(name)) {
        Err(Error::Duplicate { what, name: name.to_owned() })
    } else {
        Ok(())
    }
}
