//! A network whose weights are inputs, so that many engines can read one copy of them.

use halfstep_graph::{Binding, Compiler, Cpu, DType, Direction, Engine, Error, Executable, Graph};
use halfstep_kernels::Isa;

use super::layers::{Layers, Weights};
use super::{Network, Tuning};
use crate::data::Shape;

/// The executable of such a network.
#[derive(Clone)]
pub(crate) struct Lent {
    executable: Executable,
    /// The name and the type of each weight.
    weights: Vec<(String, DType)>,
}

impl Lent {
    /// It has the program `predict` and, with a `tuning`, the program `gradient`.
    pub(crate) fn compile(
        network: Network,
        shape: Shape,
        tuning: Option<Tuning>,
        isa: Option<Isa>,
    ) -> Result<Self, Error> {
        let mut graph = Graph::new();
        let layers = Layers::new(&mut graph, network, shape, Weights::Lent)?;
        network.add_prediction(&mut graph, &layers)?;
        if let Some(tuning) = tuning {
            network.add_gradient(&mut graph, &layers, tuning)?;
        }
        let executable = Compiler::new().isa(isa).threads(1).compile(&graph)?;
        let mut weights = Vec::new();
        for name in layers.names() {
            weights.push((name.to_owned(), executable.stream(name, Direction::Input)?.dtype));
        }
        Ok(Self { executable, weights })
    }

    /// An engine that runs on the calling thread.
    pub(crate) fn engine(&self) -> Result<Engine<'static>, Error> {
        Engine::new(&self.executable, &Cpu::new().threads(1).isa(self.executable.isa()))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.weights.iter().map(|(name, _)| name.as_str())
    }

    /// Binds the bytes of each weight, in the order of their [`names`](Self::names).
    pub(crate) fn bind<'a>(&'a self, bytes: impl Iterator<Item = &'a [u8]>) -> Vec<Binding<'a>> {
        self.weights
            .iter()
            .zip(bytes)
            .map(|((name, dtype), bytes)| Binding::input_bytes(name, *dtype, bytes))
            .collect()
    }
}
