//! Refuses gradients that would have to pass through a factored matrix.
//!
//! A solve reaches its matrix through a set of factors, and not through its inputs, so differentiation alone would
//! find a gradient of zero. The factorisation and the gradient can be declared in either order, so each is checked
//! against what the graph knows of the other.

use std::collections::HashSet;

use super::{Graph, Op, Tensor};
use crate::Error;

/// All that a gradient would reach from some nodes, if it could pass from a solve to its matrix.
#[derive(Default)]
struct Reach {
    nodes: HashSet<usize>,
    slots: HashSet<usize>,
}

impl Graph {
    /// Records that `loss` is differentiated by the nodes `targets`, unless it depends on one through a matrix.
    pub(super) fn admit_gradients(&mut self, loss: Tensor, targets: &HashSet<usize>) -> Result<(), Error> {
        let slots = self.reach(vec![loss.index]).slots;
        let matrices = slots.iter().flat_map(|&slot| &self.factor_uses[slot].matrices);
        let behind = self.reach(matrices.copied().collect());
        if let Some(&target) = behind.nodes.intersection(targets).min() {
            let reason = format!(
                "it depends on {} through the matrix of a solve, which has no gradient; use stop_gradient",
                self.label(target)
            );
            return Err(self.refusal("gradients", &[loss], reason));
        }
        for slot in slots {
            self.factor_uses[slot].differentiated.extend(targets);
        }
        Ok(())
    }

    /// Records that `matrix` is factored into `slot`, unless that makes an earlier gradient wrong.
    pub(super) fn admit_matrix(&mut self, slot: usize, matrix: Tensor) -> Result<(), Error> {
        let targets = self.factor_uses[slot].differentiated.clone();
        if !targets.is_empty() {
            let behind = self.reach(vec![matrix.index]);
            if let Some(&target) = behind.nodes.intersection(&targets).min() {
                let reason = format!(
                    "it depends on {}, by which a solve with these factors was differentiated, but the \
                     matrix of a solve has no gradient; use stop_gradient",
                    self.label(target)
                );
                return Err(self.refusal("factor", &[matrix], reason));
            }
            for inner in behind.slots {
                self.factor_uses[inner].differentiated.extend(&targets);
            }
        }
        self.factor_uses[slot].matrices.push(matrix.index);
        Ok(())
    }

    fn reach(&self, mut pending: Vec<usize>) -> Reach {
        let mut reach = Reach::default();
        while let Some(index) = pending.pop() {
            if !reach.nodes.insert(index) {
                continue;
            }
            let node = &self.nodes[index];
            pending.extend(node.differentiable_inputs().map(|(_, input)| input));
            if let Op::Solve(slot) = node.op
                && reach.slots.insert(slot)
            {
                pending.extend(&self.factor_uses[slot].matrices);
            }
        }
        reach
    }

    /// A node in a message.
    fn label(&self, index: usize) -> String {
        let node = &self.nodes[index];
        let name = match node.op {
            Op::Variable(variable) => self.declared.variables[variable].name.as_ref(),
            Op::Input(stream) => Some(&self.declared.streams[stream].name),
            _ => None,
        };
        match name {
            Some(name) => format!("{name:?}"),
            None => format!("a tensor {}{:?}", node.dtype, node.shape),
        }
    }
}
