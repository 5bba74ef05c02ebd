//! From the cells of a file to the batches that a graph takes.
//!
//! The first pass gives every value a token and spills the rows. Only then are the columns' kinds, bins and rows
//! known, so tokens become rows of the table as the batches are made.

mod batch;
mod bins;
mod column_names;
mod columns;
mod conclude;
mod encoder;
mod encodings;
mod entries;
mod features;
mod field;
mod first_pass;
mod guides;
mod hashing;
mod holdout;
mod inference;
mod labels;
mod moment;
mod names;
mod scan;
mod scoring;
mod set;
mod spill;
mod values;
mod version;
mod vocabulary;

use std::ops::ControlFlow;

pub(crate) use self::batch::Batch;
pub(crate) use self::columns::{Placement, Schema};
pub(crate) use self::encoder::{ColumnFormat, Encoder, Sizes};
pub(crate) use self::field::{Field, Kind, Source};
pub(crate) use self::first_pass::FirstPass;
pub(crate) use self::labels::Classes;
pub(crate) use self::scoring::{Findings, batches_of_file};
pub(crate) use self::set::{DataSet, Encoding, Part};
pub(crate) use self::values::{Conventions, Scale};
pub(crate) use self::version::Version;
use crate::Watcher;

/// Rows that are read at a time.
pub(crate) const CHUNK: usize = 2048;

/// Rows between the prefetch of an entry and its use.
const AHEAD: usize = 48;

/// What a reader calls with its progress.
pub(crate) fn watch(watcher: &dyn Watcher) -> impl FnMut(u64, u64) -> ControlFlow<()> {
    |done, size| {
        watcher.reading(if size == 0 { 0.0 } else { done as f64 / size as f64 });
        if watcher.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
