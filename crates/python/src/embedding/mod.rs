//! Embedding tables. Their memory crosses as arrays of bytes, since NumPy has no bfloat16.

mod batch;
mod borrow;
mod settings;
mod storage;
mod threads;

pub(crate) use batch::Batch;
pub(crate) use settings::Optimizer;
pub(crate) use storage::{load_tables, new_tables, restore_huge_pages, save_tables};
pub(crate) use threads::OpenMp;
