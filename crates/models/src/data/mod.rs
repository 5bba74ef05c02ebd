//! From the cells of a file to the batches that a graph takes.
//!
//! The first pass gives every value a token and spills the rows. Only then are the columns' kinds, bins and rows
//! known, so tokens become rows of the table as the batches are made.

mod basis;
mod batch;
mod bins;
mod column_names;
mod columns;
mod conclude;
mod division;
mod encoder;
mod encodings;
mod entries;
mod extend;
mod features;
mod field;
mod first_pass;
mod guides;
mod hashing;
mod holdout;
mod inference;
mod labels;
mod latest;
mod merge;
mod moment;
mod names;
pub(crate) mod pairs;
mod placement;
mod scan;
mod scoring;
mod set;
mod source;
mod spill;
mod table;
mod target;
mod texts;
mod values;
mod version;
mod vocabulary;
mod words;

use std::ops::ControlFlow;

pub(crate) use self::basis::Basis;
pub(crate) use self::batch::{Batch, Draft, Shape};
pub(crate) use self::columns::{MOST_SLOTS, Placement, Schema};
pub(crate) use self::encoder::{ColumnFormat, Encoder, Sizes};
pub(crate) use self::extend::Runs;
pub(crate) use self::field::{Field, Kind, Source};
pub(crate) use self::first_pass::FirstPass;
pub(crate) use self::hashing::{short_text, spellings};
pub(crate) use self::labels::Classes;
pub(crate) use self::moment::CALENDAR_BITS;
pub(crate) use self::scoring::{Findings, ToScore, read_to_score};
pub(crate) use self::set::{DataSet, Encoding, Part, Slicing, Steps};
pub use self::source::Data;
pub(crate) use self::target::Target;
pub(crate) use self::texts::Texts;
pub(crate) use self::values::{Conventions, Scale};
pub(crate) use self::version::Version;
use crate::Watcher;

/// Rows that are read at a time.
pub(crate) const CHUNK: usize = halfstep_frames::Reader::ROWS_AT_A_TIME;

/// Rows between the prefetch of an entry and its use.
const AHEAD: usize = 48;

/// What a reader calls with its progress.
pub(crate) fn watch(watcher: &dyn Watcher) -> impl FnMut(u64, u64) -> ControlFlow<()> {
    |done, size| {
        watcher.reading(if size == 0 { 0.0 } else { done as f64 / size as f64 });
        if watcher.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
