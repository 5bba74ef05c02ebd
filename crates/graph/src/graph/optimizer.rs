//! Optimizer steps. A table that is only looked up gets the fused kernel, and any other variable a few formulas.

use halfstep_embedding::Optimizer as RowOptimizer;
use halfstep_kernels::Reduction;
use halfstep_kernels::embedding::{Decay, Rounding, Rule as RowRule};
use serde::Deserialize;

use super::gradients::gradient_type;
use super::{Effect, Graph, Init, Op, Operand, Step, Tensor};
use crate::{DType, Error};

/// An optimizer's rule. The row-wise ones keep one mean square for each run of the last axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Rule {
    Sgd,
    Adagrad,
    Adam,
    RowwiseAdagrad,
    RowwiseAdam,
}

/// A rule and its settings, which can be set in a chain.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Optimizer {
    rule: Rule,
    lr: Operand,
    eps: f64,
    betas: (f64, f64),
    decay: (Decay, f64),
    rounding: Rounding,
    seed: u64,
}

impl Optimizer {
    /// `lr` is a number, or a scalar tensor that can change between steps.
    pub fn new(rule: Rule, lr: impl Into<Operand>) -> Self {
        Self {
            rule,
            lr: lr.into(),
            eps: 1e-8,
            betas: (0.9, 0.999),
            decay: (Decay::L2, 0.0),
            rounding: Rounding::Stochastic,
            seed: 0,
        }
    }

    /// What is added to the root in the divisor, 10⁻⁸ by default.
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// What Adam keeps of its momentum and of its mean square, 0.9 and 0.999 by default.
    pub fn betas(self, momentum: f64, square: f64) -> Self {
        Self { betas: (momentum, square), ..self }
    }

    /// Weight decay, of which there is none by default.
    pub fn weight_decay(self, decay: Decay, weight_decay: f64) -> Self {
        Self { decay: (decay, weight_decay), ..self }
    }

    /// How 16-bit tables are rounded, stochastically by default.
    pub fn rounding(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    /// Fixes the stochastic rounding. Zero by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The settings for the fused kernel, checked.
    fn for_rows(&self, rule: RowRule, variable: usize) -> Result<RowOptimizer, Error> {
        let settings =
            RowOptimizer::new(rule).eps(self.eps as f32).betas(self.betas.0 as f32, self.betas.1 as f32);
        let settings = settings.weight_decay(self.decay.0, self.decay.1 as f32).rounding(self.rounding);
        let settings = settings.seed(self.seed ^ (variable as u64).rotate_right(20));
        let lr = if let Operand::Number(lr) = self.lr { lr as f32 } else { 0.0 };
        Ok(settings.lr(lr).check().map(|()| settings)?)
    }
}

impl Graph {
    /// A step of `optimizer` on `variables`, down the gradient of `loss`.
    pub fn minimize(
        &mut self,
        loss: Tensor,
        variables: &[Tensor],
        optimizer: &Optimizer,
    ) -> Result<Step, Error> {
        let mut pairs = variables.iter().zip(self.gradients(loss, variables)?);
        pairs.try_fold(Step::default(), |all, (&variable, gradient)| {
            Ok(all.and(self.descend(variable, gradient, optimizer)?))
        })
    }

    /// A step of `optimizer` on one variable. Its state becomes variables too: `NAME.squares`, `NAME.momentum` and
    /// `NAME.steps`, as far as the rule needs them.
    ///
    /// If the gradient comes from look-ups alone and the rule is not `Adam`, only the rows that were looked up take
    /// the step, and no gradient of the whole table is formed. A 16-bit variable can be trained in this way only.
    pub fn descend(
        &mut self,
        variable: Tensor,
        gradient: Tensor,
        optimizer: &Optimizer,
    ) -> Result<Step, Error> {
        let (own, operands) = (self.node(variable)?.clone(), [variable, gradient]);
        let index = self.named_variable("descend", variable)?;
        let fits = !own.dtype.is_integer()
            && (gradient_type(own.dtype), &own.shape[..]) == (self.dtype(gradient)?, self.shape(gradient)?);
        self.require(fits, "descend", &operands, "the gradient does not fit the variable")?;
        let lr = match optimizer.lr {
            Operand::Number(lr) => self.push(Op::Fill(lr), &[], gradient_type(own.dtype), Vec::new())?,
            Operand::Tensor(lr) => {
                self.reshape(lr, &[]).and_then(|lr| self.cast(lr, gradient_type(own.dtype)))?
            }
        };
        let row_rule = match optimizer.rule {
            Rule::Sgd => Some(RowRule::Sgd),
            Rule::Adagrad => Some(RowRule::Adagrad),
            Rule::RowwiseAdagrad => Some(RowRule::RowwiseAdagrad),
            Rule::RowwiseAdam => Some(RowRule::RowwiseAdam),
            Rule::Adam => None,
        };
        let settings = optimizer.for_rows(row_rule.unwrap_or(RowRule::Sgd), index)?;
        let is_sparse = row_rule.is_some() && matches!(self.nodes[gradient.index].op, Op::Scatter(..));
        let reason = "a 16-bit variable needs a gradient from look-ups alone, and a rule other than Adam";
        self.require(is_sparse || own.dtype.has_arithmetic(), "descend", &operands, reason)?;

        let state = self.state(index, optimizer.rule, is_sparse)?;
        let mut step = Step::default();
        if let Some(steps) = state.steps {
            let next = self.add(steps, 1.0)?;
            step = self.assign(steps, next)?;
        }
        let Some(steps) = state.steps.filter(|_| is_sparse) else {
            return Ok(step.and(self.descend_densely(variable, gradient, lr, optimizer, &state)?));
        };
        let changed = [Some(variable), state.squares, state.momentum]
            .into_iter()
            .flatten()
            .map(|own| own.index)
            .collect();
        Ok(step.and(self.step(Effect::Descend {
            changed,
            gradient: gradient.index,
            lr: lr.index,
            steps: steps.index,
            settings,
        })))
    }

    fn descend_densely(
        &mut self,
        w: Tensor,
        mut g: Tensor,
        lr: Tensor,
        optimizer: &Optimizer,
        state: &State,
    ) -> Result<Step, Error> {
        let (mut step, (decay, weight_decay)) = (Step::default(), optimizer.decay);
        let shrinkage = self.multiply(w, weight_decay)?;
        if decay == Decay::L2 && weight_decay != 0.0 {
            g = self.add(g, shrinkage)?;
        }
        if let Some(squares) = state.squares {
            let mut square = self.square(g)?;
            if let Some((&len, rest)) = self.shape(w)?.split_last().filter(|_| is_rowwise(optimizer.rule)) {
                let sums = self.reduce(Reduction::Sum, square, rest.len())?;
                square = self.divide(sums, len as f64)?;
            }
            if let Some((momentum, steps)) = state.momentum.zip(state.steps) {
                g = self.average(&mut step, momentum, g, optimizer.betas.0, steps)?;
                square = self.average(&mut step, squares, square, optimizer.betas.1, steps)?;
            } else {
                square = self.add(squares, square)?;
                step = self.assign(squares, square)?;
            }
            let root = self.sqrt(square)?;
            let divisor = self.add(root, optimizer.eps)?;
            g = self.divide(g, divisor)?;
        }
        if decay == Decay::Decoupled && weight_decay != 0.0 {
            g = self.add(g, shrinkage)?;
        }
        let change = self.multiply(g, lr)?;
        let next = self.subtract(w, change)?;
        Ok(step.and(self.assign(w, next)?))
    }

    /// Moves `average` towards `value` in `step`. Returns the new average, corrected for its start from zero.
    fn average(
        &mut self,
        step: &mut Step,
        average: Tensor,
        value: Tensor,
        kept: f64,
        steps: Tensor,
    ) -> Result<Tensor, Error> {
        let (old, new) = (self.multiply(average, kept)?, self.multiply(value, 1.0 - kept)?);
        let next = self.add(old, new)?;
        *step = std::mem::take(step).and(self.assign(average, next)?);
        let taken = self.add(steps, 1.0)?;
        let exponent = self.multiply(taken, libm::log(kept))?;
        let missing = self.exp(exponent)?;
        let share = self.subtract(1.0, missing)?;
        let share = self.cast(share, self.dtype(average)?)?;
        self.divide(next, share)
    }

    fn state(&mut self, variable: usize, rule: Rule, is_sparse: bool) -> Result<State, Error> {
        let own = self.declared.variables[variable].clone();
        let (dtype, has_momentum, mut of_squares) =
            (gradient_type(own.dtype), matches!(rule, Rule::Adam | Rule::RowwiseAdam), own.shape.clone());
        of_squares.last_mut().filter(|_| is_rowwise(rule)).into_iter().for_each(|len| *len = 1);
        let mut part = |is_kept: bool, name, dtype, shape: &[usize]| {
            let name = format!("{}.{name}", own.name.as_deref().unwrap_or_default());
            let state = is_kept.then(|| self.variable(&name, dtype, shape, Init::ZEROS)).transpose()?;
            state
                .filter(|_| own.is_sharded && !shape.is_empty())
                .map(|state| self.shard(state))
                .transpose()?;
            Ok::<_, Error>(state)
        };
        Ok(State {
            squares: part(rule != Rule::Sgd, "squares", dtype, &of_squares)?,
            momentum: part(has_momentum, "momentum", dtype, &own.shape)?,
            steps: part(has_momentum || is_sparse, "steps", DType::F64, &[])?,
        })
    }
}

struct State {
    squares: Option<Tensor>,
    momentum: Option<Tensor>,
    steps: Option<Tensor>,
}

fn is_rowwise(rule: Rule) -> bool {
    matches!(rule, Rule::RowwiseAdagrad | Rule::RowwiseAdam)
}
