//! Storage that each thread keeps from one small solve to the next, since fresh pages would cost more than the solve.
//!
//! It is taken out while it is in use, so an observer may itself solve a system.

use std::cell::Cell;

use halfstep_kernels::memory::MemoryError;
use halfstep_kernels::small::{Columns, Shape};

use super::Factored;

/// Up to eight right-hand sides of the scaled system, with what refinement makes of them.
#[derive(Debug, Default)]
pub(crate) struct Vectors {
    pub(super) b: Columns,
    pub(super) y: Columns,
    pub(super) residual: Columns,
    pub(super) correction: Columns,
}

thread_local! {
    static FACTORED: Cell<Option<Box<Factored>>> = const { Cell::new(None) };
    static VECTORS: Cell<Option<Box<Vectors>>> = const { Cell::new(None) };
}

/// Lends `work` the room for factors of this `shape`.
pub(crate) fn with_factored<R>(
    shape: Shape,
    work: impl FnOnce(&mut Factored) -> R,
) -> Result<R, MemoryError> {
    let mut factored = match FACTORED.try_with(Cell::take) {
        Ok(Some(factored)) => factored,
        _ => Box::new(Factored::new(shape)?),
    };
    factored.factors.reshape(shape)?;
    let result = work(&mut factored);
    // A thread that is ending has nowhere to keep it.
    let _ = FACTORED.try_with(|kept| kept.set(Some(factored)));
    Ok(result)
}

pub(crate) fn with_vectors<R>(work: impl FnOnce(&mut Vectors) -> R) -> R {
    let mut vectors = VECTORS.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut vectors);
    let _ = VECTORS.try_with(|kept| kept.set(Some(vectors)));
    result
}
