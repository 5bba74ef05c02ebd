//! Steps, which change variables and talk to the host, and the programs that put them in order.

use std::collections::HashSet;

use super::{Factors, Graph, Op, Tensor};
use crate::Error;
use crate::plan::{Direction, FusedOptimizer, MOST_NESTING};
use crate::view::View;

/// Numbers are those of nodes, unless their names say otherwise.
#[derive(Clone, Debug)]
pub(crate) enum Effect {
    Assign {
        variable: usize,
        part: View,
        value: usize,
    },
    Read {
        stream: usize,
        value: usize,
    },
    Factor {
        slot: usize,
        matrix: usize,
    },
    /// Fails the step, before it changes anything, unless `values` and `lr` are finite. They belong to the dense update
    /// of `variable`.
    CheckUpdate {
        variable: usize,
        values: usize,
        lr: Option<usize>,
    },
    /// The fused update of a table from a scatter. `changed` is the table, and then its state.
    Descend {
        changed: Vec<usize>,
        gradient: usize,
        lr: usize,
        steps: usize,
        settings: FusedOptimizer,
    },
}

/// Effects that happen at once: every value is computed from the variables as they were before the step.
#[derive(Clone, Debug, Default)]
#[must_use = "a step does nothing until it is part of a program"]
pub struct Step(Vec<(u32, Effect)>);

impl Step {
    /// Both steps as one, in which what they share is computed once.
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

/// Steps in order.
#[derive(Clone, Debug)]
#[must_use = "a program does nothing until it is added to its graph"]
pub struct Program(Vec<Part>);

/// Flat, so that no depth of nesting can overflow the stack.
#[derive(Clone, Debug)]
enum Part {
    Step(Step),
    Begin,
    End { count: u64 },
}

impl From<Step> for Program {
    fn from(step: Step) -> Self {
        Self(vec![Part::Step(step)])
    }
}

impl Program {
    /// One after another.
    pub fn sequence(parts: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self(parts.into_iter().flat_map(|part| part.into().0).collect())
    }

    /// This, and then `next`.
    pub fn then(mut self, next: impl Into<Self>) -> Self {
        self.0.extend(next.into().0);
        self
    }

    /// `body`, `count` times.
    pub fn repeat(count: u64, body: impl Into<Self>) -> Self {
        Self([Part::Begin].into_iter().chain(body.into().0).chain([Part::End { count }]).collect())
    }
}

/// A checked program.
#[derive(Debug)]
pub(crate) enum Structure {
    Step(Vec<Effect>),
    Repeat(u64, Vec<Structure>),
}

impl Graph {
    /// Sets a variable, or a slice of one, to `value`, which is broadcast to its shape.
    pub fn assign(&mut self, target: Tensor, value: Tensor) -> Result<Step, Error> {
        let (variable, part) = self.target("assign", target)?;
        self.require(
            self.dtype(target)? == self.dtype(value)?,
            "assign",
            &[target, value],
            "they must have one type",
        )?;
        let shape = self.shape(target)?.to_vec();
        let value = self.broadcast(value, &shape)?.index;
        Ok(self.step(Effect::Assign { variable, part, value }))
    }

    /// Sets a variable, or a slice of one, from the host through the new stream `name`.
    pub fn write(&mut self, name: &str, target: Tensor) -> Result<Step, Error> {
        self.target("write", target)?;
        let shape = self.shape(target)?.to_vec();
        let value = self.input(name, self.dtype(target)?, &shape)?;
        self.assign(target, value)
    }

    /// Sends `value` to the host through the new stream `name`.
    pub fn read(&mut self, name: &str, value: Tensor) -> Result<Step, Error> {
        let own = self.node(value)?.clone();
        let stream = self.stream(name, Direction::Output, own.dtype, &own.shape)?;
        Ok(self.step(Effect::Read { stream, value: value.index }))
    }

    /// Factors `a`, which is square, and `f64` or `c128`. An input that is [lent](crate::Engine::lend) is not copied.
    pub fn factor(&mut self, factors: Factors, a: Tensor) -> Result<Step, Error> {
        let n = self.slot(factors)?.n;
        self.require(
            self.dtype(a)?.suits_solver() && self.shape(a)? == [n, n],
            "factor",
            &[a],
            format_args!("the factors need f64[{n}, {n}] or c128[{n}, {n}]"),
        )?;
        self.admit_matrix(factors.index, a)?;
        Ok(self.step(Effect::Factor { slot: factors.index, matrix: a.index }))
    }

    /// Adds a program that the engine can run by `name`.
    pub fn program(&mut self, name: &str, program: impl Into<Program>) -> Result<(), Error> {
        self.names.programs.check_free(name)?;
        let refuse = |reason| Error::Program { program: name.to_owned(), reason };
        let (mut open, mut body) = (Vec::new(), Vec::new());
        for part in program.into().0 {
            match part {
                Part::Begin if open.len() + 1 >= MOST_NESTING => {
                    return Err(refuse(format!("nests repeats {MOST_NESTING} deep")));
                }
                Part::Begin => open.push(std::mem::take(&mut body)),
                Part::End { count } => {
                    let inner = std::mem::replace(&mut body, open.pop().expect("each end has its beginning"));
                    body.push(Structure::Repeat(count, inner));
                }
                Part::Step(Step(effects)) => {
                    let effects =
                        effects.into_iter().map(|(graph, effect)| Some(effect).filter(|_| graph == self.id));
                    let effects = effects.collect::<Option<Vec<_>>>().ok_or(Error::Foreign)?;
                    let mut seen = HashSet::new();
                    if let Some((what, name)) = effects
                        .iter()
                        .flat_map(|effect| self.changed_by(effect))
                        .find(|&changed| !seen.insert(changed))
                    {
                        return Err(refuse(format!("changes the {what} {name:?} twice in one step")));
                    }
                    body.push(Structure::Step(effects));
                }
            }
        }
        self.names.programs.insert(name, self.programs.len());
        self.programs.push((name.to_owned(), Structure::Repeat(1, body)));
        Ok(())
    }

    pub(super) fn step(&self, effect: Effect) -> Step {
        Step(vec![(self.id, effect)])
    }

    /// The number of the variable that `tensor` is.
    pub(super) fn named_variable(&self, operation: &'static str, tensor: Tensor) -> Result<usize, Error> {
        let index =
            self.node(tensor)?.variable().filter(|&index| self.declared.variables[index].name.is_some());
        self.require(index.is_some(), operation, &[tensor], "only a variable can be changed")
            .map(|()| index.unwrap_or_default())
    }

    fn target(&self, operation: &'static str, mut tensor: Tensor) -> Result<(usize, View), Error> {
        // An index in Python is a slice that then loses its axis.
        while self.node(tensor)?.op == Op::Reshape {
            tensor = self.tensor(self.nodes[tensor.index].inputs[0]);
        }
        let mut slices = Vec::new();
        while let Op::Slice(axis, range) = &self.node(tensor)?.op {
            slices.push((*axis, range.clone()));
            tensor = self.tensor(self.nodes[tensor.index].inputs[0]);
        }
        let part = slices
            .into_iter()
            .rev()
            .fold(View::whole(self.shape(tensor)?), |part, (axis, range)| part.sliced(axis, range));
        Ok((self.named_variable(operation, tensor)?, part))
    }

    fn changed_by(&self, effect: &Effect) -> Vec<(&'static str, &str)> {
        let variable =
            |index: usize| ("variable", self.declared.variables[index].name.as_deref().unwrap_or_default());
        match *effect {
            Effect::Assign { variable: index, .. } => vec![variable(index)],
            Effect::Read { stream, .. } => vec![("stream", &self.declared.streams[stream].name)],
            Effect::Factor { slot, .. } => vec![("factors", &self.declared.factors[slot].name)],
            Effect::CheckUpdate { .. } => Vec::new(),
            Effect::Descend { ref changed, .. } => {
                changed.iter().filter_map(|&node| self.nodes[node].variable()).map(variable).collect()
            }
        }
    }
}
