//! The settings of training. Their serialised form is part of the table file.

use halfstep_kernels::embedding::{Decay, RandomKey, Rounding, Rule, Step};
use serde::{Deserialize, Serialize};

use crate::Error;

/// What happens to a row that stands in a batch more than once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Duplicates {
    /// Its gradients are added up in batch order, and it takes one step. This is the true gradient of the batch.
    #[default]
    Sum,
    /// It takes one step for each time, in batch order, as in FBGEMM's fused kernel. This needs no sorting.
    Sequential,
}

/// A rule and its settings, which can be set in a chain.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Optimizer {
    pub(crate) rule: Rule,
    lr: f32,
    eps: f32,
    betas: (f32, f32),
    weight_decay: f32,
    decay: Decay,
    rounding: Rounding,
    pub(crate) duplicates: Duplicates,
    seed: u64,
    #[serde(skip)]
    prefetch: Option<u8>,
    #[serde(skip)]
    shard: Option<(u32, u32)>,
}

impl Optimizer {
    /// `rule` with the default settings.
    pub fn new(rule: Rule) -> Self {
        let (decay, rounding, duplicates) = Default::default();
        let (lr, eps, betas, weight_decay) = (0.01, 1e-8, (0.9, 0.999), 0.0);
        Self {
            rule,
            lr,
            eps,
            betas,
            weight_decay,
            decay,
            rounding,
            duplicates,
            seed: 0,
            prefetch: None,
            shard: None,
        }
    }

    /// The learning rate, 0.01 by default. A positive one descends.
    pub fn lr(self, lr: f32) -> Self {
        Self { lr, ..self }
    }

    /// What is added to the root in the divisor, 10⁻⁸ by default.
    pub fn eps(self, eps: f32) -> Self {
        Self { eps, ..self }
    }

    /// What Adam keeps of its momentum and of its mean square, 0.9 and 0.999 by default.
    pub fn betas(self, momentum: f32, square: f32) -> Self {
        Self { betas: (momentum, square), ..self }
    }

    /// Weight decay, of which there is none by default.
    pub fn weight_decay(self, decay: Decay, weight_decay: f32) -> Self {
        Self { decay, weight_decay, ..self }
    }

    /// How 16-bit tables are rounded, stochastically by default.
    pub fn rounding(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    /// The treatment of repeated rows, whose gradients are summed by default.
    pub fn duplicates(self, duplicates: Duplicates) -> Self {
        Self { duplicates, ..self }
    }

    /// With the step's number, this fixes the stochastic rounding. Zero by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How many indices before its turn a row is fetched. It changes only the speed, and by default follows the
    /// size of a row.
    pub fn prefetch(self, distance: impl Into<Option<u8>>) -> Self {
        Self { prefetch: distance.into(), ..self }
    }

    /// For one of `count` shards of a table.
    #[doc(hidden)]
    pub fn of_shard(self, shard: usize, count: usize) -> Self {
        Self { shard: Some((shard as u32, count as u32)), ..self }
    }

    /// The rule.
    pub fn rule(&self) -> Rule {
        self.rule
    }

    /// Checks the settings.
    pub fn check(&self) -> Result<(), Error> {
        let share = |beta: f32| (0.0..1.0).contains(&beta);
        let settings = [
            ("lr", self.lr, "finite in 32 bits", true),
            ("eps", self.eps, "positive and finite in 32 bits", self.eps > 0.0),
            ("weight_decay", self.weight_decay, "finite and not negative", self.weight_decay >= 0.0),
            ("betas[0]", self.betas.0, "at least 0 and below 1", share(self.betas.0)),
            ("betas[1]", self.betas.1, "at least 0 and below 1", share(self.betas.1)),
        ];
        match settings.into_iter().find(|&(_, value, _, holds)| !(holds && value.is_finite())) {
            Some((name, value, allowed, _)) => Err(Error::Setting { name, value, allowed }),
            None => Ok(()),
        }
    }

    #[doc(hidden)]
    pub fn key(&self, step: u64, table: usize) -> RandomKey {
        let (shard, count) = self.shard.unwrap_or((0, 1));
        RandomKey::new(self.seed, step, table as u64).of_shard(shard, count)
    }

    #[doc(hidden)]
    pub fn step(&self, number: u64) -> Step {
        let Self { rule, rounding, lr, eps, betas, decay, weight_decay, prefetch, .. } = *self;
        Step { rule, rounding, lr, eps, betas, decay, weight_decay, number, prefetch }
    }
}
