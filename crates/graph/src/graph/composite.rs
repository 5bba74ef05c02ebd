//! Reductions and losses, which are made of primitive operations.

use halfstep_kernels::{Reduction, memory};

use super::{Graph, Init, Tensor};
use crate::{DType, Error};

/// Reductions remove one axis, or with `None` all of them. Losses are means over all their cases.
impl Graph {
    /// The sum.
    pub fn sum(&mut self, x: Tensor, axis: impl Into<Option<usize>>) -> Result<Tensor, Error> {
        self.remove_axis(Reduction::Sum, x, axis.into())
    }

    /// The largest value, or NaN if there is one.
    pub fn max(&mut self, x: Tensor, axis: impl Into<Option<usize>>) -> Result<Tensor, Error> {
        self.remove_axis(Reduction::Max, x, axis.into())
    }

    /// The mean.
    pub fn mean(&mut self, x: Tensor, axis: impl Into<Option<usize>>) -> Result<Tensor, Error> {
        let sum = self.sum(x, axis)?;
        self.divide(sum, (self.node(x)?.len() / self.node(sum)?.len()) as f64)
    }

    /// The logarithm of the softmax along the last axis.
    pub fn log_softmax(&mut self, x: Tensor) -> Result<Tensor, Error> {
        let axis = self.shape(x)?.len().saturating_sub(1);
        let largest = self.reduce(Reduction::Max, x, axis)?;
        let largest = self.stop_gradient(largest)?;
        let shifted = self.subtract(x, largest)?;
        let powers = self.exp(shifted)?;
        let total = self.reduce(Reduction::Sum, powers, axis)?;
        let total = self.log(total)?;
        self.subtract(shifted, total)
    }

    /// The softmax along the last axis.
    pub fn softmax(&mut self, x: Tensor) -> Result<Tensor, Error> {
        let logarithms = self.log_softmax(x)?;
        self.exp(logarithms)
    }

    /// The mean squared error.
    pub fn squared_loss(&mut self, predicted: Tensor, targets: Tensor) -> Result<Tensor, Error> {
        self.check_targets("squared_loss", predicted, targets)?;
        let errors = self.subtract(predicted, targets)?;
        let squares = self.square(errors)?;
        self.mean(squares, None)
    }

    /// The binary cross-entropy of the sigmoid of `logits`, for `targets` from 0 to 1.
    pub fn logistic_loss(&mut self, logits: Tensor, targets: Tensor) -> Result<Tensor, Error> {
        self.check_targets("logistic_loss", logits, targets)?;
        let (if_negative, credit) = (self.softplus(logits)?, self.multiply(logits, targets)?);
        let losses = self.subtract(if_negative, credit)?;
        self.mean(losses, None)
    }

    /// The cross-entropy of the softmax of `logits`. `targets` has their shape and holds probabilities, or lacks the
    /// last axis and holds the numbers of classes. A number that is no class gives NaN.
    pub fn cross_entropy(&mut self, logits: Tensor, targets: Tensor) -> Result<Tensor, Error> {
        let has_classes = self.dtype(targets)?.is_integer();
        let targets = if has_classes { self.one_hot(logits, targets)? } else { targets };
        self.check_targets("cross_entropy", logits, targets)?;
        let logarithms = self.log_softmax(logits)?;
        // A class that is masked with −∞ adds nothing unless it is a target.
        let mut counted = targets;
        if !has_classes {
            // The gradient by a probability of zero is its logarithm, so only the masked classes may be left out.
            let is_unmasked = self.greater(logarithms, f64::NEG_INFINITY)?;
            counted = self.maximum(targets, is_unmasked)?;
        }
        let logarithms = self.gate(logarithms, counted)?;
        let terms = self.multiply(logarithms, targets)?;
        let cases = self.sum(terms, self.shape(terms)?.len() - 1)?;
        let mean = self.mean(cases, None)?;
        self.negate(mean)
    }

    fn one_hot(&mut self, logits: Tensor, classes: Tensor) -> Result<Tensor, Error> {
        let (dtype, shape) = (self.arithmetic("cross_entropy", &[logits])?, self.shape(logits)?.to_vec());
        let fits = shape.split_last().is_some_and(|(&count, cases)| {
            count < 1 << 24 && self.shape(classes).is_ok_and(|own| own == cases)
        });
        self.require(
            fits,
            "cross_entropy",
            &[logits, classes],
            "classes have the shape of the logits without the last axis",
        )?;
        let axis = shape.len() - 1;
        let mut numbers = memory::zeros::<i32>(shape[axis], 1)?;
        numbers.iter_mut().zip(0..).for_each(|(place, number)| *place = number);
        let numbers = self.constant(DType::I32, &shape[axis..], Init::values(&numbers))?;
        let classes = self.reshape(classes, &[&shape[..axis], &[1]].concat())?;
        let (classes, numbers) = (self.cast(classes, dtype)?, self.cast(numbers, dtype)?);
        let matches = self.equal(classes, numbers)?;
        let found = self.reduce(Reduction::Sum, matches, axis)?;
        self.divide(matches, found)
    }

    /// Broadcasting (n) against (n, 1) would silently give another loss.
    fn check_targets(&self, loss: &'static str, predicted: Tensor, targets: Tensor) -> Result<(), Error> {
        self.arithmetic(loss, &[predicted, targets])?;
        self.require(
            self.shape(predicted)? == self.shape(targets)?,
            loss,
            &[predicted, targets],
            "they must have one shape",
        )
    }

    fn remove_axis(&mut self, reduction: Reduction, x: Tensor, axis: Option<usize>) -> Result<Tensor, Error> {
        let x = if axis.is_some() { x } else { self.reshape(x, &[self.node(x)?.len()])? };
        let reduced = self.reduce(reduction, x, axis.unwrap_or(0))?;
        let mut shape = self.shape(reduced)?.to_vec();
        shape.remove(axis.unwrap_or(0));
        self.reshape(reduced, &shape)
    }
}
