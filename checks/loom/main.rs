//! Runs the pool's own source under every interleaving of two or three threads with a few preemptions, and the
//! reorderings that the memory model allows. Loom fails on a data race, and on a deadlock such as a lost wake-up.

#![allow(dead_code, reason = "the checks use only a part of the modules that they borrow")]

#[path = "../../crates/kernels/src/threads/board.rs"]
mod board;
#[path = "../../crates/kernels/src/threads/crew.rs"]
mod crew;
#[path = "../../crates/kernels/src/threads/slot.rs"]
mod slot;
mod sync;
#[path = "../../crates/kernels/src/threads/task_graph.rs"]
mod task_graph;
#[path = "../../crates/kernels/src/threads/task_queue.rs"]
mod task_queue;

use std::sync::Arc;

use loom::cell::UnsafeCell;

use crate::board::Board;
use crate::crew::Crew;
use crate::sync::{AtomicUsize, Condvar, Mutex, MutexGuard, Ordering, lock, wait};
use crate::task_graph::Placement;
use crate::task_queue::TaskQueue;

/// A number with no synchronisation of its own, so that loom reports any two accesses that the pool has not ordered.
#[derive(Default)]
struct Plain(UnsafeCell<usize>);

// SAFETY: loom runs one thread at a time, and fails the test on an access that would race.
unsafe impl Sync for Plain {}

impl Plain {
    /// Returns the value before the addition.
    fn add(&self, amount: usize) -> usize {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|value| unsafe { value.replace(*value + amount) })
    }
}

/// Checks `caller` beside so many `workers`, with up to so many `preemptions` in a run.
fn check(workers: usize, preemptions: usize, caller: impl Fn(&Arc<Board>) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    // `LOOM_MAX_PREEMPTIONS` can ask for a deeper search.
    model.preemption_bound = model.preemption_bound.or(Some(preemptions));
    model.check(move || {
        let board = Arc::new(Board::default());
        let spawn_worker = |_| {
            let board = Arc::clone(&board);
            loom::thread::spawn(move || board.serve())
        };
        let workers: Vec<_> = (0..workers).map(spawn_worker).collect();
        caller(&board);
        board.close();
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

/// Has two items done, on whichever threads, and checks that each was done once and is visible afterwards.
fn share_two_items(board: &Board, helpers: usize) {
    let items = [Plain::default(), Plain::default()];
    for item in &items {
        item.add(1);
    }
    let next = AtomicUsize::new(0);
    let work = |_| {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            assert_eq!(item.add(1), 1);
        }
    };
    let host = board.claim().unwrap();
    host.lend(&work, || {
        host.offer(helpers);
        work(0);
    });
    assert!(items.iter().all(|item| item.add(0) == 2));
}

#[test]
fn a_job_is_finished_and_visible_when_its_host_goes_on() {
    check(2, 1, |board| share_two_items(board, 2));
}

#[test]
fn a_slot_serves_one_job_after_another() {
    check(1, 2, |board| {
        share_two_items(board, 1);
        share_two_items(board, 1);
    });
}

#[test]
fn two_hosts_share_a_worker() {
    check(1, 1, |board| {
        let others_board = Arc::clone(board);
        let other_host = loom::thread::spawn(move || share_two_items(&others_board, 1));
        share_two_items(board, 1);
        other_host.join().unwrap();
    });
}

/// The host does nothing itself, so a worker that sleeps through its ticket is a deadlock.
#[test]
fn every_ticket_wakes_a_worker() {
    for (workers, preemptions) in [(1, 3), (2, 1)] {
        check(workers, preemptions, move |board| {
            let arrived = Mutex::new(0);
            let has_changed = Condvar::new();
            let wait_for_all = |mut count: MutexGuard<'_, usize>| {
                while *count < workers {
                    count = wait(&has_changed, count);
                }
            };
            let arrive = |_| {
                let mut count = lock(&arrived);
                *count += 1;
                has_changed.notify_all();
                wait_for_all(count);
            };
            let host = board.claim().unwrap();
            host.lend(&arrive, || {
                host.offer(workers);
                wait_for_all(lock(&arrived));
            });
        });
    }
}

#[test]
fn each_round_of_a_crew_sees_the_last() {
    check(1, 2, |board| {
        let pieces = [Plain::default(), Plain::default()];
        let crew = Crew::new(2);
        crew.lead(&board.claim().unwrap(), || {
            for round in 0..2 {
                crew.run_round(2, &|index| assert_eq!(pieces[(index + round) % 2].add(1), round));
            }
        });
        assert!(pieces.iter().all(|piece| piece.add(0) == 2));
    });
}

#[test]
fn a_task_sees_its_predecessors_and_the_caller_sees_what_is_due() {
    check(1, 2, |board| {
        let [left, right] = &[Plain::default(), Plain::default()];
        let due = |deadline| Placement { deadline, home: 0 };
        let host = board.claim().unwrap();
        TaskQueue::run(Some(&host), 1, &|| 0, |queue| {
            queue.spawn(due(0), 0..0, Box::new(|| assert_eq!(left.add(1), 0)));
            queue.spawn(due(0), 0..0, Box::new(|| assert_eq!(right.add(1), 0)));
            queue.spawn(due(1), 0..2, Box::new(|| assert_eq!(right.add(1), 1)));
            queue.finish_due(0);
            assert_eq!(left.add(0), 1);
            queue.finish_due(1);
            assert_eq!(right.add(0), 2);
        });
    });
}
