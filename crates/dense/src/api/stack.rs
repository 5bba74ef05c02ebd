//! Stacks of matrices, the options for solving them, and their results.

use std::borrow::Cow;

use halfstep_kernels::{Complex64, Matrix, Order, ShapeError};

use crate::{Error, Report};

/// Real or complex matrices of one shape, which lie one after another without gaps.
#[derive(Clone, Debug)]
pub struct Stack<'a> {
    /// Each row holds the values of one matrix.
    all: Matrix<'a>,
    rows: usize,
    columns: usize,
    order: Order,
}

impl<'a> Stack<'a> {
    /// `count` real matrices from a `Vec` or a slice, neither of which is copied. `order` is that within each.
    pub fn new(
        values: impl Into<Cow<'a, [f64]>>,
        count: usize,
        rows: usize,
        columns: usize,
        order: Order,
    ) -> Result<Self, ShapeError> {
        let all = Matrix::new(values, count, rows.saturating_mul(columns), Order::RowMajor)?;
        Ok(Self { all, rows, columns, order })
    }

    /// As [`new`](Self::new), for complex matrices.
    pub fn complex(
        values: impl Into<Cow<'a, [Complex64]>>,
        count: usize,
        rows: usize,
        columns: usize,
        order: Order,
    ) -> Result<Self, ShapeError> {
        let all = Matrix::complex(values, count, rows.saturating_mul(columns), Order::RowMajor)?;
        Ok(Self { all, rows, columns, order })
    }

    /// One `matrix` as a stack.
    pub fn of(matrix: &'a Matrix<'_>) -> Self {
        let rows = matrix.rows();
        let columns = matrix.columns();
        let all =
            Matrix::from_parts(matrix.values(), matrix.is_complex(), (1, rows * columns), Order::RowMajor);
        Self { all: all.expect("the matrix has so many entries"), rows, columns, order: matrix.order() }
    }

    /// `count` matrices in the shape and order of this stack's, with these [`values`](Self::values).
    pub(crate) fn like(&self, values: Vec<f64>, count: usize, is_complex: bool) -> Stack<'static> {
        let all = Matrix::from_parts(values, is_complex, (count, self.all.columns()), Order::RowMajor);
        let Self { rows, columns, order, .. } = *self;
        Stack { all: all.expect("allocated in this shape"), rows, columns, order }
    }

    /// The number of matrices.
    pub fn count(&self) -> usize {
        self.all.rows()
    }

    /// The rows of each matrix.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The columns of each matrix.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The order of the values within each matrix.
    pub fn order(&self) -> Order {
        self.order
    }

    /// Whether the entries are complex.
    pub fn is_complex(&self) -> bool {
        self.all.is_complex()
    }

    /// The matrix with this `index`, from 0. Panics beyond the last.
    pub fn matrix(&self, index: usize) -> Matrix<'_> {
        assert!(index < self.count(), "a stack of {} has no matrix {index}", self.count());
        let len = self.values_in_each();
        let values = &self.values()[index * len..][..len];
        Matrix::from_parts(values, self.is_complex(), (self.rows, self.columns), self.order)
            .expect("the stack has this shape")
    }

    /// The entries of all the matrices. A complex entry is its real and then its imaginary part.
    pub fn values(&self) -> &[f64] {
        self.all.values()
    }

    /// The [`values`](Self::values), copied only if they were borrowed.
    pub fn into_values(self) -> Vec<f64> {
        self.all.into_values()
    }

    /// The entries as complex numbers. Those of a complex stack that owns them are seldom copied.
    pub fn into_complex_values(self) -> Vec<Complex64> {
        self.all.into_complex_values()
    }

    /// The [`values`](Self::values) that one matrix takes.
    pub(crate) fn values_in_each(&self) -> usize {
        self.all.columns() * (1 + usize::from(self.is_complex()))
    }
}

/// What becomes of a stack when one of its systems fails [because of its values](Error::is_fault_of_values).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// The call fails with [`Error::InStack`].
    #[default]
    Stop,
    /// That system's X is all NaN, and the others are solved.
    Nan,
}

/// How a stack is solved, beyond the options of the [`Solver`](crate::Solver).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct StackOptions {
    pub(crate) on_failure: OnFailure,
    pub(crate) reports: bool,
}

impl StackOptions {
    /// Stops at a failure, and makes no reports.
    pub fn new() -> Self {
        Self::default()
    }

    /// What a failed system leads to.
    pub fn on_failure(self, on_failure: OnFailure) -> Self {
        Self { on_failure, ..self }
    }

    /// Whether each system gets a report. They do not change X, but take longer than X does for small systems.
    pub fn reports(self, reports: bool) -> Self {
        Self { reports, ..self }
    }
}

/// The solutions of a stack of systems.
#[derive(Debug)]
#[non_exhaustive]
pub struct StackSolution {
    /// One X for each system, in the shape and the order of its B. They are complex if A or B is.
    pub x: Stack<'static>,
    /// If reports were asked for, each system's, or the error for which its X is NaN. Systems that share a large A
    /// are solved in groups, and have the worst figures of their group.
    pub reports: Vec<Result<Report, Error>>,
    /// The systems whose X is NaN.
    pub failures: Option<Affected>,
    /// The systems whose reports have warnings.
    pub warnings: Option<Affected>,
}

/// Some systems of a stack, and what is the matter with the first of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Affected {
    /// How many there are.
    pub count: usize,
    /// The number of the first, from 0.
    pub first: usize,
    /// Its error or its warnings.
    pub message: String,
}

impl Affected {
    /// Counts a `system` that comes after all those that are `affected` so far.
    pub(crate) fn note(affected: &mut Option<Self>, system: usize, message: impl FnOnce() -> String) {
        affected.get_or_insert_with(|| Self { count: 0, first: system, message: message() }).count += 1;
    }
}
