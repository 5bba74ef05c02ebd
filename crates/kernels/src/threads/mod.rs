//! The threads of one rank. Parallelism is passed in as a [`Team`], never taken from a global pool.
//!
//! A team shares work in three ways:
//!
//! | Call | Suits |
//! |---|---|
//! | [`Team::for_each`] | Independent pieces |
//! | [`Team::with_crew`] | Many short rounds of pieces in a row, such as the columns of a panel |
//! | [`Team::with_tasks`] | Tasks that depend on each other, and have deadlines |
//!
//! All three stand on one device, the slot, through which a thread lends a closure on its stack to others.

mod board;
mod cores;
mod crew;
mod domains;
mod machine;
mod openmp;
mod pool;
pub mod recording;
mod slot;
mod sync;
mod task_graph;
mod task_queue;
mod tasks;
mod team;
#[cfg(test)]
mod tests;

pub use cores::{Pinned, allowed_cores, threads_from_environment, usable_core_count};
pub use machine::Machine;
pub use openmp::OpenMp;
pub use sync::SPIN;
pub use task_graph::{Placement, TaskGraph, TaskId};
pub use tasks::Tasks;
pub use team::{MachineError, Team, default_threads, set_default_threads};
