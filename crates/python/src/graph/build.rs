//! Building a graph, and compiling it.

use halfstep::graph::{self, Compiler, Init, Operand, Optimizer};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::{Executable, Program, Step};
use crate::errors::{bad_input, from_graph, named};
use crate::interrupt::interruptible;
use crate::solver::Solver;

#[pyclass(frozen, from_py_object, module = "halfstep._native")]
#[derive(Clone, Copy)]
pub(crate) struct Tensor(graph::Tensor);

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Factors(graph::Factors);

#[derive(FromPyObject)]
enum Given {
    Tensor(Tensor),
    Number(f64),
}

impl From<Given> for Operand {
    fn from(given: Given) -> Self {
        match given {
            Given::Tensor(tensor) => tensor.0.into(),
            Given::Number(number) => number.into(),
        }
    }
}

#[derive(FromPyObject)]
enum Start<'py> {
    Bytes(PyReadonlyArray1<'py, u8>),
    Uniform(f64, u64),
    Fill(f64),
}

/// The attributes of the package's `Optimizer`.
#[derive(FromPyObject)]
struct Settings {
    rule: String,
    eps: f64,
    betas: [f64; 2],
    weight_decay: f64,
    decay: String,
    rounding: String,
    seed: u64,
}

#[pyclass(module = "halfstep._native")]
pub(crate) struct Graph(graph::Graph);

#[pymethods]
impl Graph {
    #[new]
    fn new() -> Self {
        Self(graph::Graph::new())
    }

    /// The type and the shape.
    fn describe(&self, x: Tensor) -> PyResult<(String, Vec<usize>)> {
        Ok((
            self.0.dtype(x.0).map_err(from_graph)?.to_string(),
            self.0.shape(x.0).map_err(from_graph)?.into(),
        ))
    }

    /// A variable, or without a name a constant.
    fn variable(
        &mut self,
        name: Option<&str>,
        dtype: &str,
        shape: Vec<usize>,
        start: Start<'_>,
    ) -> PyResult<Tensor> {
        let dtype = named("dtype", dtype)?;
        let init = match start {
            Start::Bytes(bytes) => Init::bytes(dtype, bytes.as_slice()?),
            Start::Uniform(bound, seed) => Init::uniform(bound, seed),
            Start::Fill(value) => Init::fill(value),
        };
        tensor(match name {
            Some(name) => self.0.variable(name, dtype, &shape, init),
            None => self.0.constant(dtype, &shape, init),
        })
    }

    fn input(&mut self, name: &str, dtype: &str, shape: Vec<usize>) -> PyResult<Tensor> {
        tensor(self.0.input(name, named("dtype", dtype)?, &shape))
    }

    fn per_replica(&mut self, name: &str) -> PyResult<()> {
        self.0.per_replica(name).map_err(from_graph)
    }

    fn shard(&mut self, table: Tensor) -> PyResult<()> {
        self.0.shard(table.0).map_err(from_graph)
    }

    fn factors(&mut self, name: &str, n: usize, solver: &Solver) -> PyResult<Factors> {
        self.0.factors(name, n, &solver.0).map(Factors).map_err(from_graph)
    }

    fn binary(&mut self, name: &str, x: Given, y: Given) -> PyResult<Tensor> {
        tensor(self.0.binary(named("operation", name)?, x.into(), y.into()))
    }

    /// Any operation that takes only tensors and counts.
    fn apply(&mut self, name: &str, tensors: Vec<Tensor>, counts: Vec<usize>) -> PyResult<Tensor> {
        let (graph, tensors) = (&mut self.0, tensors.iter().map(|own| own.0).collect::<Vec<_>>());
        tensor(match (name, &tensors[..], &counts[..]) {
            ("reshape", &[x], shape) => graph.reshape(x, shape),
            ("broadcast", &[x], shape) => graph.broadcast(x, shape),
            ("permute", &[x], axes) => graph.permute(x, axes),
            ("slice", &[x], &[axis, start, end]) => graph.slice(x, axis, start..end),
            ("concatenate", parts, &[axis]) => graph.concatenate(parts, axis),
            ("sum", &[x], axis) => graph.sum(x, axis.first().copied()),
            ("max", &[x], axis) => graph.max(x, axis.first().copied()),
            ("mean", &[x], axis) => graph.mean(x, axis.first().copied()),
            ("pair_products", &[x], []) => graph.pair_products(x),
            ("softmax", &[x], []) => graph.softmax(x),
            ("log_softmax", &[x], []) => graph.log_softmax(x),
            ("stop_gradient", &[x], []) => graph.stop_gradient(x),
            ("all_reduce", &[x], []) => graph.all_reduce(x),
            ("replicas", [], []) => graph.replicas(graph::DType::F64),
            ("matmul", &[a, b], []) => graph.matmul(a, b),
            ("squared_loss", &[x, y], []) => graph.squared_loss(x, y),
            ("logistic_loss", &[x, y], []) => graph.logistic_loss(x, y),
            ("cross_entropy", &[x, y], []) => graph.cross_entropy(x, y),
            (_, &[x], []) => graph.unary(named("operation", name)?, x),
            _ => return Err(bad_input(format!("{name} does not take these arguments"))),
        })
    }

    fn cast(&mut self, x: Tensor, dtype: &str) -> PyResult<Tensor> {
        tensor(self.0.cast(x.0, named("dtype", dtype)?))
    }

    fn look_up(
        &mut self,
        table: Tensor,
        indices: Tensor,
        weights: Option<Tensor>,
        mode: &str,
        padding: Option<usize>,
    ) -> PyResult<Tensor> {
        tensor(self.0.look_up(table.0, indices.0, weights.map(|own| own.0), named("mode", mode)?, padding))
    }

    fn solve(&mut self, factors: &Factors, b: Tensor) -> PyResult<Tensor> {
        tensor(self.0.solve(factors.0, b.0))
    }

    fn gradients(&mut self, loss: Tensor, tensors: Vec<Tensor>) -> PyResult<Vec<Tensor>> {
        let gradients = self.0.gradients(loss.0, &tensors.iter().map(|own| own.0).collect::<Vec<_>>());
        Ok(gradients.map_err(from_graph)?.into_iter().map(Tensor).collect())
    }

    fn descend(
        &mut self,
        variable: Tensor,
        gradient: Tensor,
        lr: Given,
        settings: Settings,
    ) -> PyResult<Step> {
        let optimizer = Optimizer::new(named("optimizer", &settings.rule)?, lr)
            .eps(settings.eps)
            .betas(settings.betas[0], settings.betas[1]);
        let optimizer = optimizer.weight_decay(named("decay", &settings.decay)?, settings.weight_decay);
        step(self.0.descend(
            variable.0,
            gradient.0,
            &optimizer.rounding(named("rounding", &settings.rounding)?).seed(settings.seed),
        ))
    }

    fn assign(&mut self, target: Tensor, value: Tensor) -> PyResult<Step> {
        step(self.0.assign(target.0, value.0))
    }

    fn write(&mut self, name: &str, target: Tensor) -> PyResult<Step> {
        step(self.0.write(name, target.0))
    }

    fn read(&mut self, name: &str, value: Tensor) -> PyResult<Step> {
        step(self.0.read(name, value.0))
    }

    fn factor(&mut self, factors: &Factors, a: Tensor) -> PyResult<Step> {
        step(self.0.factor(factors.0, a.0))
    }

    fn program(&mut self, name: &str, program: &Program) -> PyResult<()> {
        self.0.program(name, program.0.clone()).map_err(from_graph)
    }

    fn compile(
        &self,
        py: Python<'_>,
        isa: Option<&str>,
        tune: bool,
        optimize: bool,
        threads: Option<usize>,
    ) -> PyResult<Executable> {
        let isa = isa.map(str::parse::<halfstep::Isa>).transpose().map_err(bad_input)?;
        let compiled = interruptible(py, |signals| {
            let mut compiler = Compiler::new().isa(isa).tune(tune).optimize(optimize).threads(threads);
            compiler.compile_observed(&self.0, signals)
        })?;
        compiled.map(Executable).map_err(from_graph)
    }
}

fn tensor(result: Result<graph::Tensor, graph::Error>) -> PyResult<Tensor> {
    result.map(Tensor).map_err(from_graph)
}

fn step(result: Result<graph::Step, graph::Error>) -> PyResult<Step> {
    result.map(Step::new).map_err(from_graph)
}
