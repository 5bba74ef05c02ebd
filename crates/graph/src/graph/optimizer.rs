//! Optimizer steps. A table that is only looked up gets the fused kernel, and any other variable a few formulas.

use halfstep_embedding::Duplicates;
use halfstep_kernels::Reduction;
use halfstep_kernels::embedding::{Decay, Rounding, Rule as RowRule};

use super::gradients::gradient_type;
use super::rule::{Formula, Rule, Squares};
use super::{Effect, Graph, Init, Op, Operand, Step, Tensor};
use crate::plan::FusedOptimizer;
use crate::{DType, Error};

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
    fn for_rows(&self, rule: RowRule, variable: usize) -> Result<FusedOptimizer, Error> {
        let settings = FusedOptimizer {
            rule,
            eps: self.eps as f32,
            betas: (self.betas.0 as f32, self.betas.1 as f32),
            weight_decay: self.decay.1 as f32,
            decay: self.decay.0,
            rounding: self.rounding,
            duplicates: Duplicates::Sum,
            seed: self.seed ^ (variable as u64).rotate_right(20),
        };
        let lr = if let Operand::Number(lr) = self.lr { lr as f32 } else { 0.0 };
        settings.with_lr(lr).check()?;
        Ok(settings)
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
    ///
    /// If the gradient or the learning rate is not finite, the whole step fails on all replicas and changes no variable.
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
        let row_rule = optimizer.rule.fused();
        // This checks the settings of a rule without a fused kernel too. Such a rule never uses the result.
        let settings = optimizer.for_rows(row_rule.unwrap_or(RowRule::Sgd), index)?;
        let is_sparse = row_rule.is_some() && matches!(self.nodes[gradient.index].op, Op::Scatter(..));
        let reason = "a 16-bit variable needs a gradient from look-ups alone, and a rule other than Adam";
        self.require(is_sparse || own.dtype.has_arithmetic(), "descend", &operands, reason)?;

        // A later step of the same rule goes on with the same state. One of another rule finds its names taken.
        if self.rules.insert(index, optimizer.rule) != Some(optimizer.rule) {
            self.states.retain(|&(variable, _), _| variable != index);
        }
        let state = self.declare_state(index, optimizer.rule.formula())?;
        if !is_sparse {
            return self.descend_densely(variable, gradient, lr, optimizer, state);
        }
        // The kernel takes a rule's state for each row before its state for each value, and always needs the steps.
        let (changed, steps) = match state {
            State::Sgd => (vec![variable.index], self.declare_steps(index)?),
            State::Adagrad(AdagradState { squares, .. }) => {
                (vec![variable.index, squares.index], self.declare_steps(index)?)
            }
            State::Adam(AdamState { squares, momentum, steps, .. }) => {
                (vec![variable.index, squares.index, momentum.index], steps)
            }
        };
        let count = self.count_step(steps)?;
        Ok(count.and(self.step(Effect::Descend {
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
        mut gradient: Tensor,
        lr: Tensor,
        optimizer: &Optimizer,
        state: State,
    ) -> Result<Step, Error> {
        let count = match state {
            State::Sgd | State::Adagrad(_) => Step::default(),
            State::Adam(state) => self.count_step(state.steps)?,
        };
        let (decay, weight_decay) = optimizer.decay;
        let shrinkage = self.multiply(w, weight_decay)?;
        if decay == Decay::L2 && weight_decay != 0.0 {
            gradient = self.add(gradient, shrinkage)?;
        }
        let Update { mut direction, state_changes, new_squares } = match state {
            State::Sgd => Update { direction: gradient, state_changes: Step::default(), new_squares: None },
            State::Adagrad(state) => self.adagrad(gradient, state, optimizer)?,
            State::Adam(state) => self.adam(gradient, state, optimizer)?,
        };
        if decay == Decay::Decoupled && weight_decay != 0.0 {
            direction = self.add(direction, shrinkage)?;
        }
        let change = self.multiply(direction, lr)?;
        let next = self.subtract(w, change)?;
        // The new squares are in memory anyway, and show a gradient that is not finite as well as one whose square
        // overflows. Without them, the change shows the same.
        let check = Effect::CheckUpdate {
            variable: self.named_variable("descend", w)?,
            values: new_squares.unwrap_or(change).index,
            lr: match optimizer.lr {
                Operand::Tensor(_) => Some(lr.index),
                Operand::Number(_) => None,
            },
        };
        Ok(count.and(state_changes).and(self.assign(w, next)?).and(self.step(check)))
    }

    fn adagrad(
        &mut self,
        gradient: Tensor,
        state: AdagradState,
        optimizer: &Optimizer,
    ) -> Result<Update, Error> {
        let squares = self.squares_of(gradient, state.kind)?;
        let new_squares = self.add(state.squares, squares)?;
        let state_changes = self.assign(state.squares, new_squares)?;
        let direction = self.divide_by_root(gradient, new_squares, optimizer.eps)?;
        Ok(Update { direction, state_changes, new_squares: Some(new_squares) })
    }

    fn adam(&mut self, gradient: Tensor, state: AdamState, optimizer: &Optimizer) -> Result<Update, Error> {
        let (kept_of_momentum, kept_of_squares) = optimizer.betas;
        let squares = self.squares_of(gradient, state.kind)?;
        let new_momentum = self.moving_average(state.momentum, gradient, kept_of_momentum)?;
        let mean = self.without_bias(new_momentum, kept_of_momentum, state.steps)?;
        let new_squares = self.moving_average(state.squares, squares, kept_of_squares)?;
        let mean_square = self.without_bias(new_squares, kept_of_squares, state.steps)?;
        let state_changes =
            self.assign(state.momentum, new_momentum)?.and(self.assign(state.squares, new_squares)?);
        let direction = self.divide_by_root(mean, mean_square, optimizer.eps)?;
        Ok(Update { direction, state_changes, new_squares: Some(new_squares) })
    }

    fn squares_of(&mut self, gradient: Tensor, kind: Squares) -> Result<Tensor, Error> {
        let squares = self.square(gradient)?;
        match (kind, self.shape(gradient)?.split_last()) {
            // A scalar is its own row.
            (Squares::PerValue, _) | (Squares::PerRow, None) => Ok(squares),
            (Squares::PerRow, Some((&row_len, other_axes))) => {
                let sums = self.reduce(Reduction::Sum, squares, other_axes.len())?;
                self.divide(sums, row_len as f64)
            }
        }
    }

    /// `values / (√squares + eps)`.
    fn divide_by_root(&mut self, values: Tensor, squares: Tensor, eps: f64) -> Result<Tensor, Error> {
        let root = self.sqrt(squares)?;
        let divisor = self.add(root, eps)?;
        self.divide(values, divisor)
    }

    fn count_step(&mut self, steps: Tensor) -> Result<Step, Error> {
        let next = self.add(steps, 1.0)?;
        self.assign(steps, next)
    }

    /// `average`, moved towards `value`.
    fn moving_average(&mut self, average: Tensor, value: Tensor, kept: f64) -> Result<Tensor, Error> {
        let old = self.multiply(average, kept)?;
        let new = self.multiply(value, 1.0 - kept)?;
        self.add(old, new)
    }

    /// A moving average after this step, corrected for its start from zero.
    fn without_bias(&mut self, average: Tensor, kept: f64, steps: Tensor) -> Result<Tensor, Error> {
        let taken = self.add(steps, 1.0)?;
        let exponent = self.multiply(taken, libm::log(kept))?;
        let missing = self.exp(exponent)?;
        let share = self.subtract(1.0, missing)?;
        let share = self.cast(share, self.dtype(average)?)?;
        self.divide(average, share)
    }

    /// Declares what `formula` keeps for the variable with this `index`.
    fn declare_state(&mut self, index: usize, formula: Formula) -> Result<State, Error> {
        Ok(match formula {
            Formula::Sgd => State::Sgd,
            Formula::Adagrad(kind) => {
                State::Adagrad(AdagradState { kind, squares: self.declare_squares(index, kind)? })
            }
            Formula::Adam(kind) => State::Adam(AdamState {
                kind,
                squares: self.declare_squares(index, kind)?,
                momentum: self.declare_momentum(index)?,
                steps: self.declare_steps(index)?,
            }),
        })
    }

    fn declare_squares(&mut self, index: usize, kind: Squares) -> Result<Tensor, Error> {
        let variable = &self.declared.variables[index];
        let mut shape = variable.shape.clone();
        match (kind, shape.last_mut()) {
            (Squares::PerValue, _) | (Squares::PerRow, None) => {}
            (Squares::PerRow, Some(row_len)) => *row_len = 1,
        }
        self.declare_part(index, "squares", gradient_type(variable.dtype), &shape)
    }

    fn declare_momentum(&mut self, index: usize) -> Result<Tensor, Error> {
        let variable = &self.declared.variables[index];
        let shape = variable.shape.clone();
        self.declare_part(index, "momentum", gradient_type(variable.dtype), &shape)
    }

    fn declare_steps(&mut self, index: usize) -> Result<Tensor, Error> {
        self.declare_part(index, "steps", DType::F64, &[])
    }

    /// Declares `NAME.part` for the variable with this `index`. A part with rows is sharded if the variable is.
    fn declare_part(
        &mut self,
        index: usize,
        part: &'static str,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Tensor, Error> {
        if let Some(&earlier) = self.states.get(&(index, part)) {
            return Ok(earlier);
        }
        let variable = &self.declared.variables[index];
        let name = format!("{}.{part}", variable.name.as_deref().unwrap_or_default());
        let is_sharded = variable.is_sharded && !shape.is_empty();
        let tensor = self.variable(&name, dtype, shape, Init::ZEROS)?;
        if is_sharded {
            self.shard(tensor)?;
        }
        self.states.insert((index, part), tensor);
        Ok(tensor)
    }
}

/// The variables that each [`Formula`] keeps between steps.
#[derive(Clone, Copy)]
enum State {
    Sgd,
    Adagrad(AdagradState),
    Adam(AdamState),
}

#[derive(Clone, Copy)]
struct AdagradState {
    kind: Squares,
    squares: Tensor,
}

#[derive(Clone, Copy)]
struct AdamState {
    kind: Squares,
    squares: Tensor,
    momentum: Tensor,
    steps: Tensor,
}

/// What a formula makes of one gradient.
struct Update {
    /// The variable moves by this times the learning rate, downwards.
    direction: Tensor,
    state_changes: Step,
    /// The squares that the state holds after the step, if it has any.
    new_squares: Option<Tensor>,
}
