//! The optimizers' rules, and the one description of each.
//!
//! Every rule updates a row w with gradient g as w ← d·w + c·direction, where d comes from the weight decay. The
//! [`RowState`] decides the coefficient c, and the [`ValueState`] decides the direction.
//!
//! The portable twin, the generators and the table file match on those two enums, without a wildcard and never on
//! [`Rule`] itself. So a rule made of existing states needs only its arm in [`Rule::description`], and a new kind
//! of state is a compile error wherever it needs code.

/// An optimizer's rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rule {
    /// Plain gradient descent, without state.
    Sgd,
    /// Adagrad with a sum of squares for every value.
    Adagrad,
    /// Adagrad with one sum of mean squares for each row.
    RowwiseAdagrad,
    /// Adam with a momentum for every value, and one average of mean squares for each row.
    RowwiseAdam,
}

/// The states that a rule keeps. Each state brings its part of the formula.
#[derive(Clone, Copy, Debug)]
pub struct RuleDescription {
    /// Without a row state, the coefficient is −lr.
    pub row_state: Option<RowState>,
    /// Without a value state, the direction is the gradient.
    pub value_state: Option<ValueState>,
}

/// What a rule keeps for each row. Below, q is the mean of g² over the row, and t counts the steps from 1.
#[derive(Clone, Copy, Debug)]
pub enum RowState {
    /// One `f32`: h ← h + q. The coefficient is −lr / (√h + eps).
    SumOfSquares,
    /// One `f32`: v ← β₂·v + (1 − β₂)·q. The coefficient is −lr / (√(v / (1 − β₂ᵗ)) + eps).
    AverageOfSquares,
}

/// What a rule keeps for each value. Below, t counts the steps from 1.
#[derive(Clone, Copy, Debug)]
pub enum ValueState {
    /// One `f32`: h ← h + g². The direction is g / (√h + eps).
    SumOfSquares,
    /// One `f32`: m ← β₁·m + (1 − β₁)·g. The direction is m, and lr is divided by 1 − β₁ᵗ.
    Momentum,
}

impl Rule {
    /// The rule's states and formula.
    #[doc(hidden)]
    pub fn description(self) -> RuleDescription {
        match self {
            Self::Sgd => RuleDescription { row_state: None, value_state: None },
            Self::Adagrad => RuleDescription { row_state: None, value_state: Some(ValueState::SumOfSquares) },
            Self::RowwiseAdagrad => {
                RuleDescription { row_state: Some(RowState::SumOfSquares), value_state: None }
            }
            Self::RowwiseAdam => RuleDescription {
                row_state: Some(RowState::AverageOfSquares),
                value_state: Some(ValueState::Momentum),
            },
        }
    }

    /// Whether the rule keeps one `f32` for each row.
    pub fn has_row_state(self) -> bool {
        self.description().row_state.is_some()
    }

    /// Whether the rule keeps one `f32` for each value.
    pub fn has_value_state(self) -> bool {
        self.description().value_state.is_some()
    }

    /// The lengths of the row state and of the value state, for a table of `rows × dim`.
    pub fn state_lens(self, rows: usize, dim: usize) -> (usize, usize) {
        let RuleDescription { row_state, value_state } = self.description();
        let row_state_len = match row_state {
            None => 0,
            Some(RowState::SumOfSquares | RowState::AverageOfSquares) => rows,
        };
        let value_state_len = match value_state {
            None => 0,
            Some(ValueState::SumOfSquares | ValueState::Momentum) => rows.saturating_mul(dim),
        };
        (row_state_len, value_state_len)
    }
}
