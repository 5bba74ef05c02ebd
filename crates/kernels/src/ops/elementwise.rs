//! Operations on each value of a run. They give the same bits on every instruction set.

use serde::{Deserialize, Serialize};

use crate::{Cpu, Real};

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Unary {
    Negate,
    Abs,
    Square,
    Sqrt,
    Exp,
    Log,
    Tanh,
    Sigmoid,
    Relu,
    /// ln(1 + eˣ).
    Softplus,
}

/// A function of two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Maximum,
    Minimum,
    /// One where the first value is greater than the second, and elsewhere zero.
    Greater,
    /// One where the values are equal, and elsewhere zero.
    Equal,
    /// The first value where the second is positive, and elsewhere zero.
    Gate,
}

/// A part of a formula, made from earlier ones. The last is the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// One of the formula's operands.
    Read(usize),
    /// What the result's place held.
    Own,
    /// The bits of an `f64`.
    Number(u64),
    /// A function of the term with this number.
    Unary(Unary, usize),
    /// A function of the terms with these numbers.
    Binary(Binary, usize, usize),
}

/// Sets each entry of `out` from the values at the same position. Each use becomes one vector loop for each
/// instruction set.
macro_rules! each {
    ($cpu:expr, $out:expr, $values:expr, |$value:pat_param| $result:expr) => {
        $cpu.vectorized(
            #[inline(always)]
            || {
                for (out, $value) in $out.iter_mut().zip($values) {
                    *out = $result;
                }
            },
        )
    };
}

impl Unary {
    /// The name of the operation in a graph.
    pub fn name(self) -> &'static str {
        match self {
            Self::Negate => "negate",
            Self::Abs => "abs",
            Self::Square => "square",
            Self::Sqrt => "sqrt",
            Self::Exp => "exp",
            Self::Log => "log",
            Self::Tanh => "tanh",
            Self::Sigmoid => "sigmoid",
            Self::Relu => "relu",
            Self::Softplus => "softplus",
        }
    }

    /// Sets `out` from `x`. Both have the same length.
    pub fn apply<T: Real>(self, cpu: Cpu, x: &[T], out: &mut [T]) {
        assert_eq!(x.len(), out.len());
        match self {
            Self::Negate => each!(cpu, out, x, |&x| -x),
            Self::Abs => each!(cpu, out, x, |&x| x.abs()),
            Self::Square => each!(cpu, out, x, |&x| x * x),
            Self::Sqrt => each!(cpu, out, x, |&x| x.sqrt()),
            Self::Exp => each!(cpu, out, x, |&x| x.exp()),
            Self::Log => each!(cpu, out, x, |&x| T::from_f64(libm::log(x.to_f64()))),
            Self::Tanh => each!(cpu, out, x, |&x| x.tanh()),
            Self::Sigmoid => each!(cpu, out, x, |&x| {
                // The exponent is never positive, so the power cannot overflow.
                let small = (-x.abs()).exp();
                let numerator = if x >= T::ZERO { T::ONE } else { small };
                numerator / (T::ONE + small)
            }),
            Self::Relu => each!(cpu, out, x, |&x| if x <= T::ZERO { T::ZERO } else { x }),
            Self::Softplus => each!(cpu, out, x, |&x| {
                let small = (-x.abs()).exp();
                x.larger(T::ZERO) + T::from_f64(libm::log1p(small.to_f64()))
            }),
        }
    }
}

impl Binary {
    /// The name of the operation in a graph.
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Subtract => "subtract",
            Self::Multiply => "multiply",
            Self::Divide => "divide",
            Self::Maximum => "maximum",
            Self::Minimum => "minimum",
            Self::Greater => "greater",
            Self::Equal => "equal",
            Self::Gate => "gate",
        }
    }

    /// Sets `out` from `x` and `y`. All three have the same length.
    pub fn apply<T: Real>(self, cpu: Cpu, x: &[T], y: &[T], out: &mut [T]) {
        assert!(x.len() == out.len() && y.len() == out.len());
        let pairs = x.iter().zip(y);
        match self {
            Self::Add => each!(cpu, out, pairs, |(&x, &y)| x + y),
            Self::Subtract => each!(cpu, out, pairs, |(&x, &y)| x - y),
            Self::Multiply => each!(cpu, out, pairs, |(&x, &y)| x * y),
            Self::Divide => each!(cpu, out, pairs, |(&x, &y)| x / y),
            Self::Maximum => each!(cpu, out, pairs, |(&x, &y)| x.larger(y)),
            Self::Minimum => each!(cpu, out, pairs, |(&x, &y)| -(-x).larger(-y)),
            Self::Greater => each!(cpu, out, pairs, |(x, y)| if x > y { T::ONE } else { T::ZERO }),
            Self::Equal => each!(cpu, out, pairs, |(x, y)| if x == y { T::ONE } else { T::ZERO }),
            Self::Gate => each!(cpu, out, pairs, |(&x, &y)| if y <= T::ZERO { T::ZERO } else { x }),
        }
    }
}
