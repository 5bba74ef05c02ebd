//! Turns one step into instructions. Only what its effects need is visited, so dead operations leave no trace.
//!
//! Slices, transposes and broadcasts become views. A result with a single use stays a [`Formula`] for as long as
//! element-wise operations take it in.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::formula::Formula;
use crate::graph::{Effect, Op};
use crate::plan::{Bagging, Block, Instruction, Kind, MOST_TERMS, Place, Region, Term};
use crate::view::View;
use crate::{DType, Graph, Pooling};

enum Value {
    /// With one axis for each of the node's.
    Stored(Region),
    Number(f64),
    Pending(Formula),
}

pub(super) struct Lowering<'a> {
    graph: &'a Graph,
    optimize: bool,
    uses: BTreeMap<usize, usize>,
    values: HashMap<usize, Value>,
    /// The variables that the step changes.
    changed: HashSet<Place>,
    /// The number of the instruction for each node that is a solve.
    solves: HashMap<usize, usize>,
    block: Block,
}

impl<'a> Lowering<'a> {
    /// The temporaries of the result all start at zero, until their memory is planned.
    pub(super) fn step(graph: &'a Graph, effects: &[Effect], optimize: bool) -> Block {
        let mut this = Self {
            graph,
            optimize,
            uses: BTreeMap::new(),
            values: HashMap::new(),
            changed: HashSet::new(),
            solves: HashMap::new(),
            block: Block::default(),
        };
        effects.iter().for_each(|effect| this.note_needs(effect));
        for (node, uses) in this.uses.clone() {
            let value = this.evaluate(node);
            let is_pending = matches!(value, Value::Pending(_));
            this.values.insert(node, value);
            if !optimize {
                this.contiguous(node);
            } else if is_pending && uses > 1 {
                this.stored(node);
            }
        }
        // Everything reads the old variables, so their changes come last. Among those, the kind that can fail leads.
        let mut changes: Vec<_> = effects.iter().filter_map(|effect| this.prepare(effect)).collect();
        changes.sort_by_key(|change| !matches!(change.kind, Kind::Descend(..)));
        this.block.instructions.extend(changes);
        this.block
    }

    fn note_needs(&mut self, effect: &Effect) {
        let mut needed = match *effect {
            Effect::Assign { variable, value, .. } => {
                self.changed.insert(Place::Variable(variable));
                vec![value]
            }
            Effect::Read { value, .. } | Effect::Factor { matrix: value, .. } => vec![value],
            Effect::CheckUpdate { values, lr, .. } => [values].into_iter().chain(lr).collect(),
            Effect::Descend { ref changed, gradient, lr, steps, .. } => {
                self.changed.extend(
                    changed.iter().filter_map(|&node| self.graph.nodes[node].variable()).map(Place::Variable),
                );
                [&self.graph.nodes[gradient].inputs[..], &[lr, steps]].concat()
            }
        };
        while let Some(node) = needed.pop() {
            let uses = self.uses.entry(node).or_default();
            *uses += 1;
            if *uses == 1 {
                needed.extend(&self.graph.nodes[node].inputs);
            }
        }
    }

    fn evaluate(&mut self, index: usize) -> Value {
        let node = &self.graph.nodes[index];
        let (x, whole) = (node.inputs.first().copied().unwrap_or(index), View::whole(&node.shape));
        let region = match node.op {
            Op::Variable(variable) => {
                Region { place: Place::Variable(variable), dtype: node.dtype, view: whole }
            }
            Op::Input(stream) => Region { place: Place::Stream(stream), dtype: node.dtype, view: whole },
            Op::Fill(number) => return Value::Number(number),
            Op::Unary(function) => return self.fuse(&node.inputs, |terms| Term::Unary(function, terms[0])),
            Op::Binary(function) => {
                return self.fuse(&node.inputs, |terms| Term::Binary(function, terms[0], terms[1]));
            }
            Op::Product => {
                let by_column = self.optimize && node.shape[1] == 1;
                let a = self.matrix(x);
                let b = if by_column { self.contiguous(node.inputs[1]) } else { self.matrix(node.inputs[1]) };
                return Value::Pending(Formula::product([a, b], by_column));
            }
            Op::Reshape | Op::StopGradient | Op::Broadcast | Op::Permute(_) | Op::Slice(..) => {
                return self.view(index);
            }
            Op::Concatenate { axis, ref starts } => {
                let out = self.temporary(index);
                for (&part, &start) in node.inputs.iter().zip(starts) {
                    let from = self.stored(part);
                    let end = start + self.graph.nodes[part].shape[axis];
                    self.block
                        .instructions
                        .push(copy(&from, &out.with(whole.clone().sliced(axis, start..end))));
                }
                out
            }
            Op::Reduce(reduction, axis) => {
                let shape = &self.graph.nodes[x].shape;
                let axes = [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
                let reads = vec![self.shaped(x, &axes)];
                self.emit(Kind::Reduce(reduction), reads, index)
            }
            Op::LookUp(..) | Op::Scatter(..) => {
                let (bagging, reads) = self.bags(index);
                self.emit(
                    if matches!(node.op, Op::LookUp(..)) {
                        Kind::LookUp(bagging)
                    } else {
                        Kind::Scatter(bagging)
                    },
                    reads,
                    index,
                )
            }
            Op::Pairs => self.emit_plainly(Kind::Pairs, index),
            Op::Cast => self.emit_plainly(Kind::Convert, index),
            Op::Solve(slot) => {
                let out = self.emit_plainly(Kind::Solve(slot), index);
                self.solves.insert(index, self.block.instructions.len() - 1);
                out
            }
            Op::Benchmark(benchmark) => self.emit_plainly(Kind::Benchmark(benchmark), index),
            Op::AllReduce => self.emit_plainly(Kind::AllReduce, index),
            Op::Replicas => self.emit_plainly(Kind::Replicas, index),
        };
        Value::Stored(region)
    }

    fn view(&mut self, index: usize) -> Value {
        let node = &self.graph.nodes[index];
        let x = node.inputs[0];
        let keeps_order = !matches!(node.op, Op::Permute(_)) && self.graph.nodes[x].len() == node.len();
        match self.values[&x] {
            Value::Number(number) => return Value::Number(number),
            Value::Pending(_) if keeps_order => return Value::Pending(self.formula(x)),
            // No view has this shape, but a formula can still read the values in their order.
            Value::Stored(ref own)
                if node.op == Op::Reshape && own.view.range().is_none() && own.dtype.has_arithmetic() =>
            {
                return Value::Pending(self.formula(x));
            }
            _ => {}
        }
        let region = self.stored(x);
        Value::Stored(match &node.op {
            Op::Reshape => self.shaped(x, &node.shape),
            Op::Broadcast => region.with(region.view.broadcast(&node.shape)),
            Op::Permute(axes) => region.with(View {
                axes: axes.iter().map(|&axis| region.view.axes[axis]).collect(),
                ..region.view
            }),
            Op::Slice(axis, range) => region.with(region.view.clone().sliced(*axis, range.clone())),
            _ => region,
        })
    }

    fn fuse(&mut self, inputs: &[usize], term: impl Fn(&[usize]) -> Term) -> Value {
        let (mut formula, mut terms) = (Formula::default(), Vec::new());
        for (position, &input) in inputs.iter().enumerate() {
            // Each input that is still to come, and the operation itself, need a term.
            if let Value::Pending(own) = &self.values[&input]
                && (formula.terms.len() + own.terms.len() + inputs.len() - position > MOST_TERMS
                    || formula.product.is_some() && own.product.is_some())
            {
                self.stored(input);
            }
            terms.push(formula.absorb(self.formula(input)));
        }
        formula.terms.push(term(&terms));
        Value::Pending(formula)
    }

    /// Emits what must see the old variables, and returns the instruction that changes one.
    fn prepare(&mut self, effect: &Effect) -> Option<Instruction> {
        match *effect {
            Effect::Read { stream, value } => {
                let from = self.stored(value);
                let to = Region {
                    place: Place::Stream(stream),
                    dtype: from.dtype,
                    view: View::whole(&from.view.shape()),
                };
                // A solution can be as large as the matrix, so it goes straight to the host.
                match self.solves.get(&value) {
                    Some(&solve) if self.optimize && self.uses[&value] == 1 => {
                        self.block.instructions[solve].writes = vec![to];
                    }
                    _ => self.block.instructions.push(copy(&from, &to)),
                }
                None
            }
            Effect::Factor { slot, matrix } => {
                let reads = vec![self.contiguous(matrix)];
                self.block.instructions.push(Instruction {
                    kind: Kind::Factor(slot),
                    reads,
                    writes: Vec::new(),
                });
                None
            }
            Effect::CheckUpdate { variable, values, lr } => {
                let reads = [values].into_iter().chain(lr).map(|node| self.contiguous(node)).collect();
                let kind = Kind::CheckUpdate(variable);
                self.block.instructions.push(Instruction { kind, reads, writes: Vec::new() });
                None
            }
            Effect::Assign { variable, ref part, value } => {
                let out = Region {
                    place: Place::Variable(variable),
                    dtype: self.graph.nodes[value].dtype,
                    view: part.clone(),
                };
                let is_safe = |read: &Region| {
                    !self.changed.contains(&read.place)
                        || read.place == out.place && read.view.range() == part.range()
                };
                let fits_in_place = match &self.values[&value] {
                    Value::Pending(formula) => formula.product.is_none() && formula.reads.iter().all(is_safe),
                    other => matches!(other, Value::Number(_)),
                };
                if fits_in_place && part.range().is_some() {
                    return Some(self.formula(value).into_instruction(out));
                }
                let from = self.stored(value);
                Some(copy(&self.unchanging(from), &out))
            }
            Effect::Descend { ref changed, gradient, lr, steps, settings } => {
                let (bagging, mut reads) = self.bags(gradient);
                reads.extend([self.stored(lr), self.stored(steps)]);
                let reads = reads.into_iter().map(|read| self.unchanging(read)).collect();
                let whole = |node: &crate::graph::Node| {
                    Some(Region {
                        place: Place::Variable(node.variable()?),
                        dtype: node.dtype,
                        view: View::whole(&node.shape),
                    })
                };
                Some(Instruction {
                    kind: Kind::Descend(bagging, settings),
                    reads,
                    writes: changed.iter().filter_map(|&node| whole(&self.graph.nodes[node])).collect(),
                })
            }
        }
    }

    /// The operands of a look-up or a scatter.
    fn bags(&mut self, index: usize) -> (Bagging, Vec<Region>) {
        let node = &self.graph.nodes[index];
        let (Op::LookUp(pooling, padding) | Op::Scatter(pooling, padding)) = node.op else {
            unreachable!("the graph checked it")
        };
        let indices = &self.graph.nodes[node.inputs[1]];
        let length = if pooling == Pooling::None { 1 } else { indices.shape[indices.shape.len() - 1] };
        let mut reads: Vec<_> = node.inputs.iter().map(|&input| self.contiguous(input)).collect();
        reads[1] = self.shaped(node.inputs[1], &[indices.len() / length, length]);
        (Bagging { mean: pooling == Pooling::Mean, weighted: reads.len() > 2, padding }, reads)
    }

    /// A pending formula is given away: it has only one use.
    fn formula(&mut self, node: usize) -> Formula {
        match self.values.get_mut(&node).expect("inputs come first") {
            Value::Stored(region) => Formula::read(region),
            Value::Number(number) => Formula::number(*number),
            Value::Pending(formula) => std::mem::take(formula),
        }
    }

    fn stored(&mut self, node: usize) -> Region {
        if let Value::Stored(region) = &self.values[&node] {
            return region.clone();
        }
        let (out, formula) = (self.temporary(node), self.formula(node));
        self.block.instructions.push(formula.into_instruction(out.clone()));
        self.values.insert(node, Value::Stored(out.clone()));
        out
    }

    fn contiguous(&mut self, node: usize) -> Region {
        let mut region = self.stored(node);
        if region.view.range().is_none() {
            region = self.copied(&region);
            self.values.insert(node, Value::Stored(region.clone()));
        }
        region
    }

    fn shaped(&mut self, node: usize, shape: &[usize]) -> Region {
        let region = self.contiguous(node);
        region.with(View { offset: region.view.offset, ..View::whole(shape) })
    }

    fn matrix(&mut self, node: usize) -> Region {
        Some(self.stored(node))
            .filter(|region| region.view.as_lines().is_some())
            .unwrap_or_else(|| self.contiguous(node))
    }

    /// The same values where no change of this step reaches them.
    fn unchanging(&mut self, region: Region) -> Region {
        if self.changed.contains(&region.place) { self.copied(&region) } else { region }
    }

    fn copied(&mut self, region: &Region) -> Region {
        let out = self.allocate(region.dtype, &region.view.shape());
        self.block.instructions.push(copy(region, &out));
        out
    }

    fn emit(&mut self, kind: Kind, reads: Vec<Region>, node: usize) -> Region {
        let out = self.temporary(node);
        self.block.instructions.push(Instruction { kind, reads, writes: vec![out.clone()] });
        out
    }

    fn emit_plainly(&mut self, kind: Kind, node: usize) -> Region {
        let reads = self.graph.nodes[node].inputs.iter().map(|&input| self.contiguous(input)).collect();
        self.emit(kind, reads, node)
    }

    fn temporary(&mut self, node: usize) -> Region {
        self.allocate(self.graph.nodes[node].dtype, &self.graph.nodes[node].shape)
    }

    fn allocate(&mut self, dtype: DType, shape: &[usize]) -> Region {
        let view = View::whole(shape);
        self.block.temporaries.push(0..view.len() * dtype.bytes());
        Region { place: Place::Temporary(self.block.temporaries.len() - 1), dtype, view }
    }
}

fn copy(from: &Region, to: &Region) -> Instruction {
    Instruction { kind: Kind::Copy, reads: vec![from.with(from.view.merged())], writes: vec![to.clone()] }
}
