//! Runs the tasks of a [`TaskGraph`] on the workers and on the caller.
//!
//! One lock guards the graph. A task takes far longer than a visit to it, so threads seldom meet there.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::board::Host;
use super::sync::{AtomicUsize, Condvar, Mutex, Ordering, lock, spin_until, wait};
use super::task_graph::{Placement, TaskGraph, TaskId};

type Task<'env> = Box<dyn FnOnce() + Send + 'env>;

pub(super) struct TaskQueue<'a, 'env> {
    state: Mutex<State<'env>>,
    /// Counts finished tasks, for a caller that waits awake.
    finished: AtomicUsize,
    task_finished: Condvar,
    host: Option<&'a Host<'a>>,
    /// Tells the NUMA domain of the thread that calls it.
    current_domain: &'a (dyn Fn() -> usize + Sync),
}

struct State<'env> {
    graph: TaskGraph<Task<'env>>,
    caller_sleeps: bool,
    /// The first panic of a task, until the caller raises it. That task's successors never run.
    panic: Option<Box<dyn Any + Send>>,
}

impl<'env> TaskQueue<'_, 'env> {
    /// Runs `body` with the workers of `host`. Tasks that have not begun when it returns are dropped.
    pub(super) fn run<R>(
        host: Option<&Host<'_>>,
        domains: usize,
        current_domain: &(dyn Fn() -> usize + Sync),
        body: impl FnOnce(&TaskQueue<'_, 'env>) -> R,
    ) -> R {
        let queue = TaskQueue {
            state: Mutex::new(State { graph: TaskGraph::new(domains), caller_sleeps: false, panic: None }),
            finished: AtomicUsize::new(0),
            task_finished: Condvar::new(),
            host,
            current_domain,
        };
        // A worker runs one task for each ticket, so that it looks for more urgent jobs between two.
        let help = |_| {
            queue.run_one(usize::MAX);
        };
        let result = match host {
            Some(host) => host.lend(&help, || body(&queue)),
            None => body(&queue),
        };
        queue.resume_panic();
        result
    }

    pub(super) fn spawn(&self, placement: Placement, after: Range<TaskId>, task: Task<'env>) {
        let is_ready = lock(&self.state).graph.add(placement, after, task);
        self.offer(usize::from(is_ready));
    }

    /// Runs a ready task that is due by `latest`, if there is one.
    pub(super) fn run_one(&self, latest: usize) -> bool {
        let domain = (self.current_domain)();
        let Some((id, task)) = lock(&self.state).graph.take(domain, latest) else {
            return false;
        };
        let outcome = catch_unwind(AssertUnwindSafe(task));

        let mut state = lock(&self.state);
        let mut newly_ready = 0;
        match outcome {
            Ok(()) => newly_ready = state.graph.finish(id),
            Err(panic) => state.panic = state.panic.take().or(Some(panic)),
        }
        self.finished.fetch_add(1, Ordering::Release);
        let caller_sleeps = std::mem::take(&mut state.caller_sleeps);
        drop(state);
        if caller_sleeps {
            self.task_finished.notify_one();
        }
        self.offer(newly_ready);
        true
    }

    /// Works on the tasks that are due by `deadline`, and returns when all of them have finished.
    pub(super) fn finish_due(&self, deadline: usize) {
        loop {
            let finished_before = self.finished.load(Ordering::Acquire);
            if self.run_one(deadline) {
                continue;
            }
            self.resume_panic();
            if lock(&self.state).graph.has_finished(deadline) {
                return;
            }
            self.wait_for_more_than(finished_before);
        }
    }

    fn offer(&self, ready_tasks: usize) {
        if let Some(host) = self.host {
            host.offer(ready_tasks);
        }
    }

    fn wait_for_more_than(&self, finished_before: usize) {
        let has_changed = || self.finished.load(Ordering::Relaxed) != finished_before;
        if spin_until(has_changed) {
            return;
        }
        let mut state = lock(&self.state);
        while !has_changed() {
            state.caller_sleeps = true;
            state = wait(&self.task_finished, state);
        }
    }

    fn resume_panic(&self) {
        let panic = lock(&self.state).panic.take();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}
