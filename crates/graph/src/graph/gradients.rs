//! Reverse-mode differentiation. Gradients are ordinary tensors of the same graph.

use std::collections::{BTreeSet, HashMap, HashSet};

use halfstep_kernels::Reduction;
use halfstep_kernels::elementwise::{Binary, Unary};

use super::{Graph, Node, Op, Pooling, Tensor};
use crate::{DType, Error};

/// A tensor by which a loss is differentiated, as views of another.
struct Target {
    base: Tensor,
    /// From the tensor back to the base.
    views: Vec<Node>,
}

impl Graph {
    /// The gradient of `loss`, which has one value, by each of `tensors`. That of a 16-bit tensor is `f32`.
    ///
    /// A slice, reshape or permutation that the loss does not use itself gets its part of the gradient by the tensor
    /// that it shows. There is no gradient through [`solve`](Self::solve), by B or by the factored matrix: to ask for
    /// one is an error.
    pub fn gradients(&mut self, loss: Tensor, tensors: &[Tensor]) -> Result<Vec<Tensor>, Error> {
        self.arithmetic("gradients", &[loss])?;
        self.require(self.node(loss)?.len() == 1, "gradients", &[loss], "a loss has one value")?;
        for &tensor in tensors {
            self.require(!self.dtype(tensor)?.is_integer(), "gradients", &[tensor], "integers have none")?;
        }
        let used = self.used_by(loss);
        let targets: Vec<_> = tensors.iter().map(|&tensor| self.target_of(tensor, &used)).collect();
        let bases = targets.iter().map(|target| target.base.index).collect();
        self.admit_gradients(loss, &bases)?;
        let totals = self.propagate(loss, &used, bases)?;

        let mut gradients = Vec::new();
        for Target { base, views } in targets {
            let mut gradient = match totals.get(&base.index) {
                Some(&total) => total,
                None => self.gradient_filled(base, 0.0)?,
            };
            for view in views.into_iter().rev() {
                gradient = self.push(view.op, &[gradient], self.dtype(gradient)?, view.shape)?;
            }
            gradients.push(gradient);
        }
        Ok(gradients)
    }

    /// The nodes from which `loss` is computed. Working on these alone keeps the cost free of the graph's size.
    fn used_by(&self, loss: Tensor) -> BTreeSet<usize> {
        let mut used = BTreeSet::new();
        let mut pending = vec![loss.index];
        while let Some(index) = pending.pop() {
            if used.insert(index) {
                pending.extend(&self.nodes[index].inputs);
            }
        }
        used
    }

    /// Each `w[0]` in a user's code is a new node, so the one that is asked for need not be the one that was `used`.
    fn target_of(&self, tensor: Tensor, used: &BTreeSet<usize>) -> Target {
        let mut target = Target { base: tensor, views: Vec::new() };
        while !used.contains(&target.base.index) {
            let node = &self.nodes[target.base.index];
            if !matches!(node.op, Op::Slice(..) | Op::Reshape | Op::Permute(_)) {
                break;
            }
            target.base = self.tensor(node.inputs[0]);
            target.views.push(node.clone());
        }
        target
    }

    /// The gradient by each node that lies between `loss` and one of `targets`.
    fn propagate(
        &mut self,
        loss: Tensor,
        used: &BTreeSet<usize>,
        targets: HashSet<usize>,
    ) -> Result<HashMap<usize, Tensor>, Error> {
        let mut needed = targets;
        for &index in used {
            if self.nodes[index].differentiable_inputs().any(|(_, input)| needed.contains(&input)) {
                needed.insert(index);
            }
        }
        let mut totals = HashMap::from([(loss.index, self.gradient_filled(loss, 1.0)?)]);
        for &index in used.iter().rev() {
            let Some(&gradient) = totals.get(&index) else { continue };
            let node = self.nodes[index].clone();
            let inputs: Vec<_> = node.inputs.iter().map(|&input| self.tensor(input)).collect();
            for (position, input) in node.differentiable_inputs().filter(|(_, input)| needed.contains(input))
            {
                let part = self.pull_back(&node, &inputs, position, self.tensor(index), gradient)?;
                let total = match totals.get(&input) {
                    Some(&earlier) => self.accumulate(earlier, part)?,
                    None => part,
                };
                totals.insert(input, total);
            }
        }
        Ok(totals)
    }

    /// The part of `g`, the gradient by the node's result `y`, that goes to its input at `position`.
    fn pull_back(
        &mut self,
        node: &Node,
        inputs: &[Tensor],
        position: usize,
        y: Tensor,
        g: Tensor,
    ) -> Result<Tensor, Error> {
        let x = inputs[position];
        let shape = self.shape(x)?.to_vec();
        Ok(match node.op {
            Op::Variable(_)
            | Op::Input(_)
            | Op::Fill(_)
            | Op::Replicas
            | Op::Benchmark(_)
            | Op::StopGradient => {
                unreachable!("{} has no differentiable input", node.op.name())
            }
            Op::Unary(function) => self.through_unary(function, x, y, g)?,
            Op::Binary(function) => {
                self.through_binary(function, position == 0, x, inputs[1 - position], y, g)?
            }
            Op::Cast => self.cast(g, gradient_type(self.dtype(x)?))?,
            Op::Reshape => self.reshape(g, &shape)?,
            Op::Broadcast => self.sum_to(g, &shape)?,
            Op::Permute(ref axes) => {
                let mut inverse = axes.clone();
                axes.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
                self.permute(g, &inverse)?
            }
            Op::Slice(axis, ref range) => {
                let whole = self.gradient_filled(x, 0.0)?;
                let [before, after] = [0..range.start, range.end..shape[axis]]
                    .map(|zeros| (!zeros.is_empty()).then(|| self.slice(whole, axis, zeros)));
                let parts =
                    [before, Some(Ok(g)), after].into_iter().flatten().collect::<Result<Vec<_>, _>>()?;
                self.concatenate(&parts, axis)?
            }
            Op::Concatenate { axis, ref starts } => {
                self.slice(g, axis, starts[position]..starts[position] + shape[axis])?
            }
            Op::Reduce(Reduction::Sum, _) => self.broadcast(g, &shape)?,
            Op::Reduce(Reduction::Max, axis) => {
                let is_largest = self.equal(x, y)?;
                let ties = self.reduce(Reduction::Sum, is_largest, axis)?;
                let share = self.divide(g, ties)?;
                self.gate(share, is_largest)?
            }
            Op::Product => {
                let other = self.transpose(inputs[1 - position])?;
                if position == 0 { self.matmul(g, other)? } else { self.matmul(other, g)? }
            }
            Op::LookUp(pooling, padding) if position == 0 => {
                self.push(Op::Scatter(pooling, padding), &[&[g], &inputs[1..]].concat(), DType::F32, shape)?
            }
            Op::LookUp(pooling, padding) => {
                let rows = self.look_up(inputs[0], inputs[1], None, Pooling::None, padding)?;
                let g = if pooling == Pooling::None { g } else { self.insert_axis(g, shape.len() - 1)? };
                let terms = self.multiply(rows, g)?;
                self.sum(terms, shape.len())?
            }
            Op::Scatter(Pooling::None, padding) if inputs.len() == 2 => {
                self.look_up(g, inputs[1], None, Pooling::None, padding)?
            }
            Op::AllReduce => self.all_reduce(g)?,
            Op::Pairs if inputs.len() == 1 => self.push(Op::Pairs, &[x, g], node.dtype, shape)?,
            Op::Solve(_) | Op::Scatter(..) | Op::Pairs => {
                let reason = "it has no gradient here; use stop_gradient";
                return Err(self.refusal(node.op.name(), inputs, reason));
            }
        })
    }

    /// In terms of the result `y` where possible, so that `x` need not be stored.
    fn through_unary(&mut self, function: Unary, x: Tensor, y: Tensor, g: Tensor) -> Result<Tensor, Error> {
        let slope = match function {
            Unary::Negate => return self.negate(g),
            Unary::Relu => return self.gate(g, y),
            Unary::Log => return self.divide(g, x),
            Unary::Exp => y,
            Unary::Square => self.multiply(x, 2.0)?,
            Unary::Sqrt => self.divide(0.5, y)?,
            Unary::Softplus => self.sigmoid(x)?,
            Unary::Abs => {
                let (above, below) = (self.greater(x, 0.0)?, self.greater(0.0, x)?);
                self.subtract(above, below)?
            }
            Unary::Tanh => {
                let square = self.square(y)?;
                self.subtract(1.0, square)?
            }
            Unary::Sigmoid => {
                let rest = self.subtract(1.0, y)?;
                self.multiply(y, rest)?
            }
        };
        self.multiply(g, slope)
    }

    fn through_binary(
        &mut self,
        function: Binary,
        is_first: bool,
        x: Tensor,
        other: Tensor,
        y: Tensor,
        g: Tensor,
    ) -> Result<Tensor, Error> {
        match function {
            Binary::Subtract if !is_first => self.negate(g),
            Binary::Add | Binary::Subtract => Ok(g),
            Binary::Multiply => self.multiply(g, other),
            Binary::Divide if is_first => self.divide(g, other),
            Binary::Divide => {
                let quotient = self.divide(y, x)?;
                let slope = self.negate(quotient)?;
                self.multiply(g, slope)
            }
            Binary::Maximum | Binary::Minimum => {
                // A tie gives half to each.
                let (wins, ties) = (self.equal(x, y)?, self.equal(x, other)?);
                let winners = self.add(ties, 1.0)?;
                let share = self.divide(g, winners)?;
                self.gate(share, wins)
            }
            Binary::Gate => self.gate(g, other),
            Binary::Greater | Binary::Equal => self.gradient_filled(x, 0.0),
        }
    }

    /// The gradients of two look-ups in one table become that of a single look-up, which an optimizer can fuse with.
    fn accumulate(&mut self, a: Tensor, b: Tensor) -> Result<Tensor, Error> {
        let [first, second] = [a, b].map(|part| self.nodes[part.index].clone());
        match (&first.op, &second.op) {
            (&Op::Scatter(_, padding), Op::Scatter(_, other)) if padding == *other => {
                let (a, b) = (self.unpooled(&first)?, self.unpooled(&second)?);
                let inputs = [self.concatenate(&[a.0, b.0], 0)?, self.concatenate(&[a.1, b.1], 0)?];
                self.push(Op::Scatter(Pooling::None, padding), &inputs, DType::F32, first.shape)
            }
            _ => self.add(a, b),
        }
    }

    /// A scatter as one gradient for each index, and a list of the indices.
    fn unpooled(&mut self, scatter: &Node) -> Result<(Tensor, Tensor), Error> {
        let (mut g, indices) = (self.tensor(scatter.inputs[0]), self.tensor(scatter.inputs[1]));
        let (shape, count, dim) =
            (self.shape(indices)?.to_vec(), self.node(indices)?.len(), scatter.shape[1]);
        let mut factors = scatter.inputs.get(2).map(|&weights| self.tensor(weights));
        if let Op::Scatter(Pooling::Mean, padding) = scatter.op {
            let rows = self.cast(indices, DType::F64)?;
            let is_padding = self.equal(rows, padding.map_or(-1.0, |row| row as f64))?;
            let counts = self.subtract(1.0, is_padding)?;
            let lengths = self.reduce(Reduction::Sum, counts, shape.len() - 1)?;
            let lengths = self.maximum(lengths, 1.0)?;
            let shares = self.divide(1.0, lengths)?;
            factors = Some(self.cast(shares, DType::F32)?);
        }
        if !matches!(scatter.op, Op::Scatter(Pooling::None, _)) {
            g = self.insert_axis(g, shape.len() - 1)?;
        }
        if let Some(factors) = factors {
            let factors = self.insert_axis(factors, shape.len())?;
            g = self.multiply(g, factors)?;
        }
        let (g, indices) =
            (self.broadcast(g, &[&shape[..], &[dim]].concat())?, self.cast(indices, DType::I64)?);
        Ok((self.reshape(g, &[count, dim])?, self.reshape(indices, &[count])?))
    }

    /// Sums over the axes along which `shape` was broadcast.
    fn sum_to(&mut self, mut g: Tensor, shape: &[usize]) -> Result<Tensor, Error> {
        let added = self.shape(g)?.len() - shape.len();
        for axis in (0..added + shape.len()).filter(|&axis| axis < added || shape[axis - added] == 1) {
            g = self.reduce(Reduction::Sum, g, axis)?;
        }
        self.reshape(g, shape)
    }

    fn insert_axis(&mut self, x: Tensor, axis: usize) -> Result<Tensor, Error> {
        let mut shape = self.shape(x)?.to_vec();
        shape.insert(axis, 1);
        self.reshape(x, &shape)
    }

    fn gradient_filled(&mut self, x: Tensor, value: f64) -> Result<Tensor, Error> {
        self.push(Op::Fill(value), &[], gradient_type(self.dtype(x)?), self.shape(x)?.into())
    }
}

pub(super) fn gradient_type(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::F64 } else { DType::F32 }
}
