//! Tasks that depend on each other, as their caller sees them.
//!
//! The caller spawns tasks in the order of a sequential program, each with its predecessors and a deadline. Before it
//! uses their results, it finishes the tasks that are due.

use std::cell::Cell;
use std::ops::Range;

use super::board::Host;
use super::domains::Domains;
use super::recording::{self, Event};
use super::task_graph::{Placement, TaskId};
use super::task_queue::TaskQueue;

/// The caller's handle on its tasks, from [`Team::with_tasks`](super::Team::with_tasks). They may borrow for `'env`.
pub struct Tasks<'a, 'env> {
    /// A recorded team has none, and runs each task as soon as it is spawned.
    queue: Option<&'a TaskQueue<'a, 'env>>,
    next_id: Cell<TaskId>,
}

impl<'env> Tasks<'_, 'env> {
    pub(super) fn run<R>(
        host: Option<&Host<'_>>,
        domains: &Domains,
        body: impl FnOnce(&Tasks<'_, 'env>) -> R,
    ) -> R {
        TaskQueue::run(host, domains.count(), &|| domains.current(), |queue| {
            body(&Tasks { queue: Some(queue), next_id: Cell::new(0) })
        })
    }

    pub(super) fn record<R>(body: impl FnOnce(&Tasks<'_, 'env>) -> R) -> R {
        recording::note(Event::TasksBegin);
        body(&Tasks { queue: None, next_id: Cell::new(0) })
    }

    /// The number that the next task will get.
    pub fn next_id(&self) -> TaskId {
        self.next_id.get()
    }

    /// Adds a task that starts only when the tasks in `after` have finished.
    pub fn spawn(&self, placement: Placement, after: Range<TaskId>, task: impl FnOnce() + Send + 'env) {
        self.next_id.set(self.next_id() + 1);
        match self.queue {
            Some(queue) => queue.spawn(placement, after, Box::new(task)),
            None => recording::run_task(placement, after, task),
        }
    }

    /// Runs one task on the calling thread, if any is ready.
    pub fn run_one(&self) -> bool {
        self.queue.is_some_and(|queue| queue.run_one(usize::MAX))
    }

    /// Returns when every task that is due by `deadline` has finished, and has dropped what it holds.
    ///
    /// The caller works on those tasks alone. A later one could keep it from the critical path.
    pub fn finish_due(&self, deadline: usize) {
        match self.queue {
            Some(queue) => queue.finish_due(deadline),
            None => recording::note(Event::FinishDue(deadline)),
        }
    }

    /// Returns when every task has finished.
    pub fn finish_all(&self) {
        self.finish_due(usize::MAX);
    }
}
