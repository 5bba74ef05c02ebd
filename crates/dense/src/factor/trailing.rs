//! The trailing matrix as the driver sees it.

use std::sync::Arc;

use halfstep_comm::CommError;
use halfstep_kernels::{MatMut, PackedProduct};

use super::options::{Context, FactorOptions};
use super::panel::Panel;
use super::schedule::Step;
use crate::Error;
use crate::matrix::{Fill, Layout};

/// How some block columns are to be factored, wherever they are stored.
pub(super) struct Setup<'a, T> {
    pub(super) context: Context<'a>,
    pub(super) options: FactorOptions,
    pub(super) layout: Layout,
    pub(super) lazy: Option<&'a dyn LazySums<T>>,
    /// Fills each block column when the first step reaches it, if they are still empty.
    pub(super) fill: Option<&'a Fill<'a, T>>,
}

/// Stores this rank's part of the trailing matrix, and applies each step to it.
///
/// The driver calls its methods in the order of the algebra. [`solve_row`](Self::solve_row) and
/// [`update`](Self::update) may return before their work is done.
pub(super) trait Trailing<T> {
    /// Waits until the panel of `step` can be factored: every earlier step has updated its block column, and no more
    /// steps are in flight than the schedule allows.
    fn wait_for_block_column(&mut self, step: &Step) -> Result<(), Error>;

    /// Lends that block column to `factor`, in host memory, on a rank that holds it.
    fn with_block_column(
        &mut self,
        step: &Step,
        factor: impl FnOnce(MatMut<'_, T>) -> Result<(), CommError>,
    ) -> Result<(), Error>;

    /// U₁₂ = L₁₁⁻¹·(P·A)₁₂.
    fn solve_row(&mut self, step: &Step, panel: &Arc<Panel<T>>) -> Result<(), Error>;

    /// A₂₂ ← A₂₂ − L₂₁·U₁₂.
    fn update(&mut self, step: &Step, panel: &Arc<Panel<T>>) -> Result<(), Error>;

    /// Does a little of the outstanding work on the calling thread. Returns false if it found none.
    fn make_progress(&mut self) -> bool;

    /// Waits for all outstanding work. Returns the seconds that block rows took, as a mean over the threads.
    fn finish(self) -> Result<f64, Error>;
}

/// Storage that gathers only the sum of the updates, in a form of its own.
///
/// A block's entries are added just before it joins a panel or a block row, so that small updates are not rounded
/// away against them. Rows cannot be exchanged meanwhile.
pub trait LazySums<T>: Sync {
    /// Turns the sums in whole rows of a block column into the matrix's values. The block comes after its first local
    /// row and its first global column.
    fn materialize(&self, top: usize, left: usize, block: MatMut<'_, T>);

    /// As [`PackedProduct::subtract`], on the sums, in the step with this number.
    fn subtract(
        &self,
        step: usize,
        product: PackedProduct<T>,
        lower: &[u8],
        upper: &[u8],
        sums: MatMut<'_, T>,
    );
}
